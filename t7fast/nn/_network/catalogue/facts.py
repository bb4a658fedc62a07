"""What can be said about a Torch class without torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeVar

from ...._format.classes import lineage
from ..fields import Layer, Weights, flag, listed_modules


class Flow(Enum):
    """How a layer's input reaches its output in Torch7. It tells whose values a later in-place layer overwrites."""

    NEW = auto()  # The output is a new tensor.
    FED_BACK = auto()  # The same, but the layer reads it again at its next call.
    IN_PLACE = auto()  # The input, overwritten.
    SAME = auto()  # The input itself.
    SAME_VALUES = auto()  # The input itself in Torch7, but a new tensor here, since the gradient differs.
    VIEW = auto()  # The input's memory, in another shape or in another table.
    STRIDED_VIEW = auto()  # The same, but perhaps not contiguous.
    REPEATED_VIEW = auto()  # The same, and several elements lie in one place.
    ITEM = auto()  # The item of the input that the field `index` names.
    CHAIN = auto()  # Each child gets the output of the one before.
    BRANCHES = auto()  # Each child gets the input. The output is a table of their outputs.
    JOINED_BRANCHES = auto()  # Each child gets the input. Their outputs are copied into a new tensor.
    ITEMWISE = auto()  # Each child gets one item of the input. The output is a table of their outputs.
    MAPPED = auto()  # The same, but the first child also serves any further items.
    SLICES = auto()  # Each child gets a view of the input. Their outputs are copied into a new tensor.
    GRAPH = auto()  # The children are wired by nngraph.


def in_place_if_set(layer: Layer) -> Flow:
    """For the classes that read `inplace`. Others may have it too, left over from `cudnn.convert`."""
    return Flow.IN_PLACE if flag(layer, "inplace") else Flow.NEW


def in_place_if_set_in_c(layer: Layer) -> Flow:
    return Flow.IN_PLACE if flag(layer, "inplace", read_in_c=True) else Flow.NEW


@dataclass(frozen=True, kw_only=True)
class CpuCounterpart:
    """What it takes for nn's class to replace a cudnn layer."""

    # nn's class, if its name is not cudnn's.
    name: str | None = None
    # The only values that nn's class can compute with. A layer that has another is not replaced.
    fixed_settings: Mapping[str, float | str] = field(default_factory=dict)
    # Fields that nn's class reads and cudnn's does not store.
    needed_fields: Mapping[str, float] = field(default_factory=dict)
    # Fields that nn's class reads under another name: from nn's name to cudnn's.
    copied_fields: Mapping[str, str] = field(default_factory=dict)
    # The class version to write, if the stored one will not do.
    version: int | None = None


@dataclass(frozen=True, kw_only=True)
class LayerFacts:
    """The facts about one Torch class. The defaults describe a plain layer."""

    # Those that show a layer to be of this class, where several projects have a class of its name. A layer that lacks
    # any of them is another project's.
    fields: tuple[str, ...] = ()
    # A function of the layer, if its fields decide.
    flow: Flow | Callable[[Layer], Flow] = Flow.NEW
    # In place, it adds each further item of a table to the first.
    accumulates: bool = False
    # Finds a container's numbered children, if they may be elsewhere than in `modules`.
    members: Callable[[Layer], list[Layer]] = listed_modules
    # The fields that hold all its children. Modules in other fields are scratch or references.
    child_fields: tuple[str, ...] | None = None
    # Fields that only repeat its children, or hold clones of them. Its other fields are searched at any depth.
    alias_fields: tuple[str, ...] = ()
    # From the stored weights to PyTorch's names and shapes. It returns views where it can, to keep ties.
    adapt_weights: Callable[[Layer, Weights], Weights] | None = None
    # Makes it a wrapper, which needs no converter. Given the wrapper and its first member, it returns the layer that
    # computes what the wrapper does.
    unwrap: Callable[[Layer, Layer], Layer] | None = None
    # Torch7 trains none of its weights, nor those of its children.
    fixed: bool = False
    # How to replace a class of cudnn's.
    cpu: CpuCounterpart | None = None

    def flow_of(self, layer: Layer) -> Flow:
        return self.flow if isinstance(self.flow, Flow) else self.flow(layer)


# Fields that a layer overwrites before it reads them, and others that depend on where it was saved. These facts hold
# for subclasses too, and for classes that have no converter, so they are no part of LayerFacts.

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

# The classes whose result is the same if their input lies in their own output's memory.
ELEMENTWISE = frozenset(
    f"{package}.{name}"
    for package in ("nn", "cudnn")
    for name in (
        *("ReLU", "ReLU6", "Threshold", "LeakyReLU", "PReLU", "ELU", "HardTanh", "Clamp", "Tanh", "Sigmoid"),
        *("SoftPlus", "Abs", "Square", "Dropout", "SpatialDropout", "AddConstant", "MulConstant", "Mul", "CMul"),
        *("Add", "CAdd", "Exp", "Power", "SoftShrink", "HardShrink", "SoftSign", "SpatialBatchNormalization"),
    )
)

# Fields that name a tensor class, besides every module's `_type`.
TYPE_NAMES: dict[str, tuple[str, ...]] = {"nn.Copy": ("intype", "outtype"), "nn.DontCast": ("moduleType",)}


def inherited(facts: Mapping[str, Fact], class_name: str) -> Fact | None:
    return next((facts[name] for name in lineage(class_name) if name in facts), None)
