"""Writes the code that makes a network's modules.

Most are spelled where they are used. A graph gets a class. A part gets a function if it is repeated, lies deep or takes
several statements. An object that is used in several places gets a variable, which those take as a parameter.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...nn._layers.containers import Graph
from .helpers import Helpers, is_ours
from .recipes import Blank, Call, Recipe, is_standard, recipe_for
from .spelling import INDENT, Numbering, Unwritable, bracketed, call, function, indented, is_name, literal, with_loops
from .standard import Observation
from .wiring import WIRED_HOOKS, forward_of, is_wire, stem_for, wired_layers

MAX_NESTING = 5
MAX_REPEATED_LINES = 3

Refer = Callable[[Any], str]  # Gives the expression for a module that another one holds.


class _Spelled(NamedTuple):
    expression: str
    statements: list[str]  # They call the module `layer`.
    forward: str | None  # For a graph, whose expression is the dict of its layers.


class Construction:
    def __init__(self, network: nn.Module, seen: Observation, helpers: Helpers, names_dtypes: bool) -> None:
        self.definitions: list[str] = []
        self.variables: list[str] = []  # The statements that make shared objects.
        self._network, self._seen, self._helpers, self._names_dtypes = network, seen, helpers, names_dtypes
        self._numbering, self._wired = Numbering(), wired_layers(network)
        self._annotations: dict[str, str] = {}  # Of the variables.
        # These are by an object's id, and the first has each object after its parts.
        self._recipes: dict[int, tuple[Any, Recipe]] = {}
        self._uses: Counter[int] = Counter()
        self._find_recipes()
        self.expression = self._write()

    def _find_recipes(self) -> None:
        pending: list[tuple[Any, tuple[str, ...], Recipe | None]] = [(self._network, (), None)]
        entered: set[int] = set()
        while pending:
            value, names, recipe = pending.pop()
            try:
                if recipe is not None:
                    self._recipes[id(value)] = value, recipe
                elif id(value) not in entered:
                    entered.add(id(value))
                    recipe, parts = self._recipe_and_parts(value)
                    self._uses.update(map(id, parts))
                    children = {id(child): (name,) for name, child in getattr(value, "_modules", {}).items()}
                    pending.append((value, names, recipe))
                    pending += [(part, names + children.get(id(part), ()), None) for part in reversed(parts)]
                elif id(value) not in self._recipes:
                    raise Unwritable("it refers to a module that holds it")
            except Unwritable as error:
                error.names = names
                raise

    def _recipe_and_parts(self, value: Any) -> tuple[Recipe, list[Any]]:
        stand_in, parts = self._seen.stand_in(value), []
        value_written = value if stand_in is None else stand_in
        hooks = [*self._seen.idle_hooks(value), *(WIRED_HOOKS if id(value) in self._wired else ())]
        recipe = recipe_for(value_written, self._seen.class_for(value_written), hooks, self._names_dtypes)

        def note(part: Any) -> str:
            parts.append(part)
            return "part"

        self._spell(value, recipe, note)
        return recipe, parts

    def _write(self) -> str:
        forms, repeats = self._forms()
        written: dict[int, tuple[str, list[str]]] = {}  # By form: an expression, and the variables in it.
        needed: list[str] = []

        def refer(part: Any) -> str:
            expression, variables = written[forms[id(part)]]
            needed.extend(variables)
            return expression

        for value, recipe in self._recipes.values():
            if (form := forms[id(value)]) in written:
                continue
            needed.clear()
            spelled = self._spell(value, recipe, refer)
            variables = list(dict.fromkeys(needed))
            expression = self._defined(value, spelled, variables, repeats[form] > 1)
            if self._uses[id(value)] > 1:
                name = self._numbering.next(f"shared_{stem_for(value)}")
                self.variables.append(f"{name} = {expression}")
                self._annotations[name] = "nn.Module" if isinstance(value, nn.Module) else type(value).__name__
                expression, variables = name, [name]
            written[form] = expression, variables
        return refer(self._network)

    def _forms(self) -> tuple[dict[int, int], Counter[int]]:
        """A number for each object, which those that are spelled alike have in common; and how often each is used."""
        forms: dict[int, int] = {}
        numbers: dict[Any, int] = {}
        repeats: Counter[int] = Counter()
        parts: list[int] = []

        def refer(part: Any) -> str:
            parts.append(forms[id(part)])
            return str(parts[-1])

        for value, recipe in self._recipes.values():
            parts.clear()
            key = repr(self._spell(value, recipe, refer)), tuple(parts), self._uses[id(value)] > 1 and id(value)
            if key not in numbers:
                repeats.update(parts)
            forms[id(value)] = numbers.setdefault(key, len(numbers))
        return forms, repeats

    def _defined(self, value: Any, spelled: _Spelled, variables: list[str], is_repeated: bool) -> str:
        """The expression that makes it, after any class or function for it has been defined."""
        expression, is_whole = spelled.expression, value is self._network
        parameters = [f"{name}: {self._annotations[name]}" for name in variables]
        if spelled.forward is not None:
            name = "Network" if is_whole else self._numbering.next("Graph")
            making = function("__init__", ["self", *parameters], "None", [call("super().__init__", [expression])])
            self.definitions.append(f"class {name}(nn.ModuleDict):\n{indented(making)}\n\n{indented(spelled.forward)}")
            expression = call(name, variables)
        is_long = is_repeated and expression.count("\n") >= MAX_REPEATED_LINES
        if spelled.statements or is_long or (f"\n{INDENT * MAX_NESTING}" in expression and not is_whole):
            name = self._numbering.next(f"make_{stem_for(value)}")
            body = [f"layer = {expression}", *spelled.statements, "return layer"]
            body = body if spelled.statements else [f"return {expression}"]
            self.definitions.append(function(name, parameters, "nn.Module", body))
            expression = call(name, variables)
        return expression

    def _spell(self, value: Any, recipe: Recipe, refer: Refer) -> _Spelled:
        statements = [
            f"layer.{name} = {self._value(each, refer)}"
            if is_name(name)
            else call("setattr", ["layer", literal(name), self._value(each, refer)])
            for name, each in recipe.attributes.items()
        ]
        statements += [self._call(f"layer.{method.function}", method, refer) for method in recipe.methods]
        if recipe.making.function is Graph:
            layers = {name: layer for name, layer in recipe.making.arguments[0].items() if not is_wire(layer)}
            return _Spelled(self._value(layers, refer), statements, forward_of(value, self._wired, self._helpers))
        expression = self._call(self._value(recipe.making.function, refer), recipe.making, refer)
        return _Spelled(expression, statements, None)

    def _call(self, name: str, given: Call, refer: Refer) -> str:
        arguments = self._items(given.arguments, refer)
        for key, each in given.keywords.items():
            text = self._value(each, refer)
            arguments.append(f"{key}={text}" if is_name(key) else f"**{{{literal(key)}: {text}}}")
        return call(name, arguments, _has_layers(given.arguments))

    def _items(self, values: list[Any], refer: Refer) -> list[str]:
        items = [self._value(each, refer) for each in values]
        return with_loops(items) if _has_layers(values) else items

    def _value(self, value: Any, refer: Refer) -> str:
        kind = type(value)
        if isinstance(value, Blank):
            return self._blank(value.like)
        if isinstance(value, Tensor):
            return call("torch.tensor", [self._value(value.tolist(), refer), f"dtype={literal(value.dtype)}"])
        if isinstance(value, np.generic):
            return literal(value.item())
        if inspect.isclass(value) or inspect.isroutine(value):
            is_torch = inspect.isclass(value) and is_standard(value)
            return f"nn.{value.__name__}" if is_torch else self._helpers.name_of(value)
        if isinstance(value, nn.Module) or is_ours(kind):
            return refer(value)
        if kind is dict:
            items = [f"{self._value(key, refer)}: {self._value(each, refer)}" for key, each in value.items()]
            return bracketed("{", items, "}", _has_layers(list(value.values())))
        if kind in (list, tuple, torch.Size):
            if kind is list:
                return bracketed("[", self._items(value, refer), "]", _has_layers(value))
            items = [self._value(each, refer) for each in value]
            return f"({items[0]},)" if len(items) == 1 else bracketed("(", items, ")")
        return literal(value)

    def _blank(self, like: Tensor) -> str:
        arguments = [literal(size) for size in like.shape] or ["()"]
        if self._names_dtypes or not like.is_floating_point():
            arguments.append(f"dtype={literal(like.dtype)}")
        zeros = call("torch.zeros", arguments)
        return f"nn.Parameter({zeros})" if isinstance(like, nn.Parameter) else zeros


def _has_layers(items: list[Any]) -> bool:
    return sum(isinstance(item, nn.Module) for item in items) > 1
