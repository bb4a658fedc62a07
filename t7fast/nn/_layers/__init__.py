"""The built-in converters, one family to a file. Pickled models name the classes here, so those must not move."""

from . import (
    activation,
    arithmetic,
    containers,
    convolution,
    dropout,
    linear,
    normalization,
    pooling,
    resizing,
    shape,
    tables,
)

__all__ = [
    "activation", "arithmetic", "containers", "convolution", "dropout", "linear", "normalization", "pooling",
    "resizing", "shape", "tables",
]  # fmt: skip
