"""Dropout. PyTorch rescales while training; most of Torch7's layers rescale at test time instead."""

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, flag
from .common import Configured, in_batch, is_captured
from .registry import Context, converts


class Dropout(Configured):
    p: float
    scales_at_test: bool
    drops_at_test: bool
    channel_dims: int  # Of one channel, if whole channels are dropped.
    inplace = False  # Only stored pickles set it. Not exported.

    def forward(self, x: Tensor) -> Tensor:
        if self.training or self.drops_at_test:
            x = in_batch(self._drop, x, self.channel_dims + 1)
        factor = 1 - self.p if self.scales_at_test else 1
        return x.mul_(factor) if self.inplace else x * factor

    def _drop(self, x: Tensor) -> Tensor:
        drop = {0: nn.functional.dropout, 2: nn.functional.dropout2d, 3: nn.functional.dropout3d}[self.channel_dims]
        return drop(x, self.p, training=True)


class SequenceDropout(nn.Dropout):
    """Keeps one mask for all the steps of a sequence: from the first call in training until the backward pass."""

    per_sample = True  # Otherwise a batch shares the mask.
    mask: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return input
        like = input if self.per_sample else input[:1]
        if is_captured() or not torch.is_grad_enabled():
            return input * super().forward(torch.ones_like(like))
        mask = self.mask  # Read once, since another thread's backward pass may clear it.
        if mask is None or (mask.shape, mask.device) != (like.shape, like.device):
            mask = self.mask = super().forward(torch.ones_like(like))
        mask = mask.to(input.dtype).detach().requires_grad_()
        mask.register_hook(self._forget)  # type: ignore[no-untyped-call]
        return input * mask

    def _forget(self, gradient: Tensor) -> None:
        self.mask = None


@converts("nn.Dropout", "nn.SpatialDropout", "nn.VolumetricDropout")
def dropout(layer: Layer, context: Context) -> nn.Module:
    channel_dims = {"nn.Dropout": 0, "nn.SpatialDropout": 2, "nn.VolumetricDropout": 3}[typename(layer)]
    scales, drops = channel_dims > 0 or not flag(layer, "v2"), flag(layer, "stochastic_inference")
    if not scales and not drops:
        if flag(layer, "lazy") and layer["p"]:  # The rnn package's, in its LSTMs and GRUs.
            module = SequenceDropout(layer["p"])
            module.per_sample = not flag(layer, "mono")
            return module
        return nn.Dropout(layer["p"])
    return Dropout(p=layer["p"], scales_at_test=scales, drops_at_test=drops, channel_dims=channel_dims)
