"""The state that recurrent layers carry from one call to the next.

It is kept beside the modules, not in them, so that a module pickles, exports and serves several threads as any other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

States = dict[Any, Any]  # By module.

open_states: ContextVar[States | None] = ContextVar("t7fast.nn states", default=None)


@contextmanager
def carry_state(states: States | None = None) -> Iterator[States]:
    """Inside the block, each recurrent layer goes on from where its last call ended.

    A block starts from zero, or from the `states` that an earlier block gave, which it keeps up to date.
    """
    if not isinstance(states, dict | None):
        raise TypeError(f"carry_state takes the dict from an earlier block, or nothing, not a {type(states).__name__}")
    states = {} if states is None else states
    token = open_states.set(states)
    try:
        yield states
    finally:
        open_states.reset(token)
