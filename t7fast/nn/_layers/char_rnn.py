"""The layers of char-rnn and its forks. Each computes what one of nn's does."""

from torch import nn

from .._network.fields import Layer
from .dropout import SequenceDropout
from .linear import lookup_table, one_hot
from .registry import Context, converts

converts("OneHot")(one_hot)
converts("Embedding", "GloVeEmbedding", "GloVeEmbeddingFixed", "LookupTableFixed")(lookup_table)


@converts("nn.SharedDropout")
def shared_dropout(layer: Layer, context: Context) -> nn.Module:
    return SequenceDropout(layer["p"])
