"""What needs torch: the built-in converters, one family to a file, and the conversion that runs them.

Importing a family registers its converters. Pickled models name the classes and hooks in it, so those must not move.
"""

from . import (  # noqa: F401
    activation,
    arithmetic,
    char_rnn,
    containers,
    convolution,
    cudnn_rnn,
    distances,
    dropout,
    gated,
    image_models,
    inn,
    linear,
    masking,
    nnx,
    noise,
    normalization,
    opennmt,
    pooling,
    resizing,
    sequence_models,
    sequencers,
    shape,
    steppers,
    stereo,
    stn,
    tables,
    torch_rnn,
    waifu2x,
)
