"""cudnn.torch's recurrent layers. PyTorch's kernels were modelled on cuDNN's, and compute the same."""

from math import prod

import torch
from torch import Tensor, nn

from .._network.fields import Layer, Unsupported, flag, get, option
from .common import META, Configured
from .kernels import run_kernel
from .recurrence import detached, recall, refuse_start_state, remember
from .registry import Context, converts

_KERNELS = {"CUDNN_RNN_RELU": "rnn_relu", "CUDNN_RNN_TANH": "rnn_tanh", "CUDNN_GRU": "gru", "CUDNN_LSTM": "lstm"}
_GATE_COUNTS = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}
MAX_LAYERS = 1000


class PackedRNN(Configured):
    """Takes a batch of sequences, and gives the output of every step."""

    weight: Tensor
    kernel: str
    input_size: int
    hidden_size: int
    num_layers: int
    directions: int
    batch_first: bool
    dropout: float
    skips_input = False  # The first layer takes its input as it is, with no matrix.

    def packed_shapes(self) -> list[tuple[int, ...]]:
        """In cuDNN's order: two matrices for every layer and direction, and then a bias for each matrix."""
        rows = _GATE_COUNTS[self.kernel] * self.hidden_size
        widths = [self.input_size, *[self.hidden_size * self.directions] * (self.num_layers - 1)]
        matrices = [(rows, columns) for width in widths for columns in (width, self.hidden_size) * self.directions]
        return [*matrices, *[(rows,)] * len(matrices)]

    def _kernel_weights(self) -> list[Tensor]:
        shapes = self.packed_shapes()
        pieces = torch.split(self.weight, [prod(shape) for shape in shapes])
        parts, half = [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)], len(shapes) // 2
        if self.skips_input:
            identity = torch.eye(self.hidden_size, dtype=self.weight.dtype, device=self.weight.device)
            parts[: 2 * self.directions : 2] = [identity] * self.directions
        return [parts[at + offset] for at in range(0, half, 2) for offset in (0, 1, half, half + 1)]

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 3:
            raise ValueError(f"this layer takes a batch of sequences, with 3 axes, not {tuple(x.shape)}")
        x = x.transpose(0, 1) if self.batch_first else x
        zeros = x.new_zeros(self.num_layers * self.directions, x.shape[1], self.hidden_size)
        state = recall(self) or [zeros] * (2 if self.kernel == "lstm" else 1)
        dropout = self.dropout if self.training else 0.0
        output, state = run_kernel(self.kernel, x, state, self._kernel_weights(), dropout, self.directions)
        remember(self, detached(state))
        return output.transpose(0, 1) if self.batch_first else output


@converts("cudnn.RNN", "cudnn.RNNReLU", "cudnn.RNNTanh", "cudnn.LSTM", "cudnn.BLSTM", "cudnn.GRU", "cudnn.BGRU")
def recurrent(layer: Layer, context: Context) -> nn.Module:
    input_mode = get(layer, "inputMode", "CUDNN_LINEAR_INPUT")
    skips_input = input_mode == "CUDNN_SKIP_INPUT" and layer["mode"] in ("CUDNN_RNN_RELU", "CUDNN_RNN_TANH")
    if layer["mode"] not in _KERNELS or not (skips_input or input_mode == "CUDNN_LINEAR_INPUT"):
        raise Unsupported(f"PyTorch has no {layer['mode']} with {input_mode}")
    if not 1 <= layer["numLayers"] <= MAX_LAYERS:
        raise Unsupported(f"numLayers is {layer['numLayers']}, and must be from 1 to {MAX_LAYERS}")
    if min(layer["inputSize"], layer["hiddenSize"]) < 1:
        raise Unsupported("its inputSize and hiddenSize must be 1 or more")
    if not flag(layer, "rememberStates"):  # Otherwise they are where its last call ended.
        refuse_start_state(layer, "hiddenInput", "cellInput")
    module = PackedRNN(
        kernel=_KERNELS[layer["mode"]],
        input_size=layer["inputSize"],
        hidden_size=layer["hiddenSize"],
        num_layers=layer["numLayers"],
        directions=2 if layer["bidirectional"] == "CUDNN_BIDIRECTIONAL" else 1,
        batch_first=flag(layer, "batchFirst"),
        dropout=float(option(layer, "dropout", 0)),
        skips_input=skips_input,
    )
    if skips_input and prod(layer["weight"].shape) < sum(map(prod, module.packed_shapes())):
        module.input_size = 0  # From version 6 on, cuDNN keeps no room for the unused matrices.
    module.weight = nn.Parameter(torch.empty(sum(map(prod, module.packed_shapes())), device=META))
    return module
