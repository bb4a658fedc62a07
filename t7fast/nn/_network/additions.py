"""What a file added to a layer of a known class: settings that the class never had, and Lua functions.

A file does not say whose version of a class wrote it. Forks keep the name and add a setting, and scripts replace the
methods of single layers. Both look like the notes that people keep on layers, so a field is judged by its name and
its value.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._base.text import printable, spell_key
from ..._objects.instances import fields, typename
from ..._objects.values import LuaFunction
from .bytecode import is_empty
from .catalogue import key_of
from .catalogue.settings import settings_of
from .fields import Layer, array, is_array
from .weights import gradient_name

FORWARD_METHODS = ("updateOutput", "forward", "_updateOutput")
TRAINING_METHODS = (
    *("accGradParameters", "parameters", "updateParameters", "backward", "updateGradInput", "training", "evaluate"),
    *("_accGradParameters", "_updateGradInput"),
)

# Tensors that the known classes learn, or carry from step to step, beside their gradients.
_LEARNED = re.compile(r"(_|grad|input|output|finput|cell|hidden|gates).*|weight[OXR]?|bias|v|g|diagCov|templates")

# The patterns are for names in snake case.
_BOOKKEEPING = re.compile(
    r"^(_|dpnn_|w2nn_|prev_|last_)|_(time|step|count|desc|accumulated)$|^(input|output|weight|bias)_offset$"
    r"|(^|_)(name|id|idx|uid|tag|label|comment|note|description|version|verbose|debug|print|epochs?|iters?|iteration"
    r"|loss|accuracy|flops|seed|gpu|device|threads?|cached?|buffer|hash|alg|init|initialized|recompute"
    r"|uuid|date|timestamp|timer|visited|workspace|params|stdv|fan_?(in|out)"
    r"|lrs?|lrmult|learning_?rates?|(weight_?)?decays?|wds?|optim|optimizer|mom)(_|$)"
    r"|^(train|inplace|shared|n_shared_clone|step|time|index|position|layer(_index|_num|_number)?|n_dim|n_elem|momentum|max_(in|out)_norm"
    r"|cutoff_norm|module_local|mini_batch|seq_length|i(time|height|width)|n_(features?|output)|n_(input|output)_plane"
    r"|(i|o|input|output|hidden|batch)_?(frame_)?size|(input|hidden)_dim)$"
)
# Methods that take no part in a forward pass or in a step of gradient descent.
_HOUSEKEEPING = re.compile(
    r"^(reset\w*|clear\w*|type|float|double|cuda|clone|share|read|write|save|load|__tostring(__)?|get_parameters"
    r"|zero_grad_parameters|\w*acc_update_grad_parameters)$"
)
_ABOUT_TRAINING = re.compile(r"(^|_)(grad|gradient|frozen|freeze|trainable|learnable|fixed)(_|$)")
# Text, lists and false are mostly notes and switches that are off. They are settings only under such a name.
_ABOUT_COMPUTING = re.compile(
    r"(^|_)(\w?mode|method|action|op|activation|nonlinearity|pad\w*|stride|dilation|dims?|dimensions?|axis|axes|layout|format"
    r"|reduction|distribution|interp\w*|variant|rounding|border|boundary"
    r"|order|norm\w*|affine|cent(er|re)\w*|scal\w+|mean|std|bias|use|enabled?|active|align\w*|divide|squeeze)(_|$)"
)
# Values with which a setting does nothing, by the start of its name.
_NEUTRAL = {"pad": 0, "adj": 0, "dilation": 1, "groups": 1, "ceil_mode": False, "bias": False}


class Additions(NamedTuple):
    obstacle: str  # Why its forward pass cannot be converted, or empty.
    methods: dict[str, bool]  # Those of TRAINING_METHODS that were replaced, and whether by an empty function.
    training_fields: list[str]  # Unknown settings that seem to matter only to training.


def additions_of(layer: Layer) -> Additions:
    key = key_of(layer)
    settings = None if key is None else settings_of(key)
    functions = dict(_functions(layer))
    methods = {name: is_empty(functions[name]) for name in TRAINING_METHODS if name in functions}
    unknown = [] if settings is None else sorted(_unknown_fields(layer, settings))
    for_training = [name for name in unknown[:10] if _matters_only_to_training(layer, name)]  # Each may read a weight.
    obstacle = ""
    if any(name in functions for name in FORWARD_METHODS):
        obstacle = "its forward pass is a Lua function: " + ", ".join(filter(functions.get, FORWARD_METHODS))
    elif others := sorted(set(unknown) - set(for_training)):
        obstacle = "it has a setting that t7fast does not know: " + printable(", ".join(others), 200)
    return Additions(obstacle, methods, for_training)


def _functions(layer: Layer) -> Iterator[tuple[str, LuaFunction]]:
    """Without those that Copy's own constructor sets, and the error that optnet leaves in place of a backward pass."""
    for key, value in fields(layer).items():
        if isinstance(value, LuaFunction):
            name = spell_key(key)
            is_copy = typename(layer) == "nn.Copy" and b"Copy.lua" in value.bytecode[:1000]
            if not is_copy and not (name == "updateGradInput" and b"Backward pass disabled" in value.bytecode[:1000]):
                yield name, value


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name[:100]).lower()


def _unknown_fields(layer: Layer, settings: frozenset[str]) -> Iterator[str]:
    for key, value in fields(layer).items():
        if not isinstance(key, str | bytes) or (name := spell_key(key)) in settings:
            continue
        if is_array(value) and not isinstance(value, np.generic):
            if _is_unknown_weight(layer, name):
                yield name
        elif _is_setting(name, value):
            yield name


def _is_setting(name: str, value: Any) -> bool:
    words = _snake_case(name)
    if _BOOKKEEPING.search(words):
        return False
    if isinstance(value, LuaFunction):
        return name not in FORWARD_METHODS + TRAINING_METHODS and not _HOUSEKEEPING.search(words)
    if isinstance(value, str | bytes):
        return bool(_ABOUT_COMPUTING.search(words)) and value[:6] not in ("CUDNN_", b"CUDNN_")
    if isinstance(value, list):
        numbers = [each for each in value[:5] if isinstance(each, int | float) and not _is_neutral(words, each)]
        return bool(numbers and _ABOUT_COMPUTING.search(words))
    if not isinstance(value, int | float | np.generic) or _is_neutral(words, value):
        return False
    if words in ("trainable", "learnable"):
        return not value
    return (value is not False and value is not np.False_) or bool(_ABOUT_COMPUTING.search(words))


def _is_neutral(words: str, value: Any) -> bool:
    return any(words.startswith(start) and value == neutral for start, neutral in _NEUTRAL.items())


def _is_unknown_weight(layer: Layer, name: str) -> bool:
    """Any other tensor is taken for a buffer. A learned one has its gradient, and a pruning mask the weight's shape."""
    if _LEARNED.fullmatch(name) or (values := array(layer, name)) is None or (weight := array(layer, "weight")) is None:
        return False
    return gradient_name(name) in layer or ("mask" in name.lower() and values.shape == weight.shape)


def _matters_only_to_training(layer: Layer, name: str) -> bool:
    mask, weight = array(layer, name), array(layer, "weight")
    if mask is not None and weight is not None and mask.shape == weight.shape and gradient_name(name) not in layer:
        return np.array_equal(weight * mask, weight)
    return bool(_ABOUT_TRAINING.search(_snake_case(name)))
