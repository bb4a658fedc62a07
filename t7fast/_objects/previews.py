"""The start of a value's listing: as a few lines for a prompt, or as a tree that folds for a notebook."""

from collections.abc import Iterator
from html import escape
from itertools import islice
from typing import Any

from .listing import FULL_WIDTHS, Node, Widths, as_tree, nodes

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


def _deepest_within(value: Any, max_lines: int, widths: Widths) -> list[Node]:
    """Whole levels, as many as fit. No more of the value is visited than one line past that."""
    fitting: list[Node] = []
    for depth in range(1, MAX_DEPTH + 1):
        listed = list(islice(nodes(value, "", depth, widths), max_lines + 1))
        if len(listed) > max_lines or len(listed) == len(fitting):
            break
        fitting = listed
    return fitting


def as_text(value: Any, title: str) -> str:
    return f"{title} " + "\n".join(as_tree(iter(_deepest_within(value, MAX_LINES, SHORT_WIDTHS))))


def as_html(value: Any, title: str) -> str:
    return _FRAME.format("".join(_html_parts(_deepest_within(value, MAX_HTML_LINES, FULL_WIDTHS), title)))


def _html_parts(listed: list[Node], title: str) -> Iterator[str]:
    depths = [node.depth for node in listed]
    for node, next_depth in zip(listed, [*depths[1:], 0], strict=True):
        line = _html_line(node, title)
        if next_depth > node.depth:
            is_open = not node.depth or sum(depth <= next_depth for depth in depths) <= MAX_UNFOLDED_LINES
            yield f"<details{' open' * is_open}>{_SUMMARY}{line}</summary>{_BRANCH}"
        else:
            yield f"{_LEAF}{line}</div>" + "</div></details>" * (node.depth - next_depth)


def _html_line(node: Node, title: str) -> str:
    (text,) = as_tree(iter([node._replace(prefix="")]))
    label = "" if node.value is ... else f"{node.label}:" if node.depth else title
    return f'<b>{escape(label)}</b>{" " * bool(label)}<span style="opacity:.8">{escape(text)}</span>'
