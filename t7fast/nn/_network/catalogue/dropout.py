"""Dropout."""

from .entry import Entry, in_place_if_set

DROPOUT = Entry("nn.Dropout", flow=in_place_if_set)
CHANNEL_DROPOUT = Entry("nn.SpatialDropout", "nn.VolumetricDropout")
