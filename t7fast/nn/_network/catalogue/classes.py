"""The facts about each Torch class that t7fast converts.

A key is an exact class name: a subclass may compute something else, so it inherits nothing. Where several projects have
a class of one name, `fields` tells them apart, and all keys but one add the project, as in "nn.LSTM of torch-rnn".
"""

from collections.abc import Callable

from ..fields import Layer, get, listed_modules, listed_or_single_module
from . import adapters
from .facts import CpuCounterpart, Flow, LayerFacts, in_place_if_set, in_place_if_set_in_c
from .projects import PROJECT_CLASSES

_WITHOUT_GROUPS = CpuCounterpart(fixed_settings={"groups": 1})
_MEAN_WITH_PADDING = {"count_include_pad": True, "divide": True}
_BY_CHANNEL = CpuCounterpart(fixed_settings={"mode": "CUDNN_SOFTMAX_MODE_CHANNEL"})
_SIDES = ("pad_l", "pad_r", "pad_t", "pad_b")
_TORCH_RNN_SIZES = ("input_dim", "hidden_dim")


def _copy_flow(layer: Layer) -> Flow:
    """Between equal types, a Copy replaces its own forward pass with one that returns the input."""
    return Flow.SAME if "updateOutput" in layer else Flow.NEW


def axis_letters(layer: Layer) -> tuple[str, ...]:
    """A Convert's layouts of the input and the output, such as "bchw" and "bf"."""
    layouts = layer["inputShape"], layer["outputShape"]
    return tuple(each.decode() if isinstance(each, bytes) else each for each in layouts)


def _convert_flow(layer: Layer) -> Flow:
    given, wanted = axis_letters(layer)
    only_reshapes = given.startswith("b") and wanted in ("bf", "bt")
    return Flow.VIEW if given == wanted or only_reshapes else Flow.NEW


def _member_in(*names: str) -> Callable[[Layer], list[Layer]]:
    """For a container that runs the module in a field, where some versions of it run the first of `modules`."""
    return lambda layer: (
        [layer[name] for name in names if get(layer, name) is not None][:1] or listed_modules(layer)[:1]
    )


def _first_and_later_steps(layer: Layer) -> list[Layer]:
    return [layer["initialModule"], layer["recurrentModule"]]


_step_network = _member_in("recurrentModule")


def _stepper(fields: tuple[str, ...]) -> LayerFacts:
    """The facts about a layer that takes one step of a sequence at each call.

    It holds a network for one step, and a clone of that for every step that it has been trained on. Only the first is a
    member: the clones share its weights.
    """
    return LayerFacts(fields=("step", *fields), flow=Flow.FED_BACK, members=_step_network)


CLASSES: dict[str, LayerFacts] = {
    **PROJECT_CLASSES,
    # Linear layers, and the layers that take ids.
    "nn.Linear": LayerFacts(),
    "nn.LinearNoBias": LayerFacts(),
    "nn.LinearWeightNorm": LayerFacts(adapt_weights=adapters.from_direction_and_length),
    "nn.LookupTable": LayerFacts(),
    "nn.LookupTableMaskZero": LayerFacts(),
    "nn.OneHot": LayerFacts(),
    "nn.Bilinear": LayerFacts(fields=("weight",)),
    "nn.PartialLinear": LayerFacts(fields=("network", "partition"), child_fields=("network",)),
    #
    # Convolutions.
    "nn.SpatialConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels),
    "nn.SpatialConvolutionMM": LayerFacts(adapt_weights=adapters.unflatten_kernels),
    "nn.VolumetricConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels),
    "cudnn.SpatialConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels, cpu=_WITHOUT_GROUPS),
    "cudnn.VolumetricConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels, cpu=_WITHOUT_GROUPS),
    "nn.SpatialDilatedConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels),
    "nn.VolumetricDilatedConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels),
    "cudnn.SpatialDilatedConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels, cpu=_WITHOUT_GROUPS),
    "cudnn.VolumetricDilatedConvolution": LayerFacts(adapt_weights=adapters.unflatten_kernels, cpu=_WITHOUT_GROUPS),
    "nn.SpatialFullConvolution": LayerFacts(),
    "cudnn.SpatialFullConvolution": LayerFacts(cpu=_WITHOUT_GROUPS),
    "cudnn.VolumetricFullConvolution": LayerFacts(cpu=_WITHOUT_GROUPS),
    "nn.VolumetricFullConvolution": LayerFacts(adapt_weights=adapters.put_input_planes_first),
    "nn.TemporalConvolution": LayerFacts(adapt_weights=adapters.put_time_last),
    "cudnn.TemporalConvolution": LayerFacts(
        adapt_weights=adapters.put_time_last,
        # It is a spatial convolution inside, with time as the height.
        cpu=CpuCounterpart(fixed_settings={"padH": 0}, copied_fields={"kW": "kH", "dW": "dH"}),
    ),
    "nn.SpatialConvolutionMap": LayerFacts(),
    "nn.SpatialFullConvolutionMap": LayerFacts(),
    "nn.SpatialDepthWiseConvolution": LayerFacts(fields=("weight",), adapt_weights=adapters.group_by_input_plane),
    "nn.SpatialConvolutionLocal": LayerFacts(),
    "nn.TemporalRowConvolution": LayerFacts(),
    #
    # Pooling and unpooling.
    "nn.SpatialMaxPooling": LayerFacts(),
    "cudnn.SpatialMaxPooling": LayerFacts(cpu=CpuCounterpart()),
    "nn.VolumetricMaxPooling": LayerFacts(),
    # nn clears `ceil_mode` in version 1.
    "cudnn.VolumetricMaxPooling": LayerFacts(cpu=CpuCounterpart(version=2)),
    "nn.SpatialDilatedMaxPooling": LayerFacts(),
    "nn.VolumetricDilatedMaxPooling": LayerFacts(),
    "nn.SpatialAveragePooling": LayerFacts(),
    "cudnn.SpatialAveragePooling": LayerFacts(
        cpu=CpuCounterpart(fixed_settings=_MEAN_WITH_PADDING, needed_fields=_MEAN_WITH_PADDING)
    ),
    "nn.VolumetricAveragePooling": LayerFacts(),
    "cudnn.VolumetricAveragePooling": LayerFacts(
        cpu=CpuCounterpart(fixed_settings={"padT": 0, "padW": 0, "padH": 0, "ceil_mode": False})
    ),
    "nn.TemporalMaxPooling": LayerFacts(),
    "nn.SpatialSubSampling": LayerFacts(adapt_weights=adapters.one_weight_per_plane),
    "nn.SpatialAdaptiveMaxPooling": LayerFacts(),
    "nn.SpatialAdaptiveAveragePooling": LayerFacts(),
    "nn.SpatialMaxUnpooling": LayerFacts(child_fields=()),
    "nn.VolumetricMaxUnpooling": LayerFacts(child_fields=()),
    "nn.TemporalSubSampling": LayerFacts(),
    "nn.TemporalDynamicKMaxPooling": LayerFacts(fields=("minK",)),
    "nn.FeatureLPPooling": LayerFacts(),
    #
    # Normalization layers.
    "nn.BatchNormalization": LayerFacts(adapt_weights=adapters.add_batch_count),
    "nn.SpatialBatchNormalization": LayerFacts(adapt_weights=adapters.add_batch_count),
    "nn.VolumetricBatchNormalization": LayerFacts(adapt_weights=adapters.add_batch_count),
    "cudnn.BatchNormalization": LayerFacts(adapt_weights=adapters.add_batch_count, cpu=CpuCounterpart()),
    "cudnn.SpatialBatchNormalization": LayerFacts(adapt_weights=adapters.add_batch_count, cpu=CpuCounterpart()),
    "cudnn.VolumetricBatchNormalization": LayerFacts(adapt_weights=adapters.add_batch_count, cpu=CpuCounterpart()),
    "nn.InstanceNormalization": LayerFacts(child_fields=(), adapt_weights=adapters.without_statistics),
    "nn.SpatialCrossMapLRN": LayerFacts(),
    "cudnn.SpatialCrossMapLRN": LayerFacts(cpu=CpuCounterpart(copied_fields={"k": "K"})),
    "nn.Normalize": LayerFacts(),
    "nn.SpatialSubtractiveNormalization": LayerFacts(child_fields=("meanestimator",), fixed=True),
    "nn.SpatialDivisiveNormalization": LayerFacts(
        child_fields=("meanestimator", "stdestimator", "thresholder"), fixed=True
    ),
    "nn.SpatialContrastiveNormalization": LayerFacts(child_fields=("normalizer",)),
    #
    # Activation functions.
    "nn.Tanh": LayerFacts(),
    "cudnn.Tanh": LayerFacts(flow=in_place_if_set, cpu=CpuCounterpart()),
    "nn.Sigmoid": LayerFacts(),
    "cudnn.Sigmoid": LayerFacts(flow=in_place_if_set, cpu=CpuCounterpart()),
    "cudnn.ReLU": LayerFacts(flow=in_place_if_set, cpu=CpuCounterpart(needed_fields={"threshold": 0, "val": 0})),
    "nn.ReLU6": LayerFacts(flow=in_place_if_set_in_c),
    "nn.LogSigmoid": LayerFacts(),
    "nn.SoftSign": LayerFacts(),
    "nn.TanhShrink": LayerFacts(),
    "nn.ReLU": LayerFacts(flow=in_place_if_set_in_c),
    "nn.Threshold": LayerFacts(flow=in_place_if_set_in_c),
    "nn.LeakyReLU": LayerFacts(flow=in_place_if_set_in_c),
    "nn.RReLU": LayerFacts(flow=in_place_if_set_in_c),
    "nn.ELU": LayerFacts(flow=in_place_if_set_in_c),
    "nn.HardTanh": LayerFacts(flow=in_place_if_set_in_c),
    "nn.Clamp": LayerFacts(flow=in_place_if_set_in_c),
    "cudnn.ClippedReLU": LayerFacts(
        flow=in_place_if_set,
        cpu=CpuCounterpart(name="nn.HardTanh", needed_fields={"min_val": 0}, copied_fields={"max_val": "ceiling"}),
    ),
    "nn.SoftPlus": LayerFacts(),
    "nn.SoftShrink": LayerFacts(),
    "nn.HardShrink": LayerFacts(),
    "nn.GatedLinearUnit": LayerFacts(),
    "nn.PReLU": LayerFacts(),
    # In place, it overwrites only a copy that it has made.
    "nn.CReLU": LayerFacts(child_fields=()),
    "nn.SoftMax": LayerFacts(),
    "nn.SpatialSoftMax": LayerFacts(),
    "cudnn.SpatialSoftMax": LayerFacts(cpu=_BY_CHANNEL),
    "nn.LogSoftMax": LayerFacts(),
    "nn.SpatialLogSoftMax": LayerFacts(),
    "cudnn.SpatialLogSoftMax": LayerFacts(cpu=_BY_CHANNEL),
    "nn.SoftMin": LayerFacts(),
    "cudnn.SoftMax": LayerFacts(cpu=CpuCounterpart()),
    "cudnn.LogSoftMax": LayerFacts(cpu=CpuCounterpart()),
    "cudnn.VolumetricSoftMax": LayerFacts(child_fields=()),
    "cudnn.VolumetricLogSoftMax": LayerFacts(child_fields=()),
    "nn.BinActiveZ": LayerFacts(),
    #
    # Elementwise arithmetic, with constants and with learned values.
    "nn.Identity": LayerFacts(flow=Flow.SAME),
    "nn.CopyGrad": LayerFacts(flow=Flow.SAME),
    "nn.PrintSize": LayerFacts(flow=Flow.SAME),
    "nn.TotalVariation": LayerFacts(flow=Flow.VIEW),
    "nn.L1Penalty": LayerFacts(flow=Flow.VIEW),
    "nn.TVLoss": LayerFacts(fields=("strength",), flow=Flow.VIEW),
    "nn.Abs": LayerFacts(),
    "nn.Exp": LayerFacts(),
    "nn.Log": LayerFacts(),
    "nn.Square": LayerFacts(),
    "nn.Sqrt": LayerFacts(),
    "nn.Power": LayerFacts(),
    "nn.AddConstant": LayerFacts(flow=in_place_if_set),
    "nn.SAdd": LayerFacts(fields=("addend",)),
    "nn.MulConstant": LayerFacts(flow=in_place_if_set),
    "nn.CMul": LayerFacts(),
    "nn.Mul": LayerFacts(),
    "nn.CAdd": LayerFacts(),
    "nn.Add": LayerFacts(),
    "nn.GradientReversal": LayerFacts(flow=Flow.SAME_VALUES),
    "nn.Copy": LayerFacts(flow=_copy_flow),
    "nn.ZeroGrad": LayerFacts(flow=Flow.SAME_VALUES),
    "nn.Constant": LayerFacts(fields=("value",), adapt_weights=adapters.constant_value),
    #
    # Dropout.
    "nn.Dropout": LayerFacts(flow=in_place_if_set),
    "nn.SpatialDropout": LayerFacts(),
    "nn.VolumetricDropout": LayerFacts(),
    #
    # Layers that compare their input with learned vectors.
    "nn.Cosine": LayerFacts(fields=("weight",)),
    "nn.Euclidean": LayerFacts(fields=("weight",)),
    "nn.WeightedEuclidean": LayerFacts(fields=("weight", "diagCov"), adapt_weights=adapters.with_scales),
    "nn.Kmeans": LayerFacts(fields=("weight", "k")),
    #
    # Padding, cropping and upsampling.
    "nn.SpatialZeroPadding": LayerFacts(),
    "nn.SpatialReflectionPadding": LayerFacts(),
    "nn.SpatialReplicationPadding": LayerFacts(),
    "nn.ShaveImage": LayerFacts(),
    "nn.Padding": LayerFacts(),
    "nn.SpatialUpSamplingNearest": LayerFacts(),
    "nn.SpatialUpSamplingBilinear": LayerFacts(),
    "nn.PixelShuffle": LayerFacts(),
    "nn.SpatialCircularPadding": LayerFacts(fields=_SIDES),
    "nn.SpatialSymmetricPadding": LayerFacts(fields=_SIDES),
    "nn.VolumetricReplicationPadding": LayerFacts(),
    "nn.UpSampling": LayerFacts(fields=("mode",)),
    #
    # Reshaping, slicing and reducing.
    "nn.View": LayerFacts(flow=Flow.VIEW),
    "nn.Reshape": LayerFacts(flow=Flow.VIEW),
    "nn.Contiguous": LayerFacts(flow=Flow.VIEW),
    "nn.Transpose": LayerFacts(),
    "nn.Narrow": LayerFacts(),
    "nn.Select": LayerFacts(),
    "nn.Replicate": LayerFacts(flow=Flow.REPEATED_VIEW),
    "nn.Squeeze": LayerFacts(flow=Flow.VIEW),
    "nn.Unsqueeze": LayerFacts(flow=Flow.VIEW),
    "nn.Sum": LayerFacts(),
    "nn.Mean": LayerFacts(),
    "nn.Max": LayerFacts(),
    "nn.Min": LayerFacts(),
    "nn.Collapse": LayerFacts(fields=("nInputDim",), flow=Flow.VIEW),
    "nn.Convert": LayerFacts(fields=("inputShape", "outputShape"), flow=_convert_flow, child_fields=()),
    #
    # Layers that take or give tables.
    "nn.CAddTable": LayerFacts(flow=in_place_if_set, accumulates=True),
    "nn.CSubTable": LayerFacts(),
    "nn.CMulTable": LayerFacts(),
    "nn.CDivTable": LayerFacts(),
    "nn.CMaxTable": LayerFacts(),
    "nn.CMinTable": LayerFacts(),
    "nn.JoinTable": LayerFacts(),
    "nn.SplitTable": LayerFacts(flow=Flow.STRIDED_VIEW),
    "nn.SelectTable": LayerFacts(flow=Flow.ITEM),
    "nn.NarrowTable": LayerFacts(flow=Flow.VIEW),
    "nn.FlattenTable": LayerFacts(flow=Flow.VIEW),
    "nn.DotProduct": LayerFacts(),
    "nn.CosineDistance": LayerFacts(),
    "nn.PairwiseDistance": LayerFacts(),
    "nn.MM": LayerFacts(),
    "nn.MV": LayerFacts(),
    "nn.CAddTensorTable": LayerFacts(),
    "nn.MixtureTable": LayerFacts(),
    "nn.Index": LayerFacts(fields=("dimension",)),
    "nn.MaskedSelect": LayerFacts(),
    #
    # Containers.
    "nn.Sequential": LayerFacts(flow=Flow.CHAIN),
    # Subclasses of Sequential that only fill it in their constructors.
    "nn.SpatialLPPooling": LayerFacts(fixed=True),  # Until 2015 it summed with weights of 1.
    **dict.fromkeys(("nn.Maxout", "nn.LayerNormalization"), LayerFacts()),
    "nn.ConcatTable": LayerFacts(flow=Flow.BRANCHES),
    "nn.Concat": LayerFacts(flow=Flow.JOINED_BRANCHES),
    "nn.DepthConcat": LayerFacts(flow=Flow.JOINED_BRANCHES),
    "nn.ParallelTable": LayerFacts(flow=Flow.ITEMWISE),
    "nn.MapTable": LayerFacts(flow=Flow.MAPPED, members=listed_or_single_module),
    "nn.Inception": LayerFacts(flow=Flow.CHAIN, members=listed_or_single_module),
    "nn.Parallel": LayerFacts(flow=Flow.SLICES),
    "nn.Bottle": LayerFacts(flow=Flow.CHAIN, members=listed_or_single_module),
    "nn.gModule": LayerFacts(flow=Flow.GRAPH),
    # Its output is a table of its inputs and one new tensor. It computes from a copy of them.
    "nn.DenseConnectLayerCustom": LayerFacts(
        fields=("net1", "net2"), flow=Flow.VIEW, members=lambda layer: [layer["net1"], layer["net2"]]
    ),
    #
    # Layers that compute what their first member does. They need no converter, and add nothing to a weight's name.
    # The other members of a DataParallelTable are replicas.
    **dict.fromkeys(
        ("nn.DataParallelTable", "nn.GPU", "nn.Serial", "nn.Decorator", "nn.NaN", "nn.Profile"),
        LayerFacts(members=listed_or_single_module, unwrap=adapters.inner_layer),
    ),
    "nn.WeightNorm": LayerFacts(members=listed_or_single_module, unwrap=adapters.with_normalized_weight),
    #
    # cudnn.torch's recurrent layers, which keep all their weights in one vector.
    # The subclasses only set `mode` and `bidirectional`, and users set those on cudnn.RNN too.
    **dict.fromkeys(
        ("cudnn.RNN", "cudnn.RNNReLU", "cudnn.RNNTanh", "cudnn.LSTM", "cudnn.BLSTM", "cudnn.GRU", "cudnn.BGRU"),
        LayerFacts(),
    ),
    #
    # The LSTMs and GRUs of Element-Research's rnn and torch/rnn that keep all their gates in one matrix.
    **dict.fromkeys(
        ("nn.SeqLSTM", "nn.SeqLSTMP"),
        LayerFacts(fields=("inputsize", "outputsize", "_remember"), adapt_weights=adapters.with_projection),
    ),
    "nn.SeqGRU": LayerFacts(fields=("gates", "_remember")),
    "nn.StepLSTM": LayerFacts(fields=("inputsize", "hiddensize", "outputsize"), adapt_weights=adapters.with_projection),
    "nn.StepGRU": LayerFacts(fields=("inputsize", "outputsize")),
    #
    # The layers of Element-Research's rnn and torch/rnn that take one step of a sequence at each call.
    "nn.LSTM": _stepper(fields=("outputSize",)),
    "nn.FastLSTM": _stepper(fields=("outputSize",)),
    "nn.GRU": _stepper(fields=("outputSize",)),
    "nn.MuFuRu": _stepper(fields=("outputSize",)),
    "nn.RecLSTM": _stepper(fields=("hiddensize", "outputsize")),
    "nn.RecGRU": _stepper(fields=("outputsize",)),
    "nn.Recurrence": _stepper(fields=("outputSize", "nInputDim")),
    "nn.LookupRNN": _stepper(fields=("outputSize", "nInputDim")),
    "nn.LinearRNN": _stepper(fields=("outputSize", "nInputDim")),
    "nn.Recurrent": LayerFacts(
        fields=("initialModule", "recurrentModule"), flow=Flow.FED_BACK, members=_first_and_later_steps
    ),
    #
    # The containers of Element-Research's rnn and torch/rnn that go through a sequence, and the layers that order one.
    "nn.Sequencer": LayerFacts(fields=("module",), flow=Flow.SLICES, members=_member_in("module")),
    "nn.Sequencer of torch/rnn": LayerFacts(fields=("_remember",), flow=Flow.SLICES),
    "nn.Repeater": LayerFacts(flow=Flow.SLICES, members=_member_in("module", "rnn")),
    "nn.BiSequencerLM": LayerFacts(fields=("_fwd", "_bwd", "_merge")),
    # Their constructors build the whole computation from other layers.
    **dict.fromkeys(
        ("nn.BiSequencer", "nn.SeqBRNN", "nn.SeqBLSTM", "nn.SeqBGRU", "nn.ReverseUnreverse"),
        LayerFacts(fields=("modules",), flow=Flow.CHAIN, members=_member_in("module")),
    ),
    # It only keeps what the backward pass of each step needs.
    "nn.Recursor": LayerFacts(fields=("step",), flow=Flow.CHAIN, members=_step_network),
    "nn.NormStabilizer": LayerFacts(fields=("step",), flow=Flow.SAME_VALUES, child_fields=()),
    "nn.ReverseTable": LayerFacts(flow=Flow.VIEW),
    "nn.ReverseSequence": LayerFacts(flow=Flow.VIEW),
    "nn.SeqReverseSequence": LayerFacts(fields=("dim",)),
    "nn.ZipTable": LayerFacts(flow=Flow.VIEW),
    "nn.ZipTableOneToMany": LayerFacts(flow=Flow.VIEW),
    #
    # The layers of Element-Research's rnn and torch/rnn that give zeros for padding.
    "nn.MaskZero": LayerFacts(fields=("nInputDim",), flow=Flow.SLICES, members=listed_or_single_module),
    "nn.MaskZero of torch/rnn": LayerFacts(fields=("maskoutput",), flow=Flow.SLICES, members=listed_or_single_module),
    "nn.TrimZero": LayerFacts(fields=("nInputDim",), members=listed_or_single_module),
    #
    # jcjohnson's torch-rnn. Its sequences are (batch, time, features).
    "nn.LSTM of torch-rnn": LayerFacts(fields=_TORCH_RNN_SIZES, child_fields=()),
    "nn.VanillaRNN": LayerFacts(fields=_TORCH_RNN_SIZES, child_fields=()),
    "nn.LanguageModel": LayerFacts(fields=("net", "rnns", "idx_to_token"), flow=Flow.CHAIN, child_fields=("net",)),
    "nn.TemporalAdapter": LayerFacts(fields=("net", "view_in", "view_out"), flow=Flow.CHAIN, child_fields=("net",)),
    #
    # The layers of karpathy's char-rnn, and of word-rnn and other forks. Their cells are plain nngraph graphs.
    "OneHot": LayerFacts(fields=("outputSize",)),
    # Oxford's practical on LSTMs, which char-rnn began from.
    "Embedding": LayerFacts(fields=("outputSize", "weight")),
    "GloVeEmbedding": LayerFacts(fields=("word2idx", "weight")),
    "GloVeEmbeddingFixed": LayerFacts(fields=("word2idx", "weight"), fixed=True),
    "LookupTableFixed": LayerFacts(fixed=True),
    "nn.SharedDropout": LayerFacts(fields=("p",), flow=in_place_if_set),
    #
    # nnx's layers for images.
    "nn.SpatialNormalization": LayerFacts(
        fields=("convo", "convostd", "sqrtMod"), child_fields=("convo", "convostd", "sqrtMod"), fixed=True
    ),
    "nn.SpatialPadding": LayerFacts(fields=_SIDES),
    "nn.SpatialClassifier": LayerFacts(fields=("classifier",), members=lambda layer: [layer["classifier"]]),
    "nn.SpatialLinear": LayerFacts(fields=("fanin", "fanout"), adapt_weights=adapters.as_pointwise_kernels),
    "nn.SpatialUpSampling": LayerFacts(fields=("dW", "dH")),
    "nn.SpatialDownSampling": LayerFacts(fields=("rW", "rH")),
    "nn.SpatialReSampling": LayerFacts(),
    #
    # The layers of inn, also known as imagine-nn.
    "inn.ConstAffine": LayerFacts(fields=("a", "b"), flow=in_place_if_set, adapt_weights=adapters.factors_and_offsets),
    "inn.MeanSubtraction": LayerFacts(fields=("mean",), adapt_weights=adapters.mean_image),
    "inn.SpatialMaxPooling": LayerFacts(),
    "inn.SpatialAveragePooling": LayerFacts(),
    "inn.SpatialPyramidPooling": LayerFacts(flow=Flow.JOINED_BRANCHES),
    "inn.SpatialCrossResponseNormalization": LayerFacts(),
    "inn.SpatialSameResponseNormalization": LayerFacts(fields=("modules",), flow=Flow.CHAIN),
    #
    # Layers that draw noise. texture_nets' do so in evaluation too.
    "nn.WhiteNoise": LayerFacts(fields=("mean", "std")),
    "nn.NoiseFill": LayerFacts(),
    # It appends its noise.
    "nn.NoiseFill of online-neural-doodle": LayerFacts(
        fields=("n_colors", "num_mask_noise_times", "num_noise_channels")
    ),
    "nn.GenNoise": LayerFacts(fields=("num_planes",)),
    # As in the models that were published with the paper.
    "nn.GenNoise of early texture_nets": LayerFacts(flow=Flow.IN_PLACE),
    #
    # mc-cnn's stereo networks.
    "nn.Normalize2": LayerFacts(fields=("norm",)),
    "nn.StereoJoin": LayerFacts(fields=("disp_max", "output_L")),
    "nn.StereoJoin1": LayerFacts(fields=("tmp",)),
    "nn.SpatialConvolution1_fw": LayerFacts(fields=("weight",), adapt_weights=adapters.as_pointwise_kernels),
    #
    # waifu2x's layers. Their package was nn at first, then mynn, then w2nn.
    "w2nn.LeakyReLU": LayerFacts(fields=("negative_scale",)),
    "mynn.LeakyReLU": LayerFacts(fields=("negative_scale",)),
    "nn.LeakyReLU of waifu2x": LayerFacts(fields=("negative_scale",)),
    "w2nn.InplaceClip01": LayerFacts(flow=Flow.IN_PLACE),
    "w2nn.DepthExpand2x": LayerFacts(),
    "mynn.DepthExpand2x": LayerFacts(),
    "w2nn.ScaleTable": LayerFacts(),
    "w2nn.AuxiliaryLossTable": LayerFacts(),
    "w2nn.ShakeShakeTable": LayerFacts(),
    "w2nn.GradWeight": LayerFacts(),
    "w2nn.EdgeFilter": LayerFacts(fields=("weight",), fixed=True, adapt_weights=adapters.unflatten_kernels),
    "w2nn.RandomBinaryConvolution": LayerFacts(
        fields=("weight",), fixed=True, adapt_weights=adapters.unflatten_kernels
    ),
}
