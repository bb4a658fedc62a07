"""Dropout."""

from ..fields import Layer, get
from .entry import Entry, Flow


def _dropout_flow(layer: Layer) -> Flow:
    """With `v2` it changes nothing at test time, so in place it only passes its input on."""
    return Flow.VIEW if get(layer, "inplace") is True and get(layer, "v2", False) else Flow.NEW


DROPOUT = Entry("nn.Dropout", flow=_dropout_flow)
CHANNEL_DROPOUT = Entry("nn.SpatialDropout", "nn.VolumetricDropout")
