"""Every layer that t7fast converts, with all that can be said about it without torch.

Each file here has the entries of one family, and the file of the same name in `_layers` has their converters. Every
entry but a wrapper's has a converter, so the catalogue also tells, without torch, what `to_torch` can convert.
"""

from ...._objects.instances import typename
from ..fields import Layer, get
from ..user_converters import USER_CONVERTERS
from . import (
    activation,
    arithmetic,
    char_rnn,
    containers,
    convolution,
    cudnn_rnn,
    distances,
    dropout,
    gated,
    inn,
    linear,
    masking,
    nnx,
    noise,
    normalization,
    pooling,
    resizing,
    sequencers,
    shape,
    steppers,
    stereo,
    tables,
    torch_rnn,
    waifu2x,
    wrappers,
)
from .entry import Entry, in_place_if_set

_FAMILIES = (
    activation,
    arithmetic,
    char_rnn,
    containers,
    convolution,
    cudnn_rnn,
    distances,
    dropout,
    gated,
    inn,
    linear,
    masking,
    nnx,
    noise,
    normalization,
    pooling,
    resizing,
    sequencers,
    shape,
    steppers,
    stereo,
    tables,
    torch_rnn,
    waifu2x,
    wrappers,
)

ENTRIES = [value for family in _FAMILIES for value in vars(family).values() if isinstance(value, Entry)]
CATALOGUE: dict[str, list[Entry]] = {}
for _entry in sorted(ENTRIES, key=lambda entry: -len(entry.fields)):  # The most particular first.
    for _name in _entry.names:
        CATALOGUE.setdefault(_name, []).append(_entry)
UNCATALOGUED = Entry(flow=in_place_if_set)


def entry_of(layer: Layer) -> Entry:
    """The one place that decides which entry, and so which built-in converter, a layer has."""
    for entry in CATALOGUE.get(typename(layer), ()):
        if entry.fields and typename(layer) in USER_CONVERTERS:
            continue  # The user has said which project's class it is, and names its weights after its fields.
        if all(get(layer, name) is not None for name in entry.fields):
            return entry
    return UNCATALOGUED


def why_uncatalogued(layer: Layer) -> str:
    """Empty unless a class of the layer's name is known."""
    known = " or ".join(", ".join(entry.fields) for entry in CATALOGUE.get(typename(layer), ()))
    return known and f"it is another project's class of that name: those that t7fast knows have the fields {known}"
