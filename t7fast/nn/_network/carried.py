"""The state that recurrent layers carry from one call to the next.

It is kept beside the modules, not in them, so that a module pickles, exports and serves several threads as any other.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

States = dict[Any, Any]  # By module.

# Those of the innermost block, and whether that began inside a trace.
_open_block: ContextVar[tuple[States, bool] | None] = ContextVar("recurrent states", default=None)


def _is_tracing() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.jit.is_tracing() or torch.compiler.is_exporting())


def open_states() -> States | None:
    """The states of the `carry_state` block that is running, if one is."""
    if (block := _open_block.get()) is None:
        return None
    states, began_in_trace = block
    if _is_tracing() and not began_in_trace:
        raise RuntimeError(
            "a trace or an export inside carry_state would start every call from one fixed state. Make it outside, "
            "of a module whose forward takes the state, hands it to carry_state, and returns the next one"
        )
    return states


@contextmanager
def carry_state(states: States | None = None) -> Iterator[States]:
    """Make each recurrent layer go on from where its last call ended, inside a `with` block.

    Args:
        states: What an earlier block gave, to go on from there. Without it, the layers start from zero.

    Yields:
        The states, which the block keeps up to date.

    >>> import torch
    >>> model, ids = t7fast.nn.to_torch("fixtures/models/torch_rnn.t7"), torch.tensor([[1, 2, 3]])
    >>> with t7fast.nn.carry_state():
    ...     parts = [model(ids[:, :2]), model(ids[:, 2:])]
    >>> torch.allclose(torch.cat(parts, 1), model(ids), atol=1e-5)
    True
    """
    if not isinstance(states, dict | None):
        raise TypeError(f"carry_state takes the dict from an earlier block, or nothing, not a {type(states).__name__}")
    states = {} if states is None else states
    token = _open_block.set((states, _is_tracing()))
    try:
        yield states
    finally:
        _open_block.reset(token)
