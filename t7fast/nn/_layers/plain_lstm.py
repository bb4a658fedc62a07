"""Recognises the network that FastLSTM builds for one step. People changed it after, so its class proves nothing."""

from torch import nn

from .._network.graph import GraphNode
from .containers import Graph
from .tables import Combine, NarrowTable, SelectTable

_OF_CONTAINERS = (
    "Sequential(ConcatTable(Sequential([0:2] ParallelTable(Linear Linear) add Reshape SplitTable "
    "ParallelTable(Sigmoid Tanh Sigmoid Sigmoid)) [2]) FlattenTable "
    "ConcatTable(Sequential(ConcatTable(Sequential([0:2] mul) Sequential(ConcatTable([2] [4]) mul)) add) [3]) "
    "FlattenTable ConcatTable(Sequential(ConcatTable(Sequential([0] Tanh) [1]) mul) [0]))"
)
_OF_NNGRAPH = (
    "<-1> <0> <1>0 Identity<2> Linear<3> <1>1 Identity<5> Linear<6> add<4,7> Reshape<8> SplitTable<9> <10> <11>3 "
    "Sigmoid<12> <11>2 Sigmoid<14> <1>2 Identity<16> mul<15,17> <11>0 Sigmoid<19> <11>1 Tanh<21> mul<20,22> "
    "add<18,23> Tanh<24> mul<13,25> <26,24> 27"
)


def plain_lstm_layers(network: nn.Module) -> tuple[nn.Linear, nn.Linear] | None:
    """The layers for the input and for the last output, if it is that network. Their gates are i, g, f and o."""
    layers = [part for part in network.modules() if isinstance(part, nn.Linear)]
    if len(layers) != 2 or _outline(network) not in (_OF_CONTAINERS, _OF_NNGRAPH):
        return None
    return layers[0], layers[1]


def _outline(module: nn.Module) -> str:
    match module:
        case SelectTable():
            return f"[{module.key}]"
        case NarrowTable():
            return f"[{module.start}:{module.start + module.length}]"
        case Combine():
            return module.function
        case Graph():
            return " ".join([*(_node_outline(module, node) for node in module.steps), str(module.output_step)])
        case nn.Sequential() | nn.ModuleList():
            return f"{type(module).__name__}({' '.join(map(_outline, module))})"
    return type(module).__name__


def _node_outline(graph: Graph, node: GraphNode) -> str:
    inside = "" if node.module is None else _outline(graph[node.module])
    return f"{inside}<{','.join(map(str, node.sources))}>{'' if node.pick is None else node.pick}"
