"""Copies classes and functions out of t7fast's own source, with all that they refer to."""

import ast
import inspect
import re
import symtable
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from typing import Any

from .spelling import Unwritable

PACKAGE = __name__.partition(".")[0]

# A copy leaves out each member of a class whose first line ends so, and all that the class does `if self.MEMBER`.
LEFT_OUT = "Not exported."


def is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith(f"{PACKAGE}.")


class Helpers:
    """The definitions and imports that one file needs."""

    def __init__(self) -> None:
        self.definitions: list[str] = []  # Each comes after those that it refers to.
        self._imports: dict[str, set[str]] = {}  # By module: the names taken from it, and "" for the module itself.
        self._homes: dict[str, str] = {}  # By name: the module that it comes from.

    def name_of(self, definition: Any) -> str:
        """Copy a class or a function, and give its name."""
        name: str = definition.__qualname__
        if not is_ours(definition) or getattr(sys.modules[definition.__module__], name, None) is not definition:
            raise Unwritable(f"it uses {name}, which is not a standard layer of torch.nn")
        self._take(definition.__module__, name)
        return name

    def __contains__(self, name: str) -> bool:
        return name in self._homes

    def add_import(self, module: str, name: str = "") -> None:
        package = module.partition(".")[0]
        if package != "torch" and package not in sys.stdlib_module_names:
            raise Unwritable(f"its code needs {package}")
        self._claim(module, name or package)
        self._imports.setdefault(module, set()).add(name)

    def imports(self) -> str:
        """The standard library's, and then torch's."""
        groups = []
        for is_torch in (False, True):
            modules = sorted(each for each in self._imports.items() if each[0].startswith("torch") == is_torch)
            lines = [f"import {module}" for module, names in modules if "" in names]
            for module, names in modules:
                if taken := sorted(names - {""}):
                    lines.append(f"from {module} import {', '.join(taken)}")
            groups.append("\n".join(lines))
        return "\n\n".join(filter(None, groups))

    def _claim(self, module: str, name: str) -> bool:
        """Whether the name is new."""
        is_new = name not in self._homes
        if self._homes.setdefault(name, module) != module:
            raise Unwritable(f"both {module} and {self._homes[name]} have a {name}")
        return is_new

    def _take(self, module: str, name: str) -> None:
        source, statements = _top_level(module)
        match statements.get(name):
            case None:  # A built-in.
                pass
            case ast.Import(names=aliases):
                self.add_import(next(each.name for each in aliases if (each.asname or each.name) == name))
            case ast.ImportFrom(module=origin, level=0):
                self.add_import(str(origin), name)
            case ast.ImportFrom(module=origin, level=level):
                self._take(resolve_name("." * level + (origin or ""), sys.modules[module].__package__), name)
            case statement if self._claim(module, name):
                text = _tidied(_text_of(statement, source))
                for each in _globals_in(text):
                    self._take(module, each)
                self.definitions.append(text)


@cache
def _top_level(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    """A module's lines, and the statement that binds each of its names."""
    source = inspect.getsource(sys.modules[module])
    statements = {name: statement for statement in ast.parse(source).body for name in _bound_by(statement)}
    return source.split("\n"), statements


def _bound_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=[ast.Name(id=name)]):
            return [name]
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name for alias in aliases]
    return []


def _text_of(statement: ast.stmt, lines: list[str]) -> str:
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return "\n".join(lines[first - 1 : statement.end_lineno])


def _globals_in(text: str) -> list[str]:
    tables, names = [symtable.symtable(text, "", "exec")], []
    for table in tables:  # It grows as scopes are met.
        names += [each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced()]
        tables += table.get_children()
    return names


@cache
def _tidied(text: str) -> str:
    """Without what concerns only t7fast: the members that are marked so, doctests, and notes for mypy."""
    lines = text.split("\n")
    members = getattr(ast.parse(text).body[0], "body", ())
    marked = {name for each in members if lines[each.lineno - 1].endswith(LEFT_OUT) for name in _bound_by(each)}
    while marked and (shorter := next(_shortenings(text, marked), None)) is not None:
        text = shorter
    text = re.sub(r'\n\n +>>> .*?(\n +""")', r"\1", text, flags=re.DOTALL)
    text = re.sub(r" +# type: ignore(\[.*\])?", "", text)
    return re.sub(r"\A(class .*:\n)\n", r"\1", re.sub(r"\n{3,}", "\n\n", text)).rstrip()


def _shortenings(text: str, members: set[str]) -> Iterator[str]:
    """A class's text, each time without one of these members or one of their uses."""
    lines = text.split("\n")

    def without(node: ast.stmt) -> str:
        return "\n".join([*lines[: node.lineno - 1], *lines[node.end_lineno :]])

    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.ClassDef(body=body):
                yield from (without(each) for each in body if members.intersection(_bound_by(each)))
            case ast.IfExp(test=test, orelse=otherwise) if _member_tested(test) in members:
                whole, kept = (str(ast.get_source_segment(text, each)) for each in (node, otherwise))
                yield text.replace(whole, kept)
            case ast.If(test=test, orelse=[]) if _member_tested(test) in members:
                yield without(node)


def _member_tested(test: ast.expr) -> str | None:
    match test:
        case ast.BoolOp(op=ast.And(), values=[first, *_]):
            return _member_tested(first)
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
    return None
