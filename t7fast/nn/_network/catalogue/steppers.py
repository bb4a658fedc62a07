"""The layers of Element-Research's rnn and torch/rnn that take one step of a sequence at each call.

Each holds a network for one step, and a clone of it for every step that it has been trained on. Only the first is a
member: the clones share its weights.
"""

from collections.abc import Callable

from ..fields import Layer, get, listed_modules
from .entry import Entry, Flow


def member_in(*names: str) -> Callable[[Layer], list[Layer]]:
    """For a container that runs the module in a field, where some versions of it run the first of `modules`."""
    return lambda layer: (
        [layer[name] for name in names if get(layer, name) is not None][:1] or listed_modules(layer)[:1]
    )


def _first_and_later_steps(layer: Layer) -> list[Layer]:
    return [layer["initialModule"], layer["recurrentModule"]]


step_network = member_in("recurrentModule")


def _stepper(*names: str, fields: tuple[str, ...]) -> Entry:
    return Entry(*names, fields=("step", *fields), flow=Flow.FED_BACK, members=step_network)


LSTM = _stepper("nn.LSTM", "nn.FastLSTM", fields=("outputSize",))
GRU = _stepper("nn.GRU", "nn.MuFuRu", fields=("outputSize",))
REC_LSTM = _stepper("nn.RecLSTM", fields=("hiddensize", "outputsize"))
REC_GRU = _stepper("nn.RecGRU", fields=("outputsize",))
RECURRENCE = _stepper("nn.Recurrence", "nn.LookupRNN", "nn.LinearRNN", fields=("outputSize", "nInputDim"))
RECURRENT = Entry(
    "nn.Recurrent", fields=("initialModule", "recurrentModule"), flow=Flow.FED_BACK, members=_first_and_later_steps
)
