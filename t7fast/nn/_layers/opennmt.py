"""The layers inside the networks of an OpenNMT checkpoint. Those that hold a network name it 0."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.catalogue.projects import OPENNMT_NETWORKS
from .._network.fields import Layer, Unsupported, flag, get, option
from .._network.weights import own_weights
from .char_rnn import shared_dropout
from .common import axis_of, placeholder
from .containers import Container, only_module
from .registry import Context, converts
from .tables import as_table


@converts("onmt.VariationalDropout")
def variational_dropout(layer: Layer, context: Context) -> nn.Module:
    return shared_dropout(layer, context) if layer["p"] > 0 else nn.Identity()


@converts(*OPENNMT_NETWORKS)
def network(layer: Layer, context: Context) -> nn.Module:
    return nn.Sequential(only_module(layer, context))


@converts("onmt.MaskedSoftmax")
def masked_softmax(layer: Layer, context: Context) -> nn.Module:
    """In a decoder it holds the padding of the last batch before saving, and OpenNMT drops that when it loads."""
    return nn.Softmax(-1) if get(layer, "name") == "softmaxAttn" else network(layer, context)


class NoBridge(nn.Module):
    """Hands no states to the decoder, which then starts from zeros."""

    def forward(self, states: Any) -> None:
        return None


@converts("onmt.Bridge")
def bridge(layer: Layer, context: Context) -> nn.Module:
    return NoBridge() if get(layer, "net") is None else network(layer, context)


class Generator(Container):
    """Gives a list of log probabilities: those of the words, and those of each feature."""

    words_only: bool  # Its module gives only the first, and no list.

    def forward(self, x: Any) -> Any:
        scores = self[0](x if isinstance(x, Tensor) else x[0])
        return [scores] if self.words_only else scores


@converts("onmt.Generator", "onmt.FeaturesGenerator")
def generator(layer: Layer, context: Context) -> nn.Module:
    is_old = not flag(layer, "version") and typename(layer["net"]) == "nn.Sequential"
    return Generator([only_module(layer, context)], words_only=is_old)


class PartlyFixedEmbedding(Container):
    """The first columns of its vectors were trained elsewhere, and get no gradient."""

    fixed_columns: int

    def forward(self, ids: Tensor) -> Tensor:
        vectors = self[0](ids)
        return torch.cat([vectors[..., : self.fixed_columns].detach(), vectors[..., self.fixed_columns :]], -1)


@converts("onmt.WordEmbedding")
def word_embedding(layer: Layer, context: Context) -> nn.Module:
    columns = option(layer, "preTrainedVecSize") if get(layer, "fix") == "pretrained" else None
    if columns is not None and columns < own_weights(layer["net"])["weight"].shape[1]:
        return PartlyFixedEmbedding([only_module(layer, context)], fixed_columns=columns)
    module = network(layer, context)
    return module.requires_grad_(False) if flag(layer, "fix") else module


class PositionEmbedding(nn.Embedding):
    """Takes [vectors, lengths] of sentences that are padded on the left. Row 0 is for the padding."""

    def forward(self, pair: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        vectors, lengths = as_table(pair)
        positions = lengths.long()[:, None] + torch.arange(1 - vectors.shape[1], 1, device=vectors.device)
        return super().forward(positions.clamp(0, self.num_embeddings - 1))


@converts("onmt.PositionEmbedding")
def position_embedding(layer: Layer, context: Context) -> nn.Module:
    if layer["dimension"] not in (2, -2):
        raise Unsupported(f"it counts along dimension {layer['dimension']}, where the words lie along the second")
    weight = placeholder(layer, "weight")
    return PositionEmbedding(layer["max_pos"] + 1, weight.shape[1], padding_idx=0, _weight=weight)


class JoinReplicated(nn.Module):
    """Repeats the tensors that have the size 1 in one dimension to match the others, and joins all along another."""

    def __init__(self, repeated: int, joined: int, sample_dims: int | None) -> None:
        super().__init__()
        self.repeated, self.joined, self.sample_dims = repeated, joined, sample_dims

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        first = as_table(parts)[0]
        axis = axis_of(first, self.repeated, self.sample_dims)
        sizes = [-1] * first.dim()
        sizes[axis] = max(part.shape[axis] for part in parts)
        return torch.cat([part.expand(sizes) for part in parts], axis_of(first, self.joined, self.sample_dims))


@converts("onmt.JoinReplicateTable")
def join_replicated(layer: Layer, context: Context) -> nn.Module:
    return JoinReplicated(layer["dimensionReplicate"], layer["dimensionJoin"], option(layer, "nInputDims"))
