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
from ..._objects.values import describe
from .._network.catalogue import key_of, why_uncatalogued
from .._network.evidence import Evidence
from .._network.fields import MALFORMED, USER_CONVERTERS, Layer, Unsupported, converting, malformation
from .._network.limits import TooLarge
from .._network.overwriting import Overwriting
from .._network.reuse import WHY_REUSE_IS_REFUSED, harmful_reuse
from .._network.structure import Structure
from .._network.training import Training, plan_training
from .binding import Binder, widen
from .linear import with_weight_norm
from .overwriting import with_duty
from .registry import BUILT_IN_CONVERTERS
from .training import refuse_training, require_known_mode, with_fixed_mode

# Set while a user's converter runs. That converts its parts with the public `to_torch`, which takes no context.
_calling_user: ContextVar[Conversion] = ContextVar("t7fast.nn conversion")

_HOW_TO_REGISTER = """Supply a converter for each class, like this:

    @t7fast.nn.register({name!r})
    def convert(layer):
        return MyModule(...)  # From the fields of `layer`; t7fast.nn.to_torch converts any layers inside it.

t7fast.nn.state_dict reads the weights without any converter. If a class is no layer and only holds a network, pass
that network itself, as in to_torch(trainer.model)."""


_HOW_TO_GO_ON = """An unknown setting or a Lua function may change what a layer computes. If you know that it does not,
delete it from the loaded layer first, as in del layer["name_of_field"]. Otherwise supply a converter for the layer's
class with t7fast.nn.register."""


def convert_model(
    model: Layer, path: str, mode: str | None = "eval", instance_norm: str | None = None
) -> torch.nn.Module:
    outer = _calling_user.get(None)
    if outer is not None:  # A user's converter is converting a part, which must keep its ties to the rest.
        if mode not in (None, outer.mode or "eval") or instance_norm not in (None, outer.instance_norm):
            raise ValueError("mode and instance_norm hold for a whole network, so give them to the outermost to_torch")
        return outer.convert_part(model)
    conversion = Conversion(mode=mode, instance_norm=instance_norm)
    module = conversion.run(model, path)
    for part, reason in conversion.untrainable:
        refuse_training(part, reason)
    if conversion.untrainable:
        module.requires_grad_(False)  # A step in eval mode would be just as wrong.
    return module.train(mode == "train")


class NoConverter(Unsupported):
    """The user can supply one."""


class Altered(Unsupported):
    """The user can delete the field that the file added, or supply a converter."""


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
        self._is_altered = False
        self._plans: dict[int, Training] = {}  # By the layer's id.
        self.untrainable: list[tuple[torch.nn.Module, str]] = []  # With the reasons.
        self._reused: set[int] = set()

    @converting()
    def run(self, model: Layer, path: str = "") -> torch.nn.Module:
        self._measure(model)
        self.evidence = Evidence(self._structure, model)
        try:
            with suppress(*MALFORMED):  # The converters meet the same fault, and report it with its path.
                self.overwriting.trace(model)
                self._reused = harmful_reuse(self._structure, model)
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

    def _measure(self, model: Layer) -> None:
        self._structure.measure(model)
        for key, plan in plan_training(self._structure, model).items():
            self._plans.setdefault(key, plan)

    def convert_part(self, layer: Layer) -> torch.nn.Module:
        parent, path = self._open[-1]
        if id(parent) not in self._child_names:
            children = self._structure.children(parent)
            self._child_names[id(parent)] = {id(child): name for name, child in reversed(children.items())}
        if not self._structure.is_measured(layer):
            self._measure(layer)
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
            if id(layer) in self._reused:
                raise Unsupported(WHY_REUSE_IS_REFUSED)
            if id(layer) not in self.converted:
                self._open.append((layer, path))
                module = self._follow_plan(self._run_converter(layer), layer, path)
                self.converted[id(layer)] = layer, with_duty(module, self.overwriting.duty(layer))
                self.paths[self.converted[id(layer)][1]] = path
            if wrappers and (obstacle := self._structure.obstacle(wrapped)):
                raise Altered(obstacle)
            self.converted[id(wrapped)] = wrapped, self.converted[id(layer)][1]
            return self.converted[id(layer)][1]
        except TooLarge:
            raise
        except (Unsupported, *MALFORMED) as error:
            reason = str(error) if isinstance(error, Unsupported) else malformation(error)
            self._problems.setdefault(id(layer), (path, describe(layer), reason))
            self._is_altered |= isinstance(error, Altered)
            if isinstance(error, NoConverter):
                self._unconverted.append(describe(layer))
            return torch.nn.Identity()
        finally:
            del self._open[depth:]

    def _follow_plan(self, module: torch.nn.Module, layer: Layer, path: str) -> torch.nn.Module:
        plan = self._plans.get(id(layer), Training())
        module = with_fixed_mode(module.requires_grad_(False) if plan.frozen else module, plan)
        require_known_mode(plan, self.mode == "train")
        if reason := plan.unknown_training or plan.unknown_step:
            place = printable(path, 200) or "the top level"
            self.untrainable.append(
                (module, f"cannot train the {describe(layer)} at {place}: {printable(reason, 400)}.")
            )
        return module

    def _run_converter(self, layer: Any) -> torch.nn.Module:
        if not isinstance(layer, TorchObject):
            raise Unsupported("it is not a layer")
        name = typename(layer)
        if name in USER_CONVERTERS:
            return self._run_user_converter(name, layer)
        key, inside = key_of(layer), self.convert_children(layer)
        if key is None or key not in BUILT_IN_CONVERTERS:
            raise NoConverter(why_uncatalogued(layer))
        if obstacle := self._structure.obstacle(layer):
            raise Altered(obstacle)
        built = BUILT_IN_CONVERTERS[key](layer, self)
        if stray := [
            child for child in inside if child.partition(".")[0] not in built._modules and inside[child].state_dict()
        ]:
            raise Unsupported(f"it holds weights in {stray[0]}, for which its class has no use")
        weights = self._structure.weights(layer)
        if "weight_g" in weights and not hasattr(built, "weight_g"):
            built = with_weight_norm(built, weights)
        if stray := [name for name in ("weight", "bias") if name in weights and not hasattr(built, name)]:
            raise Altered(f"it has a setting that t7fast does not know: {stray[0]}")
        self._binder.bind(built, weights)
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
        if self._is_altered:
            advice.append(_HOW_TO_GO_ON)
        error = T7Error("\n".join([f"{count} cannot be converted:", *lines, *advice]), None, problems[0][0])
        error._has_lines = True
        return error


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
