"""What the catalogue can say about a layer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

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


class Entry:
    """The facts about some Torch classes that have them in common. The defaults describe a plain layer.

    `names`: exact class names. A subclass may compute something else, so it inherits no entry.
    `fields`: those that show a layer to be of this class, where several projects have a class of its name. One that
        lacks any of them belongs to another entry, or is refused.
    `flow`: a Flow, or a function of the layer if its fields decide.
    `accumulates`: in place, it adds each further item of a table to the first.
    `members`: finds a container's numbered children, if they may be elsewhere than in `modules`.
    `child_fields`: the fields that hold all its children. Modules in other fields are scratch or references.
    `adapt_weights`: from the stored weights to PyTorch's names and shapes. It returns views where it can, to keep ties.
    `unwrap`: makes it a wrapper, which needs no converter. Given the wrapper and its first member, it returns the
        layer that computes what the wrapper does.
    `allows_lua_forward`: a Lua function in its `updateOutput` or `forward` field is no reason to refuse it.
    `cpu`: how to replace those of `names` that are cudnn's.
    """

    def __init__(
        self,
        *names: str,
        fields: tuple[str, ...] = (),
        flow: Flow | Callable[[Layer], Flow] = Flow.NEW,
        accumulates: bool = False,
        members: Callable[[Layer], list[Layer]] = listed_modules,
        child_fields: tuple[str, ...] | None = None,
        adapt_weights: Callable[[Layer, Weights], Weights] | None = None,
        unwrap: Callable[[Layer, Layer], Layer] | None = None,
        allows_lua_forward: bool = False,
        cpu: CpuCounterpart | None = None,
    ) -> None:
        self.names = names
        self.fields = fields
        self._flow = flow
        self.accumulates = accumulates
        self.members = members
        self.child_fields = child_fields
        self.adapt_weights = adapt_weights
        self.unwrap = unwrap
        self.allows_lua_forward = allows_lua_forward
        self.cpu = cpu

    def __repr__(self) -> str:
        return f"Entry{self.names}"

    def flow_of(self, layer: Layer) -> Flow:
        return self._flow if isinstance(self._flow, Flow) else self._flow(layer)
