"""Linear layers, and the layers that take ids."""

from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.catalogue import linear as entries
from .._network.fields import Layer, flag, option
from .._network.weights import own_weights
from .common import META, OutputType, placeholder
from .registry import Context, converts


@converts(entries.LINEAR, entries.LINEAR_WEIGHT_NORM)
def linear(layer: Layer, context: Context) -> nn.Module:
    weights = own_weights(layer)
    outputs, inputs = weights["weight"].shape
    return nn.Linear(inputs, outputs, "bias" in weights, device=META)


class LookupTable(nn.Embedding):
    """Takes ids that count from 1, in a tensor of any dtype."""

    first_id = 1

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.long() - self.first_id)


class LookupTableMaskZero(LookupTable):
    """Id 0 gives zeros. It has a row of its own, which Torch7 cleared at each call."""

    first_id = 0

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).masked_fill((input == 0).unsqueeze(-1), 0)


@converts(entries.LOOKUP_TABLE, entries.LOOKUP_TABLE_MASK_ZERO)
def lookup_table(layer: Layer, context: Context) -> nn.Module:
    count, size = own_weights(layer)["weight"].shape
    padding = option(layer, "paddingValue", 0)
    kind = LookupTableMaskZero if typename(layer) == "nn.LookupTableMaskZero" else LookupTable
    return kind(
        count,
        size,
        padding_idx=padding - 1 if 1 <= padding <= count else None,
        max_norm=option(layer, "maxNorm"),
        norm_type=option(layer, "normType", 2),
        scale_grad_by_freq=flag(layer, "shouldScaleGradByFreq"),
        _weight=placeholder(layer, "weight"),
    )


class OneHot(OutputType):
    classes: int

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.one_hot(ids.long() - 1, self.classes).to(self.like.dtype)


@converts(entries.ONE_HOT)
def one_hot(layer: Layer, context: Context) -> nn.Module:
    return OneHot(layer, classes=layer["outputSize"])
