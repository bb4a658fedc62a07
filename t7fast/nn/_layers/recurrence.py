"""The state that recurrent layers leave for their next call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from ..._objects.values import entries
from .._network.carried import carry_state, open_states
from .._network.fields import Layer, Unsupported, get, is_array


def recall(module: nn.Module, is_step: bool = False) -> Any:
    """The state that a module last left, or None to start from zero. A step makes no sense without the one before."""
    states = open_states()
    if states is None and is_step:
        raise RuntimeError(
            f"this {type(module).__name__} takes one step of a sequence at each call, and must remember the last. Make "
            "the calls for each sequence inside `with carry_state():`. To export whole sequences, put the Torch7 "
            "network in an nn.Sequencer"
        )
    return (states or {}).get(module)


def remember(module: nn.Module, state: Any) -> None:
    """Leave a tensor, or a sequence of them, for the module's next call. Unless state is carried, it is dropped."""
    if (states := open_states()) is not None:
        states[module] = state


@contextmanager
def one_sequence() -> Iterator[None]:
    """For a container that calls its layers once for each step. Gradients flow between the steps, and no further."""
    outer = open_states()
    with carry_state(dict(outer or {})) as inner:
        yield
    if outer is not None:
        outer.update({module: detached(state) for module, state in inner.items() if state is not outer.get(module)})


def detached(state: Any) -> Any:
    if isinstance(state, list | tuple):
        return type(state)(map(detached, state))
    return state.detach() if isinstance(state, Tensor) else state


def refuse_start_state(layer: Layer, *names: str) -> None:
    """Torch7 starts every sequence from such a field. It may be left over from the last batch, or learned."""
    for name in names:
        value = get(layer, name)
        parts = [part for _, part in entries(value)] if isinstance(value, list | dict) else [value]
        if any(part.any() if is_array(part) else part for part in parts):
            raise Unsupported(
                f"it starts each sequence from the state in {name}. Delete that field to start from zero, or from a "
                "state that you give to carry_state"
            )
