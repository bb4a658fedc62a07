"""Gives Python the enums of kinds.pxd."""

from libc.stdint cimport int64_t

from .elements cimport Element

__all__ = ["ItemKind", "Kind", "pack_item"]


def pack_item(ItemKind kind, Element element, int64_t factor, int64_t first_count=-1, int64_t second_count=-1):
    """The bytes of a PackedItem."""
    cdef PackedItem item = PackedItem(kind, element, factor, first_count, second_count)
    return (<const char*>&item)[:sizeof(item)]
