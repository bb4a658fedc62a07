"""The facts about the classes that projects wrote for their own networks. Keys are as in `classes`."""

from ..fields import Layer, flag, get
from . import adapters
from .facts import Flow, LayerFacts, in_place_if_set


def _net_if_any(layer: Layer) -> list[Layer]:
    return [] if get(layer, "net") is None else [layer["net"]]


# Each only runs its field `net`.
OPENNMT_NETWORKS = (
    "onmt.Network",
    "onmt.LSTM",
    "onmt.GRU",
    "onmt.GlobalAttention",
    "onmt.NoAttention",
    "onmt.FeaturesEmbedding",
)
_RUNS_NET = LayerFacts(fields=("net",), flow=Flow.CHAIN, members=_net_if_any)

PROJECT_CLASSES: dict[str, LayerFacts] = {
    # stnbhwd's spatial transformers.
    "nn.AffineTransformMatrixGenerator": LayerFacts(
        fields=("fullMode",), flow=lambda layer: Flow.VIEW if flag(layer, "fullMode") else Flow.NEW
    ),
    "nn.AffineGridGeneratorBHWD": LayerFacts(fields=("height", "width")),
    "nn.BilinearSamplerBHWD": LayerFacts(),
    #
    # OpenNMT. Its checkpoints hold the encoder and the decoder as plain tables, around the graphs of their steps.
    **dict.fromkeys(OPENNMT_NETWORKS, _RUNS_NET),
    "onmt.WordEmbedding": _RUNS_NET,
    "onmt.MaskedSoftmax": _RUNS_NET,
    "onmt.Generator": _RUNS_NET,
    "onmt.FeaturesGenerator": _RUNS_NET,
    "onmt.Bridge": LayerFacts(flow=Flow.CHAIN, members=_net_if_any),
    "onmt.VariationalDropout": LayerFacts(fields=("p",)),
    "onmt.JoinReplicateTable": LayerFacts(fields=("dimensionReplicate", "dimensionJoin")),
    "onmt.PositionEmbedding": LayerFacts(fields=("max_pos", "weight")),
    #
    # DQN. On a GPU it used a convolution that nn later dropped.
    "nn.Rectifier": LayerFacts(),
    "nn.SpatialConvolutionCUDA": LayerFacts(),
    #
    # Stochastic Depth.
    "nn.ResidualDrop": LayerFacts(
        fields=("deathRate", "net", "skip"), members=lambda layer: [layer["net"], layer["skip"]]
    ),
    #
    # DeepMask and SharpMask, with nnx's layer that enlarges the masks, and the old name of inn.ConstAffine.
    "nn.DeepMask": LayerFacts(fields=("trunk", "maskBranch", "scoreBranch")),
    "nn.SharpMask": LayerFacts(fields=("trunk", "refs", "skpos"), alias_fields=("neths", "netvs")),
    "nn.SpatialReSamplingEx": LayerFacts(),
    "nn.SpatialConstDiagonal": LayerFacts(
        fields=("a", "b"), flow=in_place_if_set, adapt_weights=adapters.factors_and_offsets
    ),
    #
    # CRNN. Each layer also keeps a clone of its unit for every step, which shares the unit's weights.
    "nn.LstmLayer": LayerFacts(fields=("lstmUnit", "nHidden"), alias_fields=("clones",)),
    "nn.BiRnnJoin": LayerFacts(fields=("joinUnit",), alias_fields=("clones",)),
    "nn.SharedParallelTable": LayerFacts(fields=("unit", "maxT"), flow=Flow.SLICES, alias_fields=("clones",)),
    #
    # deepspeech.torch.
    **dict.fromkeys(
        ("cudnn.BatchBRNN", "cudnn.BatchBRNNReLU"), LayerFacts(fields=("view_in", "view_out"), flow=Flow.CHAIN)
    ),
    #
    # neuraltalk2.
    "nn.LanguageModel of neuraltalk2": LayerFacts(
        fields=("core", "lookup_table", "rnn_size", "num_layers"), alias_fields=("clones", "lookup_tables")
    ),
}
