"""The layers of char-rnn and its forks. Each computes what one of nn's does."""

from torch import nn

from .._network.catalogue import char_rnn as entries
from .._network.fields import Layer
from .linear import lookup_table, one_hot
from .registry import Context, converts

converts(entries.ONE_HOT)(one_hot)
converts(entries.EMBEDDING, entries.GLOVE_EMBEDDING, entries.FIXED_LOOKUP_TABLE)(lookup_table)


@converts(entries.SHARED_DROPOUT)
def shared_dropout(layer: Layer, context: Context) -> nn.Module:
    """Torch7 kept one mask for all the steps of a sequence, in a global. Here each call draws its own."""
    return nn.Dropout(layer["p"])
