"""A network as a person wants to read it: one row for each layer, with repeats folded. It needs no torch."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..._base.text import printable, spell_key
from ..._objects.instances import TorchObject, fields
from ..._objects.values import describe
from .catalogue import UNCATALOGUED, facts_of, why_uncatalogued
from .catalogue.facts import Flow
from .fields import MALFORMED, Layer, get, malformation
from .graph import GRAPH_INPUT, graph_nodes
from .limits import TooLarge
from .structure import Structure
from .weights import memory_key

STATISTICS = ("running_mean", "running_var")
MAX_NAME, MAX_PATH_STEPS, MAX_WIRING = 60, 24, 200

MAX_SETTINGS, MAX_ITEMS, MAX_TEXT = 12, 8, 40

# Pairs of fields with the sizes of the input and of the output.
_SIZES = (
    ("nInputPlane", "nOutputPlane"),
    ("inputFrameSize", "outputFrameSize"),
    ("inputSize", "outputSize"),
    ("inputsize", "outputsize"),
)
# By the prefix of fields such as kW and kH: their name here, and the value that goes without saying.
_PER_AXIS = {
    "k": ("kernel", None),
    "d": ("stride", 1),
    "pad": ("pad", 0),
    "dilation": ("dilation", 1),
    "adj": ("adj", 0),
}
_USUAL = {"groups": 1, "eps": 1e-5, "threshold": 0, "val": 0, "paddingValue": 0}
_USUAL |= dict.fromkeys(("affine", "v2", "divide", "count_include_pad"), True)
_MEANINGFUL_IF_FALSE = {"affine", "v2", "divide", "count_include_pad", "batchMode", "squeeze"}
# What training and the last call left behind, and what changes no result.
_SCRATCH = re.compile(
    r"_.*|grad.*|.*[sS]tep|train|output|modules|inplace|ip|momentum|nDim|numElements|nelement|batchsize|verbose|"
    r"autotunerHash|recompute_backward|shared|copiedInput|"
    r"i(Size|[THW]|time|height|width)|(in|out)putSize|.*_(offset|mode)(?<!ceil_mode)|fmode|bwmode|bdmode|nInputs"
)


class Row(NamedTuple):
    depth: int
    text: str
    parameters: int  # Of it and of all inside it, except those that an earlier row has counted.


class Summary(NamedTuple):
    rows: list[Row]
    layers: int
    parameters: int
    statistics: int
    obstacles: Counter[str]  # The numbers of layers that `to_torch` would refuse, by class and reason.


@dataclass(eq=False)
class _Occurrence:
    """One use of a layer, and what the summary says about it."""

    name: str | None
    parent: _Occurrence | None
    text: str = ""
    wiring: str = ""
    parameters: int = 0
    children: list[_Occurrence] = field(default_factory=list)
    pattern: int = 0  # Equal for uses whose rows, and all the rows inside, read alike.

    def path(self) -> str:
        """As in the state dict."""
        names: list[str | None] = []
        use = self
        while use.parent is not None and len(names) < MAX_PATH_STEPS:
            names.append(use.name)
            use = use.parent
        path = ".".join(filter(None, reversed(names)))
        if use.parent is not None:
            return f"...{path}"
        return path or "the top level"


def summarize(model: Layer) -> Summary:
    survey = _Survey(model)
    patterns: dict[Any, int] = {}
    for use in reversed(survey.uses):  # Children first.
        use.parameters += sum(child.parameters for child in use.children)
        inside = tuple((child.name, child.wiring, child.pattern) for child in use.children)
        use.pattern = patterns.setdefault((use.text, use.parameters, inside), len(patterns))
    root = survey.uses[0]
    return Summary(list(_rows(root)), len(survey.first_uses), root.parameters, survey.statistics, survey.obstacles)


class _Survey:
    """Goes through a network once, and counts each layer and each weight at its first use."""

    def __init__(self, model: Layer) -> None:
        self.uses: list[_Occurrence] = []
        self.first_uses: dict[int, _Occurrence] = {}
        self.statistics = 0
        self.obstacles: Counter[str] = Counter()
        self._owners: dict[tuple[Any, ...], _Occurrence] = {}
        self._wiring: dict[_Occurrence, dict[str, str]] = {}
        self._structure = Structure()
        self._structure.measure(model)
        ancestors: list[_Occurrence] = []
        for layer, depth, name in self._structure.uses(model):
            if depth > len(ancestors):  # It is inside a layer that has been seen.
                continue
            del ancestors[depth:]
            use = _Occurrence(name and printable(name, MAX_NAME), ancestors[-1] if ancestors else None, describe(layer))
            self.uses.append(use)
            if use.parent is not None:
                use.parent.children.append(use)
                use.wiring = self._wiring.get(use.parent, {}).get(name or "", "")
            if (first := self.first_uses.setdefault(id(layer), use)) is use:
                ancestors.append(use)
                self._read(layer, use)
            else:
                use.text += f"  (shared with {first.path()})"

    def _read(self, layer: Layer, use: _Occurrence) -> None:
        try:
            obstacle = _obstacle(self._structure, layer)
            use.text += f"  {describe_settings(layer)}".rstrip()
            self._structure.children(layer)  # `uses` passes over a fault in them.
            if facts_of(layer).flow_of(layer) is Flow.GRAPH:
                self._wiring[use], output = _wiring(layer)
                use.text += f"  output ← {output}"
            if use.name is not None and isinstance(inner := self._structure.unwrap(layer)[0], TorchObject):
                self._count(inner, use)
        except TooLarge:
            raise
        except MALFORMED as error:
            obstacle = f"cannot be read: {malformation(error)}"
        if obstacle:
            use.text += f"  [{obstacle.partition(':')[0]}]"
            self.obstacles[f"{describe(layer)}: {obstacle}"] += 1

    def _count(self, layer: Layer, use: _Occurrence) -> None:
        ties = []
        for name, weight in self._structure.weights(layer).items():
            if (key := memory_key(weight)) in self._owners:
                ties.append(self._owners[key])
            elif name in STATISTICS:
                self.statistics += weight.size
            elif name != "num_batches_tracked":  # Only PyTorch has it.
                use.parameters += weight.size
            self._owners.setdefault(key, use)
        if others := [owner for owner in ties if owner is not use]:
            use.text += f"  (tied to {others[0].path()})"


def _obstacle(structure: Structure, layer: Layer) -> str:
    if facts_of(layer) is UNCATALOGUED:
        return f"no converter: {why_uncatalogued(layer)}".removesuffix(": ")
    return structure.additions(layer).obstacle


def _wiring(graph: Layer) -> tuple[dict[str, str], str]:
    """What each module is given, by its name, and what the graph gives. Nodes without a module are spelled out."""
    nodes, output = graph_nodes(graph)
    values, given = {GRAPH_INPUT: "input"}, {}
    for position, node in enumerate(nodes):
        value = printable(", ".join(values[source] for source in node.sources), MAX_WIRING)
        value = value if len(node.sources) == 1 else f"{{{value}}}"
        value += "" if node.pick is None else f"[{node.pick}]"
        if node.module is not None:
            given[str(node.module)], value = value, str(node.module)
        values[position] = value
    return given, values[output]


def _rows(root: _Occurrence) -> Iterator[Row]:
    shown: dict[int, _Occurrence] = {}
    pending = [(0, [root])]
    while pending:
        depth, run = pending.pop()
        use = run[0]
        name = use.name if len(run) == 1 else f"{use.name}-{run[-1].name} ({len(run)} times)"
        text = f"{name}: {use.text}" if name else use.text
        if use.wiring:
            text += f"  ← {use.wiring}"
        if (first := shown.setdefault(use.pattern, use)) is not use and len(use.children) > 1:
            text += f"  (laid out as {first.path()})"
        else:
            runs = [list(alike) for _, alike in groupby(use.children, _likeness)]
            pending += ((depth + 1, alike) for alike in reversed(runs))
        yield Row(depth, text, use.parameters * len(run))


def _likeness(use: _Occurrence) -> object:
    """Only numbered neighbours fold into a range."""
    return (use.pattern, use.wiring) if (use.name or "").isdecimal() else use


def describe_settings(layer: Layer) -> str:
    """A layer's settings in a few words. A file does not mark them, so they are its small fields but for scratch."""
    left = {spell_key(key): value for key, value in fields(layer).items() if isinstance(key, str | bytes)}
    words = []
    for pair in _SIZES:
        if all(isinstance(left.get(name), int) for name in pair):
            words.append(" → ".join(str(left.pop(name)) for name in pair))
    if not words and isinstance(weight := get(layer, "weight"), np.ndarray) and weight.size:
        words.append("weight " + "x".join(map(str, weight.shape[:MAX_ITEMS])))
    for prefix, (name, usual) in _PER_AXIS.items():
        sizes = [left.pop(prefix + axis) for axis in "THW" if isinstance(left.get(prefix + axis), int)]
        if any(size != usual for size in sizes):
            words.append(f"{name} {'x'.join(map(str, sizes))}")
        if sizes:
            left.pop(name, None)  # cudnn's layers have the same again as a list.
    if "dimension" in left:
        left.pop("size", None)  # The layers that join tensors keep the size of their last output there.
    for name, value in sorted(left.items()):
        is_scratch = _SCRATCH.fullmatch(name) and not (name.endswith("putSize") and isinstance(value, int))
        if is_scratch or (text := _spell(value)) is None or _USUAL.get(name) == (value if np.isscalar(value) else ()):
            continue
        if value is not False or name in _MEANINGFUL_IF_FALSE:
            words.append(printable(name, MAX_TEXT) + ("" if value is True else f" {text}"))
    if len(words) > MAX_SETTINGS:
        words[MAX_SETTINGS:] = ["..."]
    return ", ".join(words)


def _spell(value: Any, levels: int = 2) -> str | None:
    """None for anything but a scalar, a few sizes, or short lists of those."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:g}" if isinstance(value, float) else str(value)
    if isinstance(value, str):
        return f'"{printable(value, MAX_TEXT)}"'
    if isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.ndim == 1 and value.size <= MAX_ITEMS:
        value = value.tolist()
    if isinstance(value, list) and levels and 0 < len(value) <= MAX_ITEMS:
        items = [text for item in value if (text := _spell(item, levels - 1)) is not None]
        return f"[{', '.join(items)}]" if len(items) == len(value) else None
    return None
