"""cudnn.torch's recurrent layers, which keep all their weights in one vector."""

from math import prod

import numpy as np

from ..fields import Layer, Weights, get
from .entry import Entry

GATE_COUNTS = {"CUDNN_RNN_RELU": 1, "CUDNN_RNN_TANH": 1, "CUDNN_GRU": 3, "CUDNN_LSTM": 4}
MAX_LAYERS = 1000


def is_bidirectional(layer: Layer) -> bool:
    return bool(layer["bidirectional"] == "CUDNN_BIDIRECTIONAL")


def _packed_shapes(layer: Layer) -> dict[str, tuple[int, ...]]:
    """In cuDNN's order: the matrices of every layer and direction, and then their biases. Its gates are PyTorch's."""
    if layer["mode"] not in GATE_COUNTS or get(layer, "inputMode", "CUDNN_LINEAR_INPUT") != "CUDNN_LINEAR_INPUT":
        raise ValueError(f"PyTorch has no {layer['mode']} with {get(layer, 'inputMode')}")
    if not 1 <= layer["numLayers"] <= MAX_LAYERS:
        raise ValueError(f"numLayers is {layer['numLayers']}, and must be from 1 to {MAX_LAYERS}")
    size, directions = layer["hiddenSize"], ["", "_reverse"] if is_bidirectional(layer) else [""]
    rows = GATE_COUNTS[layer["mode"]] * size
    matrices: dict[str, tuple[int, ...]] = {}
    biases: dict[str, tuple[int, ...]] = {}
    for depth in range(layer["numLayers"]):
        inputs = size * len(directions) if depth else layer["inputSize"]
        for suffix in (f"l{depth}{direction}" for direction in directions):
            matrices |= {f"weight_ih_{suffix}": (rows, inputs), f"weight_hh_{suffix}": (rows, size)}
            biases |= {f"bias_ih_{suffix}": (rows,), f"bias_hh_{suffix}": (rows,)}
    return matrices | biases


def _unpacked(layer: Layer, weights: Weights) -> Weights:
    shapes, packed = _packed_shapes(layer), weights["weight"]
    ends = np.cumsum([prod(shape) for shape in shapes.values()])
    if packed.shape != (ends[-1],):
        raise ValueError(f"its weight has the shape {packed.shape}, where ({ends[-1]},) would fit")
    parts = np.split(packed, ends[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


# The subclasses only set `mode` and `bidirectional`, and users set those on cudnn.RNN too.
RNN = Entry(
    *("cudnn.RNN", "cudnn.RNNReLU", "cudnn.RNNTanh", "cudnn.LSTM", "cudnn.BLSTM", "cudnn.GRU", "cudnn.BGRU"),
    adapt_weights=_unpacked,
)
