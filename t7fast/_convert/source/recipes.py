"""Finds out how to make a module again: the call of its class, and what must be done to it afterwards."""

import inspect
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...nn._layers.common import META, Configured
from ...nn._layers.containers import Graph
from .helpers import is_ours
from .spelling import Unwritable

_OF_ANY_MODULE = frozenset(vars(Configured()))
_PER_AXIS = ("kernel_size", "stride", "padding", "dilation", "output_padding", "output_size")
_OTHER_HOOKS = sorted(
    name for name in _OF_ANY_MODULE if "hooks" in name and name not in ("_forward_hooks", "_forward_pre_hooks")
)
_MISSING: Any = object()


class Blank(NamedTuple):
    """A tensor that gets its values from the weights file."""

    like: Tensor


@dataclass
class Call:
    function: Any  # A class, or the name of a method.
    arguments: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass
class Recipe:
    making: Call
    attributes: dict[str, Any] = field(default_factory=dict)  # To assign afterwards.
    methods: list[Call] = field(default_factory=list)  # To call after that.


def is_standard(kind: type) -> bool:
    return getattr(nn, kind.__name__, None) is kind


def recipe_for(value: Any, kind: type[Any], hooks_left_out: Container[Any], names_dtypes: bool) -> Recipe:
    """For a module or another of t7fast's objects, as one of this class. It makes one, and sees what that lacks."""
    if not is_ours(kind) and not is_standard(kind):
        raise Unwritable(f"it is a {kind.__name__}, and not a standard layer of torch.nn")
    if not isinstance(value, nn.Module):
        return Recipe(_making(value, kind, names_dtypes))
    if kind is Graph:
        return Recipe(Call(kind, [dict(value._modules)]), {}, list(_hooks(value, hooks_left_out)))
    making = _making(value, kind, names_dtypes)
    with torch.device(META):
        fresh = kind(*map(_real, making.arguments), **{name: _real(each) for name, each in making.keywords.items()})
    attributes = {
        name: each
        for name, each in _attributes(value).items()
        if not (is_standard(kind) and name.startswith("_") and hasattr(fresh, name))
        and not _is_same(each, getattr(fresh, name, _MISSING))
    }
    return Recipe(making, attributes, [*_registrations(value, fresh), *_hooks(value, hooks_left_out)])


def _real(argument: Any) -> Any:
    return argument.like if isinstance(argument, Blank) else argument


def _attributes(module: nn.Module) -> dict[str, Any]:
    return {name: each for name, each in vars(module).items() if name not in _OF_ANY_MODULE}


def _making(value: Any, kind: type[Any], names_dtypes: bool) -> Call:
    """Each argument is the attribute of its name, unless that has its default."""
    making, parameters = Call(kind), _parameters(kind)
    if isinstance(value, nn.Sequential) and not all(name == str(at) for at, name in enumerate(value._modules)):
        return making  # Its modules are added by name.
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            making.arguments += value if isinstance(value, nn.Sequential) else []
        elif parameter.kind is parameter.VAR_KEYWORD:
            settings = _settings(value) if is_ours(kind) else ()
            making.keywords |= {key: each for key, each in settings if key not in parameters}
        elif name == "modules" and isinstance(value, nn.ModuleList | nn.ModuleDict):
            making.arguments.append(list(value) if isinstance(value, nn.ModuleList) else dict(value.items()))
        elif (argument := _argument(value, parameter, names_dtypes)) is _MISSING:
            if parameter.default is parameter.empty:
                raise Unwritable(f"a {kind.__name__} does not keep its argument {name}")
        elif parameter.default is not parameter.empty and _is_same(argument, parameter.default):
            pass
        elif _reads_well_unnamed(parameter) and not making.keywords:
            making.arguments.append(argument)
        else:
            making.keywords[name] = argument
    return making


def _parameters(kind: type[Any]) -> dict[str, inspect.Parameter]:
    if is_standard(kind) and issubclass(kind, nn.RNNBase):  # Their own signatures say only *args and **kwargs.
        return {name: each for name, each in _parameters_of(nn.RNNBase).items() if name != "mode"} | (
            {"nonlinearity": _parameters_of(nn.RNNCell)["nonlinearity"]} if kind is nn.RNN else {}
        )
    return {} if kind.__init__ in (object.__init__, nn.Module.__init__, nn.Identity.__init__) else _parameters_of(kind)


def _parameters_of(kind: type[Any]) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(kind.__init__).parameters.items())[1:])


def _reads_well_unnamed(parameter: inspect.Parameter) -> bool:
    is_required = parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY
    return is_required and parameter.name != "kernel_size"


def _argument(value: Any, parameter: inspect.Parameter, names_dtypes: bool) -> Any:
    name, argument = parameter.name, getattr(value, parameter.name, _MISSING)
    if name == "dtype" and isinstance(value, nn.Module):
        dtype = next((each.dtype for each in own_tensors(value).values()), torch.float32)
        is_needed = is_ours(type(value)) and not dtype.is_floating_point
        return dtype if is_needed or (names_dtypes and dtype.is_floating_point) else _MISSING
    if name == "bias" and parameter.default is True and not isinstance(argument, bool):
        return _MISSING if hasattr(value, "affine") else argument is not None  # Only a recent torch's norms have it.
    if isinstance(argument, Tensor):
        return Blank(argument) if any(argument is each for each in _stored(value).values()) else argument
    spreads = is_standard(type(value)) or isinstance(value, nn.modules.conv._ConvNd)
    if spreads and name in _PER_AXIS and isinstance(argument, tuple) and len(set(argument)) == 1:
        return argument[0]
    return argument


def _settings(value: nn.Module) -> Iterator[tuple[str, Any]]:
    """For a class that needs no arguments, and keeps any keyword as an attribute."""
    plain = type(value)()
    for name, each in _attributes(value).items():
        if not _is_same(each, getattr(plain, name, _MISSING)):
            yield name, each
    if not isinstance(value, nn.ModuleList):
        yield from ((name, each if each is None else Blank(each)) for name, each in value._parameters.items())
        yield from value._modules.items()


def _is_same(ours: Any, theirs: Any) -> bool:
    """One number stands for the same on each axis."""
    if isinstance(ours, Tensor) or isinstance(theirs, Tensor):
        return ours is theirs
    if isinstance(ours, tuple) and type(theirs) is int:
        return set(ours) == {theirs}
    return ours is theirs or bool(ours == theirs)


def own_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: each for name, each in (module._parameters | module._buffers).items() if each is not None}


def _stored(module: nn.Module) -> dict[str, Tensor]:
    return {name: each for name, each in own_tensors(module).items() if name not in module._non_persistent_buffers_set}


def _registrations(module: nn.Module, fresh: nn.Module) -> Iterator[Call]:
    for name, child in module._modules.items():
        if fresh._modules.get(name) is not child:
            yield Call("add_module", [name, child])
    for name, parameter in module._parameters.items():
        if _shape(parameter) != _shape(getattr(fresh, name, _MISSING)):
            yield Call("register_parameter", [name, parameter if parameter is None else Blank(parameter)])
    for name, buffer in module._buffers.items():
        is_made = _shape(buffer) == _shape(fresh._buffers.get(name, _MISSING))
        if name not in module._non_persistent_buffers_set:
            if not is_made:
                yield Call("register_buffer", [name, buffer if buffer is None else Blank(buffer)])
        elif not is_made or (buffer is not None and buffer.numel()):
            yield Call("register_buffer", [name, buffer], {"persistent": False})


def _shape(tensor: Any) -> Any:
    return tensor.shape if isinstance(tensor, Tensor) else tensor


def _hooks(module: nn.Module, left_out: Container[Any]) -> Iterator[Call]:
    if any(getattr(module, name) for name in _OTHER_HOOKS) or any(
        each._backward_hooks for each in own_tensors(module).values()
    ):
        raise Unwritable("it has a hook")
    yield from (
        Call("register_forward_pre_hook", [each]) for each in module._forward_pre_hooks.values() if each not in left_out
    )
    yield from (
        Call("register_forward_hook", [each]) for each in module._forward_hooks.values() if each not in left_out
    )
