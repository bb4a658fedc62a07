"""The order of evaluation in an nngraph gModule."""

from typing import NamedTuple

from .fields import Layer, get, numbered


class GraphNode(NamedTuple):
    """A node gets the value of its one source, or a list of the values of any other number of them."""

    sources: tuple[int, ...]  # Positions of earlier nodes; GRAPH_INPUT for the graph's own input.
    module: int | None  # A position in `graph_modules`, or None to pass the value on.
    pick: int | None  # After `split`: which item of the value to pass on.


GRAPH_INPUT = -1


def graph_modules(graph: Layer) -> list[Layer]:
    """Old files have no `modules` field, so they are collected from the nodes."""
    modules = (get(node["data"], "module") for node in numbered(get(graph, "forwardnodes", [])))
    return [module for module in modules if module is not None]


def graph_nodes(graph: Layer) -> tuple[list[GraphNode], int]:
    """The nodes in the order that they run, and the position of the one whose value is the output."""
    nodes: list[GraphNode] = []
    positions: dict[int, int] = {}  # The forward and backward graphs have their own nodes, but share their data.
    module_count = 0
    for stored in numbered(graph["forwardnodes"]):
        data = stored["data"]
        if data is graph["innode"]["data"]:
            sources: tuple[int, ...] = (GRAPH_INPUT,)
        else:
            sources = tuple(positions[id(source)] for source in numbered(get(data, "mapindex", [])))
        has_module, pick = get(data, "module") is not None, get(data, "selectindex")
        positions[id(data)] = len(nodes)
        nodes.append(GraphNode(sources, module_count if has_module else None, None if pick is None else pick - 1))
        module_count += has_module
    return nodes, positions[id(graph["outnode"]["data"])]
