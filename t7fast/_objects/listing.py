"""A value as a tree or as JSON for `t7fast ls`, and the start of that tree for a prompt or a notebook."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from html import escape
from itertools import islice
from typing import Any, NamedTuple

from .._base.text import byte_size, join_path, printable, spell_step, valid_unicode
from .._format.dialects import Format
from .encoded import encoding_of, stored_bytes
from .instances import FieldAccess, stored_key
from .values import (
    SCALAR_TYPES,
    LuaFunction,
    describe,
    describe_key,
    entry_count,
    first_entries,
    is_contiguous,
    is_list,
    is_storage,
    is_tensor,
    plain_key,
    table_of,
)

MAX_LABEL, MAX_PATH_SHOWN = 200, 2000


class Widths(NamedTuple):
    """A container with more entries than its kind's limit shows only the first few."""

    of_list: int = 40
    of_table: int = 100
    when_elided: int = 10

    def limit_for(self, container: Any) -> int:
        return self.of_list if is_list(container) else self.of_table


FULL_WIDTHS = Widths()


class FieldLine(NamedTuple):
    """What all the entries of a container have at one path, which begins with a star."""

    path: str
    text: str
    facts: dict[str, Any]  # For JSON.


class Summary(NamedTuple):
    remark: str
    lines: list[FieldLine]


# Takes a container, its path and the levels that are left. None lists it entry by entry.
Summarize = Callable[[Any, str, int, Widths], Summary | None]


class Node(NamedTuple):
    path: str
    label: str
    value: Any
    prefix: str = ""  # The branches drawn before the label.
    size: int = 0  # How many entries are inside.
    shown: int = 0
    same_as: str | None = None
    is_cycle: bool = False
    remark: str = ""  # More for its line,
    details: dict[str, Any] | None = None  # and for its entry in JSON.

    @property
    def depth(self) -> int:
        return len(self.prefix) // len("├─ ")


def nodes(
    root: Any, root_path: str, max_depth: int, widths: Widths = FULL_WIDTHS, summarize: Summarize | None = None
) -> Iterator[Node]:
    """Depth first. After the shown entries of an elided container comes a node whose value is `...`.

    A container that is summed up has FieldLines in place of its entries.
    """
    listed: dict[int, tuple[str, Any]] = {}  # Holds each value, so that its id stays its own.
    ancestors: list[int] = []
    pending = [(Node(root_path, "", root), 0, "")]
    while pending:
        node, depth, indent = pending.pop()
        value = node.value
        del ancestors[depth:]
        if isinstance(value, (*SCALAR_TYPES, FieldLine)) or value is ...:
            yield node
            continue
        size = _size(value)
        if id(value) in listed:
            yield node._replace(size=size, same_as=listed[id(value)][0], is_cycle=id(value) in ancestors)
            continue
        shown = 0 if depth >= max_depth else size if size <= widths.limit_for(value) else widths.when_elided
        if shown or not size:
            listed[id(value)] = node.path, value
        ancestors.append(id(value))
        if shown and summarize and (summary := summarize(value, node.path, max_depth - depth, widths)):
            node, shown = node._replace(remark=summary.remark), size
            children = [Node(join_path(node.path, line.path), line.path, line) for line in summary.lines]
        else:
            children = list(_children(node, shown)) if shown else []
        yield node._replace(size=size, shown=shown)
        if 0 < shown < size:
            children.append(Node(node.path, f"... {size - shown:,} more", ...))
        for position, child in enumerate(reversed(children)):
            branch, trunk = ("├─ ", "│  ") if position else ("└─ ", "   ")
            pending.append((child._replace(prefix=indent + branch), depth + 1, indent + trunk))


def _children(parent: Node, count: int) -> Iterator[Node]:
    table = table_of(parent.value)
    for position, (stored, value) in enumerate(first_entries(table, count)):
        if hasattr(type(table), "__t7_path__"):  # The rows of a column lie apart.
            yield Node(path := table.__t7_path__(position), path, value)
            continue
        key = plain_key(stored)
        label = step = spell_step(key, partial(has_text, table), position)
        if len(step) > MAX_LABEL or not isinstance(key, SCALAR_TYPES):
            label = f"{spell_step(None, partial(has_text, table), position)} {describe_key(key)}"
        yield Node(join_path(parent.path, step), label, value)


def has_text(table: Any, text: str) -> bool:
    """Whether the string is a key of this value."""
    if hasattr(type(table), "__t7_has_text__"):
        return bool(table.__t7_has_text__(text))
    return isinstance(table, Mapping) and stored_key(table, text) in table


def _size(value: Any) -> int:
    if isinstance(value, FieldAccess):
        return entry_count(value.__t7_fields__)
    return 1 if isinstance(value, LuaFunction) else 0 if is_tensor(value) else entry_count(value)


def as_tree(listed: Iterator[Node]) -> Iterator[str]:
    for node in listed:
        if node.value is ...:
            yield node.prefix + node.label
            continue
        if isinstance(node.value, FieldLine):
            yield f"{node.prefix}{node.label} {node.value.text}" if node.prefix else node.value.text
            continue
        text = describe(node.value)
        if is_tensor(node.value):
            text += f", {byte_size(node.value.nbytes)}"
            if not is_contiguous(node.value):
                text += ", not contiguous"
        if picture := encoding_of(node.value):
            if not is_tensor(node.value):
                text = f"string, {byte_size(len(stored_bytes(node.value, 'utf-8')))}"
            text += f", {picture}"
        if node.remark:
            text += f", {node.remark}"
        if node.same_as is not None:
            target = printable(node.same_as, MAX_PATH_SHOWN) or "the root"
            text += f" (cycle to {target})" if node.is_cycle else f" (same as {target})"
        elif node.size and not node.shown:
            text += " ..."
        yield f"{node.prefix}{node.label}: {text}" if node.prefix else text


def with_fields(listed: Iterator[Node], max_depth: int, summarize: Summarize) -> Iterator[Node]:
    """For JSON, where a container has its summary as well as its first entries."""
    for node in listed:
        if node.shown and (summary := summarize(node.value, node.path, max_depth - node.depth, FULL_WIDTHS)):
            fields = [{"path": join_path(node.path, line.path), **line.facts} for line in summary.lines]
            yield node._replace(details={"fields": fields})
        else:
            yield node


def as_json(listed: Iterator[Node], file_format: Format) -> dict[str, Any]:
    described = [_json_entry(node) for node in listed if node.value is not ...]
    return {"format": file_format._asdict(), "entries": described}


def _json_entry(node: Node) -> dict[str, Any]:
    value = node.value
    entry: dict[str, Any] = {"path": node.path}
    if isinstance(value, FieldAccess):
        entry |= {"type": "object", "class": value.__t7_name__, "version": value.__t7_version__}
    elif is_tensor(value):
        kind = "storage" if is_storage(value) else "tensor"
        entry |= {"type": kind, "dtype": value.dtype.name, "shape": value.shape, "bytes": value.nbytes}
        entry |= {} if is_contiguous(value) else {"contiguous": False}
    elif isinstance(value, LuaFunction):
        entry["type"] = "function"
    elif isinstance(value, bytes):
        entry |= {"type": "bytes", "length": len(value)}
    elif isinstance(value, SCALAR_TYPES):
        kind = {type(None): "nil", bool: "boolean", str: "string"}.get(type(value), "number")
        entry |= {"type": kind, "value": value}
    else:
        entry |= {"type": "table" if isinstance(value, Mapping) else "list", "length": node.size}
    if picture := encoding_of(value):
        entry["encoded"] = picture
    if node.same_as is not None:
        entry |= {"same_as": node.same_as, "cycle": node.is_cycle}
    elif node.shown < node.size:
        entry["omitted"] = node.size - node.shown
    return {name: _for_json(item) for name, item in (entry | (node.details or {})).items()}


def _for_json(item: Any) -> Any:
    if isinstance(item, dict):
        return {name: _for_json(each) for name, each in item.items()}
    if isinstance(item, list):
        return [_for_json(each) for each in item]
    if isinstance(item, float) and not math.isfinite(item):
        return repr(item)
    return valid_unicode(item) if isinstance(item, str) else item


MAX_DEPTH = 10
MAX_LINES, MAX_HTML_LINES = 40, 1000
SHORT_WIDTHS = Widths(of_list=12, of_table=30, when_elided=5)
MAX_UNFOLDED_LINES = 25

# Colours come from the page, so any theme suits. The classes keep MathJax from typesetting a file's dollar signs.
_FRAME = (
    '<div class="tex2jax_ignore mathjax_ignore" style="font-family:var(--jp-code-font-family,monospace);'
    'line-height:1.5;white-space:pre-wrap;text-align:left">{}</div>'
)
_SUMMARY = '<summary style="display:list-item;cursor:pointer">'
_BRANCH = '<div style="margin-left:.3em;padding-left:1em;border-left:1px solid rgba(128,128,128,.4)">'
_LEAF = '<div style="padding-left:1.06em">'  # As far as a summary's triangle reaches.


def _deepest_within(value: Any, max_lines: int, widths: Widths, summarize: Summarize) -> list[Node]:
    """Whole levels, as many as fit. No more of the value is visited than one line past that."""
    fitting: list[Node] = []
    for depth in range(1, MAX_DEPTH + 1):
        listed = list(islice(nodes(value, "", depth, widths, summarize), max_lines + 1))
        if len(listed) > max_lines or [node.path for node in listed] == [node.path for node in fitting]:
            break
        fitting = listed
    return fitting


def as_text(value: Any, title: str, summarize: Summarize) -> str:
    return f"{title} " + "\n".join(as_tree(iter(_deepest_within(value, MAX_LINES, SHORT_WIDTHS, summarize))))


def as_html(value: Any, title: str, summarize: Summarize) -> str:
    return _FRAME.format("".join(_html_parts(_deepest_within(value, MAX_HTML_LINES, FULL_WIDTHS, summarize), title)))


def _html_parts(listed: list[Node], title: str) -> Iterator[str]:
    depths = [node.depth for node in listed]
    for node, next_depth in zip(listed, [*depths[1:], 0], strict=True):
        line = _html_line(node, title)
        if next_depth > node.depth:
            is_open = not node.depth or sum(depth <= next_depth for depth in depths) <= MAX_UNFOLDED_LINES
            yield f"<details{' open' if is_open else ''}>{_SUMMARY}{line}</summary>{_BRANCH}"
        else:
            yield f"{_LEAF}{line}</div>" + "</div></details>" * (node.depth - next_depth)


def _html_line(node: Node, title: str) -> str:
    (text,) = as_tree(iter([node._replace(prefix="")]))
    label = "" if node.value is ... else f"{node.label}:" if node.depth else title
    if isinstance(node.value, FieldLine):
        label = node.label
    return f'<b>{escape(label)}</b>{" " if label else ""}<span style="opacity:.8">{escape(text)}</span>'
