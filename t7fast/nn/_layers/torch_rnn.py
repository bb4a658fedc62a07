"""jcjohnson's torch-rnn."""

from typing import Any

from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, Unsupported, get, listed_modules, numbered
from .._network.weights import own_weights
from .common import placeholder
from .gated import GatedSequence
from .kernels import State, run_one_layer
from .registry import Context, converts


class VanillaRNN(GatedSequence):
    """Its one gate is the output."""

    def _run(self, sequence: Tensor, state: State) -> tuple[Tensor, State]:
        weights = [self.weight[: self.input_size].T, self.weight[self.input_size :].T, self.bias]
        return run_one_layer("rnn_tanh", sequence, state, weights)


@converts("nn.LSTM of torch-rnn", "nn.VanillaRNN")
def recurrent(layer: Layer, context: Context) -> nn.Module:
    """The LSTM is the one that the rnn package later took over as SeqLSTM."""
    kind, gates, states = (GatedSequence, 4, 2) if typename(layer) == "nn.LSTM" else (VanillaRNN, 1, 1)
    inputs, size = layer["input_dim"], layer["hidden_dim"]
    shapes = {"weight": (inputs + size, gates * size), "bias": (gates * size,)}
    if (stored := {name: weight.shape for name, weight in own_weights(layer).items()}) != shapes:
        raise Unsupported(f"torch-rnn's would hold {shapes}, not {stored}")
    module = kind(
        input_size=inputs,
        state_sizes=(size,) * states,
        batch_first=True,
        masks=False,
        remember_in="neither",
        weightO=None,
    )
    module.weight, module.bias = placeholder(layer, "weight"), placeholder(layer, "bias")
    return module


class UnfoldSteps(nn.Module):
    def forward(self, rows: Tensor, batch: int, steps: int) -> Tensor:
        return rows.reshape(batch, steps, -1)


class OverSteps(nn.Module):
    """Runs the layers of `net` in turn. Some of them see the steps folded into the batch."""

    def __init__(self, net: nn.ModuleList) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() < 2:
            raise ValueError(f"this model takes a batch of sequences, (batch, time, ...), not {tuple(x.shape)}")
        batch, steps = x.shape[:2]
        for layer in self.net:
            x = layer(x, batch, steps) if isinstance(layer, UnfoldSteps) else layer(x)
        return x


def _over_steps(net: Layer, context: Context, folding: list[Any], unfolding: list[Any]) -> nn.Module:
    """Torch7 resizes these Views before each call, so the sizes in a file are only those of the last batch."""
    converted = context.convert_part(net)
    if not isinstance(converted, nn.Sequential):
        raise Unsupported("its net is not a Sequential")
    views: dict[int, nn.Module] = {id(view): nn.Flatten(0, 1) for view in folding}
    views |= {id(view): UnfoldSteps() for view in unfolding}
    members = listed_modules(net)
    if any(typename(member) == "nn.View" and id(member) not in views for member in members):
        raise Unsupported("it has a View that torch-rnn's does not, whose sizes may be stale")
    layers = [views.get(id(member), module) for member, module in zip(members, converted, strict=True)]
    return OverSteps(nn.ModuleList(layers))


@converts("nn.LanguageModel")
def language_model(layer: Layer, context: Context) -> nn.Module:
    folding = [get(layer, "view1"), *numbered(get(layer, "bn_view_in", []))]
    unfolding = [get(layer, "view2"), *numbered(get(layer, "bn_view_out", []))]
    return _over_steps(layer["net"], context, folding, unfolding)


@converts("nn.TemporalAdapter")
def temporal_adapter(layer: Layer, context: Context) -> nn.Module:
    return _over_steps(layer["net"], context, [layer["view_in"]], [layer["view_out"]])
