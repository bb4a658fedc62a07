"""Layers that take or give tables."""

from .entry import Entry, Flow, in_place_if_set

ADD_TABLE = Entry("nn.CAddTable", flow=in_place_if_set, accumulates=True)
COMBINE = Entry("nn.CSubTable", "nn.CMulTable", "nn.CDivTable", "nn.CMaxTable", "nn.CMinTable")
JOIN_TABLE = Entry("nn.JoinTable")
SPLIT_TABLE = Entry("nn.SplitTable", flow=Flow.STRIDED_VIEW)
SELECT_TABLE = Entry("nn.SelectTable", flow=Flow.ITEM)
NARROW_TABLE = Entry("nn.NarrowTable", flow=Flow.VIEW)
FLATTEN_TABLE = Entry("nn.FlattenTable", flow=Flow.VIEW)
DOT_PRODUCT = Entry("nn.DotProduct")
COSINE_DISTANCE = Entry("nn.CosineDistance")
PAIRWISE_DISTANCE = Entry("nn.PairwiseDistance")
MATRIX_PRODUCT = Entry("nn.MM", "nn.MV")
ADD_TO_EACH = Entry("nn.CAddTensorTable")
MIXTURE_TABLE = Entry("nn.MixtureTable")
INDEX = Entry("nn.Index", fields=("dimension",))
MASKED_SELECT = Entry("nn.MaskedSelect")
