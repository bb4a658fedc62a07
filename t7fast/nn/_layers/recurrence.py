"""The state that recurrent layers leave for their next call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from .._network.carried import carry_state, open_states


def recall(module: nn.Module) -> Any:
    """The state that a module last left, or None to start from zero."""
    return (open_states.get() or {}).get(module)


def remember(module: nn.Module, state: Any) -> None:
    """Leave a tensor, or a sequence of them, for the module's next call. Unless state is carried, it is dropped."""
    if (states := open_states.get()) is not None:
        states[module] = state


@contextmanager
def one_sequence() -> Iterator[None]:
    """For a container that calls its layers once for each step. Gradients flow between the steps, and no further."""
    outer = open_states.get()
    with carry_state(dict(outer or {})) as inner:
        yield
    if outer is not None:
        outer.update({module: detached(state) for module, state in inner.items() if state is not outer.get(module)})


def detached(state: Any) -> Any:
    if isinstance(state, list | tuple):
        return type(state)(map(detached, state))
    return state.detach() if isinstance(state, Tensor) else state
