"""Reshaping, slicing and reducing."""

from ..fields import Layer
from .entry import Entry, Flow


def axis_letters(layer: Layer) -> tuple[str, ...]:
    """A Convert's layouts of the input and the output, such as "bchw" and "bf"."""
    layouts = layer["inputShape"], layer["outputShape"]
    return tuple(each.decode() if isinstance(each, bytes) else each for each in layouts)


def _convert_flow(layer: Layer) -> Flow:
    given, wanted = axis_letters(layer)
    only_reshapes = given.startswith("b") and wanted in ("bf", "bt")
    return Flow.VIEW if given == wanted or only_reshapes else Flow.NEW


VIEW = Entry("nn.View", flow=Flow.VIEW)
RESHAPE = Entry("nn.Reshape", flow=Flow.VIEW)
CONTIGUOUS = Entry("nn.Contiguous", flow=Flow.VIEW)
TRANSPOSE = Entry("nn.Transpose")
NARROW = Entry("nn.Narrow")
SELECT = Entry("nn.Select")
REPLICATE = Entry("nn.Replicate", flow=Flow.STRIDED_VIEW)
SQUEEZE = Entry("nn.Squeeze", flow=Flow.VIEW)
UNSQUEEZE = Entry("nn.Unsqueeze", flow=Flow.VIEW)
REDUCE = Entry("nn.Sum", "nn.Mean", "nn.Max", "nn.Min")
COLLAPSE = Entry("nn.Collapse", fields=("nInputDim",), flow=Flow.VIEW)
CONVERT = Entry("nn.Convert", fields=("inputShape", "outputShape"), flow=_convert_flow, child_fields=())
