"""Fields that a layer overwrites before it reads them, and others that depend on where it was saved.

These facts hold for subclasses too, and for classes that have no converter, so they are listed apart from the entries.
"""

from collections.abc import Mapping
from typing import TypeVar

from ...._format.classes import lineage

Fact = TypeVar("Fact")

_ALL = slice(None)

# Longs that may be whatever was in memory, and where in the field's storage they are.
UNINITIALIZED_LONGS: dict[str, dict[str, slice]] = {
    "nn.Reshape": {"batchsize": slice(1)},
    "nn.SpatialUpSamplingNearest": {"inputSize": _ALL, "outputSize": _ALL},
    "nn.SpatialUpSamplingBilinear": {"inputSize": _ALL, "outputSize": _ALL},
    # These pack each index into the first four bytes of a long.
    "nn.VolumetricMaxPooling": {"indices": _ALL},
    "nn.VolumetricMaxUnpooling": {"indices": _ALL},
}

# Buffers that have another type on a GPU, with the type that the CPU code needs. None: it must not have them.
CPU_BUFFER_TYPES: dict[str, dict[str, str | None]] = {
    "nn.LookupTable": {"_count": "Int", "_input": "Long", "_sorted": None, "_indices": None},
    "nn.Max": {"_indices": "Long"},
    "nn.Min": {"_indices": "Long"},
    "nn.Normalize": {"_indices": "Long"},
    "nn.Kmeans": {"_minIndx": "Long"},
    "nn.OneHot": {"_input": "Long", "_single": None},
    "nn.CMaxTable": {"maskByteTensor": "Byte"},
    "nn.CMinTable": {"maskByteTensor": "Byte"},
    "nn.MaskedSelect": {"_maskIndices": "Long", "_maskIndexBuffer": "Long", "_gradMask": "Byte"},
    "nn.CosineEmbeddingCriterion": {"_idx": "Byte"},
}

# Fields that name a tensor class, besides every module's `_type`.
TYPE_NAMES: dict[str, tuple[str, ...]] = {"nn.Copy": ("intype", "outtype"), "nn.DontCast": ("moduleType",)}


def inherited(facts: Mapping[str, Fact], class_name: str) -> Fact | None:
    return next((facts[name] for name in lineage(class_name) if name in facts), None)
