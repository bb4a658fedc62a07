"""What a whole network shows of how its authors ran it, where no layer's own fields tell."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..._objects.instances import typename
from .catalogue import facts_of
from .catalogue.facts import Flow
from .fields import MALFORMED, USER_CONVERTERS, Array, Layer, array, flag, get
from .graph import GRAPH_INPUT, graph_nodes
from .structure import Structure

# Only so much of a buffer is read, and of so many layers: strides and sharing let a few bytes describe any amount.
MAX_VALUES = 2**20
MAX_WITNESSES = 64

_KEEPING_VALUES = (Flow.SAME, Flow.SAME_VALUES, Flow.VIEW, Flow.STRIDED_VIEW, Flow.REPEATED_VIEW, Flow.ITEM)
_PLAIN_CONVOLUTIONS = ("cudnn.SpatialConvolution", "nn.SpatialConvolution", "nn.SpatialConvolutionMM")


class Evidence:
    """Each question is worked out when it is first asked, and has one answer for the whole network."""

    def __init__(self, structure: Structure, model: Layer) -> None:
        self._structure, self._model = structure, model

    @cached_property
    def _layers(self) -> list[Layer]:
        """Depth first, which is the order that they run in."""
        return list({id(use.layer): use.layer for use in self._structure.uses(self._model)}.values())

    @cached_property
    def _feeders(self) -> dict[int, Layer]:
        """By a layer's id, the layer whose output goes to it and nowhere else."""
        feeders = {}
        for container in self._layers:
            with suppress(*MALFORMED):  # The converters meet the same fault, and report it with its path.
                feeders.update({id(layer): feeder for feeder, layer in self._links(container)})
        return feeders

    def _links(self, container: Layer) -> Iterator[tuple[Layer, Layer]]:
        flow, children = facts_of(container).flow, list(self._structure.children(container).values())
        if flow is Flow.CHAIN:
            yield from pairwise(children)
        elif flow is Flow.GRAPH:
            nodes = graph_nodes(container)[0]
            readers = Counter(source for node in nodes for source in node.sources)
            for node in nodes:
                source = node.sources[0] if len(node.sources) == 1 else GRAPH_INPUT
                feeder = nodes[source].module if source != GRAPH_INPUT and readers[source] == 1 else None
                if feeder is not None and node.module is not None:
                    yield children[feeder], children[node.module]

    def is_generator_in_training(self) -> bool:
        """Whether it has transposed convolutions, a final Tanh, and a layer that was saved in training mode."""
        computing = [
            layer for layer in self._layers if facts_of(layer).flow not in _KEEPING_VALUES and "modules" not in layer
        ]
        return (
            any("FullConvolution" in typename(layer) for layer in computing)
            and typename(computing[-1]).endswith(".Tanh")
            and any(
                typename(layer).endswith(("BatchNormalization", "Dropout")) and flag(layer, "train")
                for layer in computing
            )
        )

    @cached_property
    def instance_norms(self) -> set[str]:
        """What there are signs that InstanceNormalization did: "normalize", "scale", neither or both.

        The layer works by training a batch norm on a batch of one, which nn stopped doing in August 2017. Under that
        nn it only scales and shifts, and the weights were learned that way.
        """
        signs = set()
        for layer in [each for each in self._layers if typename(each) == "nn.InstanceNormalization"][:MAX_WITNESSES]:
            for sign in (_sign_in_statistics, _sign_in_gradients, _sign_in_output):
                with suppress(*MALFORMED), np.errstate(all="ignore"):
                    signs.add(sign(layer, self._feeders.get(id(layer))))
        return {sign for sign in signs if sign}

    def ignored_eps(self, root: Layer) -> bool:
        """Whether a Sqrt's last output is the root of its last input alone."""
        if (feeder := self._feeders.get(id(root))) is None:
            return False
        given, squares = _saved(feeder, "output", 256), _saved(root, "output", 256) ** 2
        return given.shape == squares.shape and _size(squares - given) < 0.1 * root["eps"] and bool(given.any())

    @cached_property
    def binary_weights(self) -> dict[int, bool | None]:
        """By their ids, the layers whose weights XNOR-Net binarizes before it runs them. None: it may have.

        Its scripts take every convolution but the first and the last, and save the weights as real numbers. Either a
        BinActiveZ comes before each of them, or else their weights show that the same scripts centred them.
        """
        kinds = (*_PLAIN_CONVOLUTIONS, *{"nn.BinActiveZ"} - USER_CONVERTERS.keys())
        layers = [layer for layer in self._layers if typename(layer) in kinds or typename(layer) == "nn.Linear"]
        inner = [layer for layer in layers if typename(layer) in _PLAIN_CONVOLUTIONS][1:-1]
        signed = [layer for last, layer in pairwise(layers) if typename(last) == "nn.BinActiveZ"]
        signed = [layer for layer in signed if typename(layer) in _PLAIN_CONVOLUTIONS]
        with suppress(*MALFORMED), np.errstate(all="ignore"):
            is_centred = bool(inner) and all(map(_is_centred, inner[:MAX_WITNESSES]))
            if is_centred or list(map(id, signed)) == list(map(id, inner)):
                return dict.fromkeys(map(id, inner), True)
            return {id(layer): None for layer in signed if not _is_binary(self._structure.weights(layer)["weight"])}
        return {}


def _saved(layer: Layer, name: str, count: int = MAX_VALUES) -> Array:
    """The first values of a buffer, as doubles."""
    values = array(layer, name)
    return np.zeros(0) if values is None else values.flat[: min(count, MAX_VALUES)].astype(np.float64)


def _size(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2))) if values.size else 0


def _sign_in_statistics(layer: Layer, feeder: Layer | None) -> str | None:
    """A forward pass makes the inner batch norm, and moves its statistics if it normalizes, unless momentum is 0."""
    inner = layer["bn"]
    if not flag(inner, "train", default=True):
        return None
    variances = _saved(inner, "running_var")
    if typename(inner).startswith("cudnn.") or _saved(inner, "running_mean").any() or (variances != 1).any():
        return "normalize"
    return "scale" if variances.size and 0 not in (get(layer, "momentum"), get(inner, "momentum")) else None


def _sign_in_gradients(layer: Layer, feeder: Layer | None) -> str | None:
    """Normalizing cancels the bias of the convolution before it, whose gradient is then only rounding error."""
    if feeder is None or "Convolution" not in typename(feeder):
        return None
    of_bias, of_weight = _gradient(feeder, "gradBias"), _gradient(feeder, "gradWeight")
    if not of_bias.size or not of_weight.size:
        return None
    ratio = _size(of_bias) / _size(of_weight)
    if not (of_shift := _gradient(layer, "gradBias")).size:
        return "normalize" if ratio < 1e-4 else "scale" if ratio > 0.03 else None
    passed_on = of_shift * _saved(layer, "weight")  # Roughly, since the weight has taken a step since.
    if _size(of_bias - passed_on) < 0.5 * _size(passed_on):
        return "scale"
    return "normalize" if ratio < 1e-3 and _size(of_bias) < 1e-2 * _size(passed_on) else None


def _gradient(layer: Layer, name: str) -> Array:
    """Empty if it is all zeros, or if it has the wild values of memory that no backward pass has written."""
    values = _saved(layer, name)
    sizes = np.abs(values[values != 0])
    return values if sizes.size and sizes.min() > 1e-30 and sizes.max() < 1e15 else values[:0]


def _sign_in_output(layer: Layer, feeder: Layer | None) -> str | None:
    """Compares the first plane of the last output with what each kind makes of the last input."""
    output, given = array(layer, "output"), None if feeder is None else array(feeder, "output")
    if output is None or output.ndim != 4 or output[0, 0].size > MAX_VALUES:
        return None
    weight, bias = (_saved(layer, "weight")[0], _saved(layer, "bias")[0]) if "weight" in layer else (1, 0)
    plane = (output[0, 0].astype(np.float64) - bias) / weight
    if given is None or given.shape != output.shape or np.may_share_memory(given, output):
        # It may be another layer's, in a shared buffer, so only a normalized plane shows anything.
        return "normalize" if abs(plane.mean()) < 1e-3 and abs(plane.var() - 1) < 1e-2 else None
    given, kept = given[0, 0].astype(np.float64), output[0, 0] > 0  # A ReLU may have overwritten the others.
    kinds = {"scale": given, "normalize": (given - given.mean()) / np.sqrt(given.var() + get(layer, "eps", 1e-5))}
    fitting = [kind for kind, made in kinds.items() if _size((made - plane)[kept]) < 1e-2 * _size(plane[kept])]
    return fitting[0] if len(fitting) == 1 and kept.sum() >= 4 else None


def _is_centred(layer: Layer) -> bool:
    """Whether the means over the input planes are all but zero. They moved by one step after they were centred."""
    planes, area = get(layer, "nInputPlane", 0), get(layer, "kH", 0) * get(layer, "kW", 0)
    if planes < 4:
        return False
    values = _saved(layer, "weight", 16 * planes * area)
    filters = values[: len(values) - len(values) % (planes * area)].reshape(-1, planes, area)
    by_chance = _size(filters) / math.sqrt(planes)
    return filters[:, 0].size >= 16 and _size(filters.mean(1)) < 0.15 * by_chance


def _is_binary(weight: Array) -> bool:
    sizes = np.abs(weight.reshape(len(weight), -1))
    return np.allclose(sizes, sizes[:, :1], rtol=1e-5, atol=0)
