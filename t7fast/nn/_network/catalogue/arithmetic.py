"""Elementwise arithmetic, with constants and with learned values."""

import numpy as np

from ..fields import Layer, Weights
from .entry import Entry, Flow, in_place_if_set


def _copy_flow(layer: Layer) -> Flow:
    """Between equal types, a Copy replaces its own forward pass with one that returns the input."""
    return Flow.SAME if "updateOutput" in layer else Flow.NEW


def _value(layer: Layer, weights: Weights) -> Weights:
    return {"value": np.asarray(layer["value"])}


IDENTITY = Entry("nn.Identity", "nn.CopyGrad", "nn.PrintSize", flow=Flow.SAME)
GRADIENT_PENALTY = Entry("nn.TotalVariation", "nn.L1Penalty", flow=Flow.VIEW)
TV_LOSS = Entry("nn.TVLoss", fields=("strength",), flow=Flow.SAME)
POINTWISE = Entry("nn.Abs", "nn.Exp", "nn.Log", "nn.Square")
SQRT = Entry("nn.Sqrt")
POWER = Entry("nn.Power")
ADD_CONSTANT = Entry("nn.AddConstant", flow=in_place_if_set)
SIGNED_ADD = Entry("nn.SAdd", fields=("addend",))
MUL_CONSTANT = Entry("nn.MulConstant", flow=in_place_if_set)
SCALE = Entry("nn.CMul", "nn.Mul")
SHIFT = Entry("nn.CAdd")
ADD = Entry("nn.Add")
GRADIENT_REVERSAL = Entry("nn.GradientReversal", flow=Flow.SAME_VALUES)
COPY = Entry("nn.Copy", flow=_copy_flow, allows_lua_forward=True)
ZERO_GRADIENT = Entry("nn.ZeroGrad", flow=Flow.SAME_VALUES)
CONSTANT = Entry("nn.Constant", fields=("value",), adapt_weights=_value)
