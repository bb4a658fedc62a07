"""cudnn.torch's recurrent layers. PyTorch's were modelled on cuDNN's, and compute the same."""

from collections.abc import Callable
from functools import partial

from torch import nn

from .._network.catalogue import cudnn_rnn as entries
from .._network.fields import Layer, flag, option
from .._network.weights import own_weights
from .common import META
from .recurrence import GRU, LSTM, RNN
from .registry import Context, converts

_KINDS: dict[str, Callable[..., nn.Module]] = {
    "CUDNN_RNN_RELU": partial(RNN, nonlinearity="relu"),
    "CUDNN_RNN_TANH": RNN,
    "CUDNN_GRU": GRU,
    "CUDNN_LSTM": LSTM,
}


@converts(entries.RNN)
def recurrent(layer: Layer, context: Context) -> nn.Module:
    own_weights(layer)  # It checks the settings, before torch builds that many layers.
    return _KINDS[layer["mode"]](
        layer["inputSize"],
        layer["hiddenSize"],
        num_layers=layer["numLayers"],
        batch_first=flag(layer, "batchFirst"),
        dropout=option(layer, "dropout", 0) if layer["numLayers"] > 1 else 0,  # It comes only between layers.
        bidirectional=entries.is_bidirectional(layer),
        device=META,
    )
