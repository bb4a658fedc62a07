from typing import Any

from typing_extensions import disjoint_base

from .._classes import ClassSpec
from .._layouts import Layout
from .arrays import Arrays
from .directory import Directory

__all__ = ["Builder"]

@disjoint_base
class Builder:
    dict_type: type[dict[Any, Any]]
    storage_type: type
    longest_list: int
    remember_all: bool
    own_fields: bool
    whole_numbers_as_ints: bool
    huge_numbers_as_ints: bool
    def __init__(self, arrays: Arrays, codec: bytes | None) -> None: ...
    @property
    def directory(self) -> Directory: ...
    @property
    def codec(self) -> bytes | None: ...
    def build(self, offset: int, nested: bool = False) -> Any: ...
    def value_at(self, offset: int) -> Any: ...
    def new_instance(self, spec: ClassSpec, version: float) -> Any: ...
    def assemble(self, instance: Any, layout: Layout, values: list[Any], has_table: bool) -> None: ...
    def new_function(self, bytecode: bytes, tag: int, upvalues: Any) -> Any: ...
    def as_fields(self, table: list[Any] | dict[Any, Any]) -> dict[Any, Any]: ...
