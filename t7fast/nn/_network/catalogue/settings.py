"""The settings that each class has had in any of its versions. A layer with another one is a fork's.

Tensors, modules and bookkeeping need no entry: `additions.py` says what counts as a setting. A class that is not here
may have any field. That suits Sequential, gModule and the like, on which people keep notes about the whole network.
"""

_WINDOW = "kW kH dW dH padW padH"
_VOLUME = f"{_WINDOW} kT dT padT"
_DILATION = "dilationT dilationW dilationH"
# cudnn.convert copies every field, in either direction.
_CONVOLUTION = "groups pad stride fastest_mode fmode bmode bdmode bwmode weightType"
_MEAN = "ceil_mode count_include_pad divide"
_MASK = "maskzero zeroMask v2 batchmode"
_STEPPER = f"rho seqlen scales nInputDim rmInSharedClones trim fastBackward copyInputs copyGradOutputs {_MASK}"

# From class names, which are nn's unless they say otherwise, to the settings of each.
_SETTINGS = {
    "Linear LinearNoBias Bilinear PartialLinear OneHot Cosine WeightedEuclidean PReLU CMul Mul CAdd Abs Exp Log Square "
    "Tanh Sigmoid LogSigmoid SoftSign TanhShrink SoftMin ReLU6 BinActiveZ ZeroGrad Contiguous "
    "CAddTable CSubTable CMulTable CDivTable CMaxTable CMinTable CAddTensorTable FlattenTable DotProduct "
    "MaskedSelect ReverseTable ReverseSequence ZipTable ZipTableOneToMany Normalize2 StereoJoin1 "
    "inn.ConstAffine inn.MeanSubtraction w2nn.InplaceClip01 w2nn.ScaleTable w2nn.ShakeShakeTable "
    "w2nn.DepthExpand2x": "",
    "Identity CopyGrad": "tensorOutput",
    "LookupTable LookupTableMaskZero": "paddingValue maxNorm normType shouldScaleGradByFreq copiedInput accUpdate "
    "nBackward fairScale batchScaled size",
    "SpatialConvolution SpatialConvolutionMM SpatialDepthWiseConvolution w2nn.EdgeFilter": f"{_WINDOW} padding "
    f"{_CONVOLUTION}",
    "w2nn.RandomBinaryConvolution": f"{_WINDOW} kSparsity",
    "VolumetricConvolution": f"{_VOLUME} {_CONVOLUTION}",
    "SpatialDilatedConvolution VolumetricDilatedConvolution": f"{_VOLUME} {_CONVOLUTION} {_DILATION} dilation",
    "SpatialFullConvolution VolumetricFullConvolution": f"{_VOLUME} {_CONVOLUTION} adjT adjW adjH pT pW pH",
    "TemporalConvolution TemporalSubSampling TemporalMaxPooling": "kW dW",
    "cudnn.TemporalConvolution": f"{_WINDOW} {_CONVOLUTION}",
    "TemporalRowConvolution": "kW dW featFirst",
    "SpatialConvolutionMap SpatialFullConvolutionMap SpatialSubSampling": "kW kH dW dH",
    "SpatialConvolutionLocal": f"{_WINDOW} iW iH oW oH",
    "SpatialMaxPooling VolumetricMaxPooling inn.SpatialMaxPooling": f"{_VOLUME} ceil_mode",
    "SpatialDilatedMaxPooling VolumetricDilatedMaxPooling": f"{_VOLUME} ceil_mode {_DILATION}",
    "SpatialAveragePooling VolumetricAveragePooling inn.SpatialAveragePooling": f"{_VOLUME} {_MEAN}",
    "SpatialAdaptiveMaxPooling SpatialAdaptiveAveragePooling": "W H",
    "SpatialMaxUnpooling VolumetricMaxUnpooling": f"{_VOLUME} otime oheight owidth",
    "TemporalDynamicKMaxPooling": "minK factor",
    "FeatureLPPooling": "width stride power batch_mode",
    "BatchNormalization SpatialBatchNormalization VolumetricBatchNormalization InstanceNormalization": "affine eps "
    "momentum",
    "SpatialCrossMapLRN inn.SpatialCrossResponseNormalization": "size alpha beta k K",
    "Normalize": "p eps",
    "SpatialSubtractiveNormalization SpatialDivisiveNormalization SpatialContrastiveNormalization": "threshold "
    "thresval",
    "ReLU Threshold": "threshold val",
    "LeakyReLU": "negval",
    "w2nn.LeakyReLU": "negative_scale",
    "RReLU": "lower upper",
    "ELU": "alpha",
    "HardTanh Clamp cudnn.ClippedReLU": "min_val max_val ceiling",
    "SoftPlus": "beta threshold",
    "SoftShrink HardShrink GradientReversal": "lambda",
    "SoftMax LogSoftMax SpatialSoftMax SpatialLogSoftMax": "algorithm",
    "GatedLinearUnit SeqReverseSequence": "dim",
    "CReLU": "nInputDims",
    "TotalVariation TVLoss": "strength",
    "L1Penalty": "l1weight sizeAverage provideOutput",
    "Sqrt LinearWeightNorm": "eps",
    "Power": "pow",
    "AddConstant MulConstant w2nn.GradWeight": "constant_scalar",
    "SAdd": "addend negate",
    "Add": "scalar",
    "Copy": "dontCast",
    "Constant Collapse": "nInputDim",
    "Dropout SpatialDropout VolumetricDropout SharedDropout": "p v2 stochastic_inference lazy mono flag",
    "WhiteNoise": "mean std",
    "NoiseFill": "num_noise_channels mult",
    "GenNoise": "num_planes mult pad_l pad_r pad_t pad_b",
    "Euclidean": "fastBackward",
    "Kmeans": "k dim scale p a b alpha beta mean",
    "SpatialZeroPadding SpatialReflectionPadding SpatialReplicationPadding SpatialCircularPadding "
    "SpatialSymmetricPadding": "pad_l pad_r pad_t pad_b",
    "SpatialPadding": "pad_l pad_r pad_t pad_b x_dim y_dim val",
    "VolumetricReplicationPadding": "pleft pright ptop pbottom pfront pback",
    "Padding": "dim pad nInputDim value index",
    "ShaveImage": "size",
    "SpatialUpSamplingNearest": "scale_factor usage",
    "SpatialUpSamplingBilinear": "scale_factor oheight owidth",
    "UpSampling": "mode scale_factor odepth oheight owidth",
    "PixelShuffle": "upscaleFactor upscaleFactorSquared",
    "View Reshape": "size numElements numInputDims nelement batchMode",
    "Transpose Squeeze Unsqueeze": "dim pos numInputDims",
    "Narrow NarrowTable": "dimension index offset length",
    "Select SelectTable Index Concat DepthConcat": "dimension index",
    "Replicate": "nfeatures dim ndim",
    "Sum Mean Max Min": "dimension nInputDims sizeAverage squeeze",
    "JoinTable SplitTable": "dimension nInputDims",
    "PairwiseDistance": "norm",
    "CosineDistance": "w1 w2 w3 w22 w32",  # Before it took batches, its buffers were numbers.
    "MM MV": "trans transA transB",
    "MixtureTable": "dim dimG table backwardSetup",
    "Parallel": "inputDimension outputDimension",
    "Bottle": "nInputDim nOutputDim dimDelta",
    "WeightNorm": "outputDim otherDims",
    "w2nn.AuxiliaryLossTable": "i",
    "cudnn.RNN cudnn.RNNReLU cudnn.RNNTanh cudnn.LSTM cudnn.BLSTM cudnn.GRU cudnn.BGRU": "numLayers bidirectional "
    "mode inputMode numDirections dropout batchFirst rememberStates sync inputPacked persistent dropoutStatesSize",
    "SeqLSTM SeqLSTMP SeqGRU StepLSTM StepGRU": f"batchfirst remember_state remember_states {_MASK}",
    "LSTM FastLSTM GRU MuFuRu RecLSTM RecGRU": f"{_STEPPER} onlineBackward p mono cell2gate bn affine eps num_ops",
}

SETTINGS: dict[str, frozenset[str]] = {
    name if "." in name else f"nn.{name}": frozenset(settings.split())
    for names, settings in _SETTINGS.items()
    for name in names.split()
}
SETTINGS |= {
    **dict.fromkeys(("nn.LSTM of torch-rnn", "nn.VanillaRNN"), frozenset({"remember_states"})),
    "nn.GenNoise of early texture_nets": frozenset(),
}


def settings_of(key: str) -> frozenset[str] | None:
    """By the catalogue's key. A class of cudnn's has the settings of nn's, unless it is listed itself."""
    return SETTINGS.get(key, SETTINGS.get(key.replace("cudnn.", "nn.", 1)))
