"""One conversion of a network: runs the converters, binds the weights, and gathers every problem."""

from __future__ import annotations

import re
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import torch

from ..._base.errors import T7Error, option
from ..._base.text import join_path, printable
from ..._objects.instances import TorchObject, typename
from ..._objects.values import LuaFunction, describe
from .._network.catalogue import key_of, why_uncatalogued
from .._network.catalogue.classes import CLASSES
from .._network.evidence import Evidence
from .._network.fields import MALFORMED, USER_CONVERTERS, Layer, Unsupported, converting, get, malformation
from .._network.limits import TooLarge
from .._network.overwriting import Overwriting
from .._network.structure import Structure
from .binding import Binder, widen
from .overwriting import with_duty
from .registry import BUILT_IN_CONVERTERS

# Set while a user's converter runs. That converts its parts with the public `to_torch`, which takes no context.
_calling_user: ContextVar[Conversion] = ContextVar("t7fast.nn conversion")

_HOW_TO_REGISTER = """Supply a converter for each class, like this:

    @t7fast.nn.register({name!r})
    def convert(layer):
        return MyModule(...)  # From the fields of `layer`; t7fast.nn.to_torch converts any layers inside it.

t7fast.nn.state_dict reads the weights without any converter. If a class is no layer and only holds a network, pass
that network itself, as in to_torch(trainer.model)."""


def convert_model(
    model: Layer, path: str, mode: str | None = "eval", instance_norm: str | None = None
) -> torch.nn.Module:
    outer = _calling_user.get(None)
    if outer is not None:  # A user's converter is converting a part, which must keep its ties to the rest.
        if mode not in (None, outer.mode or "eval") or instance_norm not in (None, outer.instance_norm):
            raise ValueError("mode and instance_norm hold for a whole network, so give them to the outermost to_torch")
        return outer.convert_part(model)
    return Conversion(mode=mode, instance_norm=instance_norm).run(model, path).train(mode == "train")


class NoConverter(Unsupported):
    """The user can supply one."""


class _UserFault(Exception):
    """Carries an error in a user's converter past the handlers for malformed layers."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Conversion:
    """It is the Context of the built-in converters."""

    def __init__(self, copy_weights: bool = True, mode: str | None = "eval", instance_norm: str | None = None) -> None:
        self.mode, self.instance_norm = mode, instance_norm
        self.converted: dict[int, tuple[Layer, torch.nn.Module]] = {}
        self.paths: dict[torch.nn.Module, str] = {}  # The key path of each module's layer.
        self._structure = Structure()
        self.overwriting = Overwriting(self._structure)
        self._binder = Binder(copy_weights)
        self._open: list[tuple[Layer, str]] = []  # The layers being converted, outermost first, with their paths.
        self._child_names: dict[int, dict[int, str]] = {}  # By the ids of a layer and of its child.
        self._problems: dict[int, tuple[str, str, str]] = {}  # By the layer's id: its path, its name and the reason.
        self._unconverted: list[str] = []

    @converting()
    def run(self, model: Layer, path: str = "") -> torch.nn.Module:
        self._structure.measure(model)
        self.evidence = Evidence(self._structure, model)
        try:
            with suppress(*MALFORMED):  # The converters meet the same fault, and report it with its path.
                self.overwriting.trace(model)
            module = self.convert(model, path)
        except _UserFault as fault:
            if not self._problems:  # Otherwise a placeholder probably caused it.
                raise fault.error from fault.error.__cause__
        if self._problems:
            raise self._error()
        if self.mode is None and self.evidence.is_generator_in_training():
            raise _open_mode_error(path)
        if self._binder.copies_weights:
            widen(module)
        return module

    def convert_part(self, layer: Layer) -> torch.nn.Module:
        parent, path = self._open[-1]
        if id(parent) not in self._child_names:
            children = self._structure.children(parent)
            self._child_names[id(parent)] = {id(child): name for name, child in reversed(children.items())}
        if not self._structure.is_measured(layer):
            self._structure.measure(layer)
        name = self._child_names[id(parent)].get(id(layer))
        return self.convert(layer, join_path(path, "...") if name is None else child_path(path, name))

    def convert_children(self, layer: Layer) -> dict[str, torch.nn.Module]:
        path = self._open[-1][1]
        children = self._structure.children(layer)
        return {name: self.convert(child, child_path(path, name)) for name, child in children.items()}

    def convert(self, wrapped: Any, path: str) -> torch.nn.Module:
        """A layer that cannot be converted is noted, and has a placeholder so that the search for others goes on."""
        layer, depth = wrapped, len(self._open)
        try:
            layer, wrappers = self._structure.unwrap(wrapped)
            path = "/".join(filter(None, [path, *["modules/0"] * wrappers]))
            if any(layer is ancestor for ancestor, _ in self._open):
                raise Unsupported("it contains itself")
            if id(layer) not in self.converted:
                self._open.append((layer, path))
                self.converted[id(layer)] = layer, with_duty(self._run_converter(layer), self.overwriting.duty(layer))
                self.paths[self.converted[id(layer)][1]] = path
            self.converted[id(wrapped)] = wrapped, self.converted[id(layer)][1]
            return self.converted[id(layer)][1]
        except TooLarge:
            raise
        except (Unsupported, *MALFORMED) as error:
            reason = str(error) if isinstance(error, Unsupported) else malformation(error)
            self._problems.setdefault(id(layer), (path, describe(layer), reason))
            if isinstance(error, NoConverter):
                self._unconverted.append(describe(layer))
            return torch.nn.Identity()
        finally:
            del self._open[depth:]

    def _run_converter(self, layer: Any) -> torch.nn.Module:
        if not isinstance(layer, TorchObject):
            raise Unsupported("it is not a layer")
        name = typename(layer)
        if name in USER_CONVERTERS:
            return self._run_user_converter(name, layer)
        key, inside = key_of(layer), self.convert_children(layer)
        if key is None or key not in BUILT_IN_CONVERTERS:
            raise NoConverter(why_uncatalogued(layer))
        if not CLASSES[key].allows_lua_forward and any(
            isinstance(get(layer, method), LuaFunction) for method in ("updateOutput", "forward")
        ):
            raise Unsupported("a Lua function of its own replaces its forward pass")
        built = BUILT_IN_CONVERTERS[key](layer, self)
        if stray := [
            child for child in inside if child.partition(".")[0] not in built._modules and inside[child].state_dict()
        ]:
            raise Unsupported(f"it holds weights in {stray[0]}, for which its class has no use")
        self._binder.bind(built, self._structure.weights(layer))
        return built

    def _run_user_converter(self, name: str, layer: Layer) -> torch.nn.Module:
        token = _calling_user.set(self)
        try:
            module = USER_CONVERTERS[name](layer)
            if not isinstance(module, torch.nn.Module):
                raise TypeError(f"the converter for {name} returned {type(module).__name__}, not a torch.nn.Module")
        except MALFORMED as error:
            raise _UserFault(error) from None
        finally:
            _calling_user.reset(token)
        return module

    def _error(self) -> T7Error:
        problems = sorted(self._problems.values(), key=lambda problem: _natural_sort_key(problem[0]))
        lines = [
            f"  {printable(path, 200) or 'the top level'}: {name}" + (f": {printable(why)}" if why else "")
            for path, name, why in problems
        ]
        count = f"{len(problems)} layers" if len(problems) > 1 else "1 layer"
        unconverted = set(self._unconverted)
        advice = [_HOW_TO_REGISTER.format(name=name) for _, name, _ in problems if name in unconverted][:1]
        return T7Error("\n".join([f"{count} cannot be converted:", *lines, *advice]), None, problems[0][0])


def _open_mode_error(path: str) -> T7Error:
    return T7Error(
        f"the network{path and f' at {printable(path, 200)}'} is a generator that was saved in training mode, and its "
        f"images depend on the mode. Pass {option('mode', 'train')} to use dropout and each batch's own statistics, as "
        f"the scripts of pix2pix and DCGAN do, or {option('mode', 'eval')} if its authors call evaluate().",
        None,
        path,
    )


def child_path(path: str, name: str) -> str:
    return join_path(path, f"modules/{name}" if name.isdecimal() else name.replace(".", "/"))


def _natural_sort_key(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), path)
