"""Short descriptions of values, with shapes in place of data."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from ._objects import FieldAccess, LuaFunction, Storage, entries, is_list, plain_key
from ._paths import printable, spell_key

MAX_FIELDS = 8
MAX_TREE_DEPTH = 12
MAX_TREE_LINES = 200
SCRATCH_FIELDS = frozenset({"_type", "output", "gradInput", "gradWeight", "gradBias", "train", "modules"})


def is_tensor(value: Any) -> bool:
    """Whether `value` is an array, loaded or lazy. Its type is asked, since an instance's fields have any name."""
    return hasattr(type(value), "shape")


def is_storage(value: Any) -> bool:
    return isinstance(value, Storage) or getattr(value, "_is_storage", False) is True


def describe(value: Any) -> str:
    """One line that does not look inside containers."""
    if isinstance(value, FieldAccess):
        return printable(value.__t7_name__, 80)
    if is_tensor(value):
        return f"{getattr(value.dtype, 'name', value.dtype)}[{', '.join(map(str, value.shape))}]" + (
            " storage" if is_storage(value) else ""
        )
    if isinstance(value, str | bytes):
        return f'"{printable(spell_key(value), 60)}"'
    if isinstance(value, LuaFunction):
        return "function"
    if isinstance(value, Mapping):
        return f"table of {len(value):,}"
    if is_list(value):
        return f"list of {len(value):,}"
    if value is None:
        return "nil"
    return spell_key(value) if isinstance(value, bool) else repr(value)


def describe_key(key: Any) -> str:
    key = plain_key(key)
    if isinstance(key, str | bytes):
        return printable(spell_key(key), 60) or '""'
    return describe(key) if isinstance(key, int | float) else f"<{describe(key)}>"


def describe_instance(instance: FieldAccess) -> str:
    """A container module as a tree; any other instance as one line with its main fields."""
    lines = list(islice(_module_tree(instance, "", ()), MAX_TREE_LINES + 1))
    return "\n".join([*lines[:MAX_TREE_LINES], *["..."] * (len(lines) > MAX_TREE_LINES)])


def _module_tree(module: Any, label: str, ancestors: tuple[int, ...]) -> Iterator[str]:
    indent = "  " * len(ancestors)
    if not isinstance(module, FieldAccess):
        yield f"{indent}{label}{describe(module)}"
        return
    children: Any = getattr(module, "modules", None)
    if not is_list(children) or not children:
        yield f"{indent}{label}{describe(module)}({_main_fields(module)})"
    elif id(module) in ancestors or len(ancestors) == MAX_TREE_DEPTH:
        yield f"{indent}{label}{describe(module)}(...)"
    else:
        yield f"{indent}{label}{describe(module)}("
        for position, child in enumerate(children):
            yield from _module_tree(child, f"({position}): ", (*ancestors, id(module)))
        yield f"{indent})"


def _main_fields(instance: FieldAccess) -> str:
    shown = [
        (not is_tensor(value), describe_key(key), describe(value))
        for key, value in islice(entries(instance), 10 * MAX_FIELDS)
        if describe_key(key) not in SCRATCH_FIELDS and not (is_tensor(value) and value.shape == (0,))
    ]
    parts = [f"{key}={value}" for _, key, value in sorted(shown)]
    return ", ".join(parts[:MAX_FIELDS] + ["..."] * (len(parts) > MAX_FIELDS))
