"""Which layers are inside which, and under what names. `state_dict` and `to_torch` both follow this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..._base.text import printable, spell_key
from ..._objects.instances import TorchObject, fields, typename
from ..._objects.values import entries, table_of
from .additions import Additions, additions_of
from .catalogue import KEYS_BY_NAME, facts_of, key_of
from .catalogue.facts import Flow
from .fields import MALFORMED, USER_CONVERTERS, Layer, Weights, get, is_known, is_module, may_be_module
from .graph import graph_modules
from .limits import MAX_FIELD_NAME, Repeats, TooLarge, WeightAllowance
from .weights import has_gradient, stored_weights, trained_weights


class Use(NamedTuple):
    """One place of a layer in a network."""

    layer: Layer
    depth: int
    name: str | None  # Within its parent. None inside a wrapper, which stands for it.


class Structure:
    """Reads each layer of a network once, however often it is used. Call `measure` first."""

    def __init__(self) -> None:
        # All of these hold the layer too, so that its id stays its own.
        self._unwrapped: dict[int, tuple[Layer, Layer, int]] = {}
        self._children: dict[Any, tuple[Layer, dict[str, Layer]]] = {}
        self._weights: dict[Any, tuple[Layer, Weights]] = {}
        self._additions: dict[Any, tuple[Layer, Additions]] = {}
        self._allowance = WeightAllowance()
        self._holders = Holders()
        self._used, self._listed, self._searched = Repeats(), Repeats(), Repeats()
        self._indexed: dict[Any, Layer] = {}

    def measure(self, model: Layer) -> None:
        """Refuse a network that is past a limit, before anything is copied."""
        layers = {id(use.layer): use.layer for use in self._uses(model, self._used)}
        stored = []
        for layer in {_content_key(each): each for each in layers.values()}.values():
            with suppress(*MALFORMED):
                stored += stored_weights(layer)
        self._allowance.add(stored)

    def uses(self, model: Layer) -> list[Use]:
        """Every use of a layer, depth first."""
        return list(self._uses(model, Repeats()))

    def is_measured(self, layer: Layer) -> bool:
        return layer in self._used

    def _uses(self, model: Layer, repeats: Repeats) -> Iterator[Use]:
        # The ancestors, outermost first, with the children that each has left.
        pending: dict[int, Iterator[tuple[str | None, Any]]] = {0: iter([("", model)])}
        order = [0]
        parts: dict[int, Iterable[tuple[str | None, Any]]] = {}  # Kept, so that reaching the limit takes little time.
        while order:
            for name, layer in pending[order[-1]]:
                repeats.visit(layer)
                if isinstance(layer, TorchObject) and id(layer) not in pending:
                    yield Use(layer, len(order) - 1, name)
                    if id(layer) not in parts:
                        parts[id(layer)] = self._parts(layer)
                    pending[id(layer)] = iter(parts[id(layer)])
                    order.append(id(layer))
                    break
            else:
                del pending[order.pop()]

    def _parts(self, layer: Layer) -> Iterable[tuple[str | None, Any]]:
        try:
            wrapped = _wrapped(layer)
            return [(None, wrapped[0])] if wrapped else self.children(layer).items()
        except TooLarge:
            raise
        except MALFORMED:  # Whoever reads the layer meets the same fault, and reports it with its path.
            return ()

    def unwrap(self, layer: Any) -> tuple[Any, int]:
        """The layer inside any wrappers, and how many they are. It may be a new layer, but always the same one."""
        if id(layer) not in self._unwrapped:
            wrapped = _wrapped(layer)
            if not wrapped or (unwrap := facts_of(layer).unwrap) is None:
                return layer, 0
            inner, depth = self.unwrap(wrapped[0])
            self._unwrapped[id(layer)] = layer, unwrap(layer, inner), depth + 1
        return self._unwrapped[id(layer)][1:]

    def additions(self, layer: Layer) -> Additions:
        if (key := _content_key(layer)) not in self._additions:
            self._additions[key] = layer, additions_of(layer)
        return self._additions[key][1]

    def obstacle(self, layer: Layer) -> str:
        """What the file added to a layer, or to one that it wraps, that keeps it from being converted."""
        if not isinstance(layer, TorchObject) or typename(layer) in USER_CONVERTERS or key_of(layer) is None:
            return ""
        wrapped = _wrapped(layer)
        return self.additions(layer).obstacle or (self.obstacle(wrapped[0]) if wrapped else "")

    def weights(self, layer: Layer) -> Weights:
        if (key := _content_key(layer)) not in self._weights:
            self._weights[key] = layer, trained_weights(layer)
            self._allowance.take(self._weights[key][1].values())
        return self._weights[key][1]

    def children(self, layer: Layer) -> dict[str, Layer]:
        """By their names in the state dict: positions from 0 for a container's modules, and otherwise field names."""
        if (key := _content_key(layer)) not in self._children:
            self._children[key] = layer, self._find_children(layer)
        return self._children[key][1]

    def _find_children(self, layer: Layer) -> dict[str, Layer]:
        facts = facts_of(layer)
        if facts.child_fields is not None:
            return {field: layer[field] for field in facts.child_fields if is_module(get(layer, field))}
        members = graph_modules(layer) if facts.flow_of(layer) is Flow.GRAPH else facts.members(layer)
        found = {str(position): member for position, member in enumerate(members)}
        if members and is_known(layer):
            return found
        # A module in a field that is also inside another child is named only there.
        member_ids = set(map(id, members))
        others = {name: item for name, item in self._modules_in_fields(layer) if id(item) not in member_ids}
        nested = self._nested(list(others.values()), [*members, *others.values()]) if others else set()
        return found | {name: others[name] for name in sorted(others) if id(others[name]) not in nested}

    def _modules_in_fields(self, layer: Layer) -> Iterator[tuple[str, Layer]]:
        """Those in a field or in a field's list. A layer of the user's own may keep them in any tables."""
        aliases = facts_of(layer).alias_fields
        is_own = _class_key(layer) is None or bool(aliases)
        pending: list[tuple[str, Any]] = [("", fields(layer))]
        seen = {id(fields(layer))}
        for prefix, table in pending:  # It grows as tables are met.
            if prefix:
                self._searched.visit(table, cost=len(table))
            for key, item in entries(table):
                if (not prefix and key in aliases) or not self._holders.is_or_holds_module(item):
                    continue
                name = prefix + spell_key(key)
                if len(name) > MAX_FIELD_NAME:
                    raise TooLarge(
                        f"the field {printable(name, 60)} holds layers, and its name is longer than the limit of "
                        f"{MAX_FIELD_NAME} characters."
                    )
                if isinstance(item, TorchObject):
                    if is_own or is_module(item):
                        yield name, item
                elif (not prefix and isinstance(item, list)) or (is_own and id(item) not in seen):
                    seen.add(id(item))
                    pending.append((f"{name}.", item))

    def _nested(self, candidates: list[Layer], containers: list[Any]) -> set[int]:
        """The ids of the candidates that are among the containers' members, at any depth."""
        pending = list(containers)
        for holder in pending:  # Notes, once for the whole network, which layers are members at all.
            if isinstance(holder, TorchObject) and (key := _content_key(holder)) not in self._indexed:
                self._indexed[key] = holder
                for member in facts_of(holder).members(holder):
                    self._listed.visit(member)
                    pending.append(member)
        sought = {id(candidate) for candidate in candidates if candidate in self._listed}
        missing, pending, seen = set(sought), list(containers), set()
        for holder in pending:
            if missing and isinstance(holder, TorchObject) and id(holder) not in seen:
                seen.add(id(holder))
                for member in facts_of(holder).members(holder):
                    self._searched.visit(member)
                    missing.discard(id(member))
                    pending.append(member)
        return sought - missing


def _wrapped(layer: Any) -> list[Any]:
    """The members of a wrapper, unless the user has given it a converter."""
    if not isinstance(layer, TorchObject) or typename(layer) in USER_CONVERTERS:
        return []
    facts = facts_of(layer)
    return [] if facts.unwrap is None else facts.members(layer)


def _class_key(layer: Layer) -> str | None:
    """None for the classes that t7fast knows nothing of, which are all read alike."""
    return typename(layer) if typename(layer) in KEYS_BY_NAME or is_known(layer) else None


def _content_key(layer: Layer) -> tuple[int, str | None]:
    """Equal for instances that share one table of fields, and are read alike."""
    return id(fields(layer)), _class_key(layer)


class Holders:
    """Finds the layers whose `__init` skipped its parent's. They show only by holding a module, or a gradient.

    It looks through tables and through instances that may be modules. Each is searched once.
    """

    def __init__(self, ignored: Iterable[Any] = ()) -> None:
        self._ignored = set(map(id, ignored))
        self._answers: dict[int, tuple[Any, bool]] = {}  # Holds each table, so that its id stays its own.

    def is_or_holds_module(self, value: Any) -> bool:
        pending: list[tuple[Any, Iterator[tuple[Any, Any]]]] = [(None, iter([(None, value)]))]
        while pending:
            for _, item in pending[-1][1]:
                if not isinstance(item, list | dict | TorchObject) or id(item) in self._ignored:
                    continue
                table = table_of(item)
                if id(table) not in self._answers and may_be_module(item) and has_gradient(item):
                    self._answers[id(table)] = table, True
                if is_module(item) or self._answers.get(id(table), (table, False))[1]:
                    self._answers.update((id(outer), (outer, True)) for outer, _ in pending[1:])
                    return True
                if id(table) not in self._answers and (table is item or may_be_module(item)):
                    self._answers[id(table)] = table, False
                    pending.append((table, entries(table)))
                    break
            else:
                pending.pop()
        return False
