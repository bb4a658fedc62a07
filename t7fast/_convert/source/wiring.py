"""Writes a graph's `forward`, with a line for each layer."""

from collections import Counter

from torch import nn

from ...nn._layers.containers import Graph
from ...nn._layers.overwriting import InPlace, copied, copy_input, copy_output
from ...nn._layers.tables import Combine, as_table
from ...nn._network.graph import GRAPH_INPUT
from .helpers import Helpers
from .spelling import Numbering, bracketed, call, function, is_name, literal, snake_case

WIRED_HOOKS = (copy_input, copy_output)
_STEMS = {"conv_transpose": "deconv", "batch_norm": "norm", "instance_norm": "norm", "sequential": "block"}


def wired_layers(network: nn.Module) -> set[int]:
    """The ids of the layers that only one graph calls. Its `forward` shows the copies that their hooks would make."""
    uses = Counter(id(child) for module in network.modules() for child in module._modules.values())
    return {id(layer) for graph in network.modules() if type(graph) is Graph for layer in graph if uses[id(layer)] == 1}


def is_wire(module: nn.Module) -> bool:
    """nngraph needs a layer for each input, where Python needs only a name."""
    return type(module) is nn.Identity and not module._forward_pre_hooks and not module._forward_hooks


def stem_for(module: object) -> str:
    """A word for a module, or for what it gives."""
    if isinstance(module, InPlace):
        return stem_for(module.layer)
    if isinstance(module, Combine) and is_name(module.function):
        return module.function
    stem = snake_case(type(module).__name__).replace("_re_lu", "_relu").removesuffix("_table")
    return _STEMS.get(stem, stem)


def forward_of(graph: Graph, wired: set[int], helpers: Helpers) -> str:
    lines: list[str] = []
    numbering, layers = Numbering(), list(zip(graph._modules, graph, strict=True))
    readers = Counter([graph.output_step, *(source for node in graph.steps for source in node.sources)])
    items: dict[str, list[str]] = {}  # By a list's name: the names that it was unpacked to.

    def named(stem: str, expression: str) -> str:
        name = numbering.next(stem)
        lines.append(f"{name} = {expression}")
        return name

    def copy_of(expression: str) -> str:
        return call(helpers.name_of(copied), [expression])

    parameter = "x" if graph.input_count == 1 else "inputs"
    if graph.guards[GRAPH_INPUT].copy_first:
        lines.append(f"{parameter} = {copy_of(parameter)}")
    if 1 < graph.input_count <= len(graph.steps):
        items[parameter] = [numbering.next("x") for _ in range(graph.input_count)]
        targets = ", ".join(items[parameter]) if graph.input_count < 12 else bracketed("(", items[parameter], ")")
        lines.append(f"{targets} = {helpers.name_of(as_table)}({parameter})")
    values = {GRAPH_INPUT: parameter}
    for position, node in enumerate(graph.steps):
        given = [values[source] for source in node.sources]
        value = given[0] if len(given) == 1 else bracketed("[", given, "]")
        if node.pick is not None:
            is_unpacked = node.pick in range(len(items.get(value, ())))
            value = items[value][node.pick] if is_unpacked else f"{value}[{literal(node.pick)}]"
        elif node.module is not None and not is_wire(layers[node.module][1]):
            name, layer = layers[node.module]
            hooks = [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()] if id(layer) in wired else []
            value = call(f"self[{literal(name)}]", [copy_of(value) if copy_input in hooks else value])
            value = named(stem_for(layer), copy_of(value) if copy_output in hooks else value)
        # Lists of lists, spelled in place, could grow without bound.
        if not is_name(value) and position != graph.output_step and (readers[position] > 1 or value.count("[") > 1):
            value = named("part" if node.pick is not None else "group", value)
        values[position] = value
    result = values[graph.output_step]
    if lines and lines[-1].startswith(f"{result} = "):
        result = lines.pop().removeprefix(f"{result} = ")
    return function("forward", ["self", parameter], "", [*lines, f"return {result}"])
