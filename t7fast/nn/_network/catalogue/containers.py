"""Containers."""

from ..fields import listed_or_single_module
from .entry import Entry, Flow

SEQUENTIAL = Entry("nn.Sequential", flow=Flow.CHAIN)
# Subclasses of Sequential that only fill it in their constructors.
PREFILLED_SEQUENTIAL = Entry("nn.SpatialLPPooling", "nn.Maxout", "nn.LayerNormalization")
CONCAT_TABLE = Entry("nn.ConcatTable", flow=Flow.BRANCHES)
CONCAT = Entry("nn.Concat", "nn.DepthConcat", flow=Flow.JOINED_BRANCHES)
PARALLEL_TABLE = Entry("nn.ParallelTable", flow=Flow.ITEMWISE)
MAP_TABLE = Entry("nn.MapTable", flow=Flow.MAPPED, members=listed_or_single_module)
INCEPTION = Entry("nn.Inception", flow=Flow.CHAIN, members=listed_or_single_module)
PARALLEL = Entry("nn.Parallel", flow=Flow.SLICES)
BOTTLE = Entry("nn.Bottle", flow=Flow.CHAIN, members=listed_or_single_module)
GRAPH = Entry("nn.gModule", flow=Flow.GRAPH)
# Its output is a table of its inputs and one new tensor. It computes from a copy of them.
DENSE_CONNECTION = Entry(
    "nn.DenseConnectLayerCustom",
    fields=("net1", "net2"),
    flow=Flow.VIEW,
    members=lambda layer: [layer["net1"], layer["net2"]],
)
