"""Short descriptions of values, with shapes in place of data."""

from collections.abc import Mapping
from typing import Any

from .._base.key_paths import spell_key
from .._base.printing import printable
from .values import LuaFunction, entry_count, is_instance, is_list, is_storage, is_tensor


def describe(value: Any) -> str:
    """One line that does not look inside containers."""
    if is_instance(value):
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
        return f"table of {entry_count(value):,}"
    if is_list(value):
        return f"list of {len(value):,}"
    if value is None:
        return "nil"
    return spell_key(value) if isinstance(value, bool) else repr(value)
