"""Every layer that t7fast converts, with all that can be said about it without torch.

Each file here has the entries of one family, and the file of the same name in `_layers` has their converters. Every
entry but a wrapper's has a converter, so the catalogue also tells, without torch, what `to_torch` can convert.
"""

from ...._objects.instances import typename
from ..fields import Layer
from . import (
    activation,
    arithmetic,
    containers,
    convolution,
    dropout,
    linear,
    normalization,
    pooling,
    resizing,
    shape,
    tables,
    wrappers,
)
from .entry import Entry, in_place_if_set

_FAMILIES = (
    activation,
    arithmetic,
    containers,
    convolution,
    dropout,
    linear,
    normalization,
    pooling,
    resizing,
    shape,
    tables,
    wrappers,
)

ENTRIES = [value for family in _FAMILIES for value in vars(family).values() if isinstance(value, Entry)]
CATALOGUE = {name: entry for entry in ENTRIES for name in entry.names}
UNCATALOGUED = Entry(flow=in_place_if_set)


def entry_of(layer: Layer) -> Entry:
    """The one place that decides which entry, and so which built-in converter, a layer has."""
    return CATALOGUE.get(typename(layer), UNCATALOGUED)
