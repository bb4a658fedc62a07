"""Finds the images in a tensor or a list, and lays the first of them out as a grid."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error, import_extra
from .._base.text import counted, printable
from .._lazy.column import Column
from .._objects.encoded import encoding_of, stored_bytes
from .._objects.instances import FieldAccess
from .._objects.values import SCALAR_TYPES, LuaFunction, describe, describe_key, entries, is_tensor

MAX_PIXELS = 50_000_000  # Of the grid. With stride 0, a tiny file can hold an image of any size.
MAX_ENCODED_SIZE = 8 * MAX_PIXELS
LEAST_CELL = 64  # Smaller images are enlarged by a whole factor.
MIN_FLAT_SIDE = 8
GAP, GAP_COLOUR, NAN_COLOUR = 2, (48, 56, 80), (255, 0, 255)

Shape = tuple[int, ...]


class Request(NamedTuple):
    cells: int  # How many to draw at most.
    image_shape: Shape | None = None  # Of one image, where the tensor's own shape does not tell it.
    channels_last: bool | None = None
    text_encoding: str = "utf-8"  # By which the file's strings were decoded.


class EncodedPicture:
    """A JPEG or a PNG, of which only the header has been read. `[:]` decodes it, to bytes with channels last."""

    def __init__(self, data: bytes, format_name: str, place: str) -> None:
        self._subject = f"the {format_name} {place}"
        pillow = import_extra("PIL.Image", "images", "drawing images")
        with self._blamed(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns from half of its limit, which is over that of the grid.
            self._picture = pillow.open(io.BytesIO(data), formats=[format_name])
        self.shape = self._picture.height, self._picture.width, 3

    def __getitem__(self, everything: slice) -> NDArray[np.uint8]:
        with self._blamed(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of transparency, which is dropped.
            if self._picture.mode.startswith("I"):  # Grey in 16 bits, which `convert` would clip.
                return np.asarray(np.dstack([np.asarray(self._picture) >> 8] * 3), np.uint8)
            return np.asarray(self._picture.convert("RGB"))

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise many kinds.
            kind = type(error).__name__
            if kind == "DecompressionBombError":
                raise T7Error(f"{self._subject} is over the limit of {MAX_PIXELS:,} pixels") from None
            reason = "its header cannot be read" if kind == "UnidentifiedImageError" else printable(str(error), 200)
            raise T7Error(f"{self._subject} is damaged: {reason}") from None


class Image(NamedTuple):
    """One that has not been read: `tensor[place]` has its elements."""

    tensor: Any
    place: tuple[Any, ...]
    shape: Shape  # Of two axes or three.
    channels_last: bool

    @property
    def size(self) -> Shape:
        return self.shape[:2] if self.channels_last else self.shape[-2:]

    @property
    def channels(self) -> int:
        return 1 if len(self.shape) == 2 else self.shape[-1 if self.channels_last else 0]

    @property
    def planes(self) -> int:
        """The cells that it takes. Channels that are not colours are drawn one by one."""
        return 1 if self.channels == 3 else self.channels

    def read(self, limit: int) -> list[NDArray[Any]]:
        """Its first cells, each of height, width, and one channel or three."""
        values = np.asarray(self.tensor[self.place] if self.place else self.tensor[:]).reshape(self.shape)
        if values.ndim == 2:
            return [values[:, :, None]]
        values = values if self.channels_last else values.transpose(1, 2, 0)
        return [values] if self.channels == 3 else [values[:, :, [at]] for at in range(min(self.channels, limit))]


def draw(value: Any, request: Request) -> tuple[NDArray[np.uint8], str]:
    """The RGB pixels of the grid, and a sentence on what they show."""
    images, count = [], 0
    for image in _images(value, request):
        images.append(image)
        count = min(count + image.planes, request.cells)
        if count == request.cells:
            break
    if not images:
        raise T7Error(f"there are no images there, only {describe(value)}")
    height, width = (max(image.size[axis] for image in images) for axis in (0, 1))
    zoom, columns = max(LEAST_CELL // max(height, width), 1), math.ceil(math.sqrt(count))
    down, across = height * zoom + GAP, width * zoom + GAP
    extent = math.ceil(count / columns) * down + GAP, columns * across + GAP
    if max(math.prod(extent), sum(math.prod(image.shape) for image in images) // 3) > MAX_PIXELS:
        raise T7Error(
            f"{count:,} images of {height:,} x {width:,} are over the limit of {MAX_PIXELS:,} pixels. Lower --count."
        )
    cells = list(islice((cell for image in images for cell in image.read(count)), count))
    are_pictures = all(isinstance(image.tensor, EncodedPicture) for image in images)
    low, high = (0, 255) if are_pictures else _range_of(cells)
    grid = np.full((*extent, 3), GAP_COLOUR, np.uint8)
    for position, cell in enumerate(cells):
        pixels = _shaded(cell, low, high).repeat(zoom, 0).repeat(zoom, 1)
        top, left = GAP + position // columns * down, GAP + position % columns * across
        grid[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
    kind = "image" if all(image.planes == 1 for image in images) else "channel"
    size = f"{height} x {width}"
    if any(image.size != (height, width) for image in images):
        size = f"up to {size}"
    return grid, f"{counted(count, kind)} of {size}, with {low:.4g} as black and {high:.4g} as white"


def _images(value: Any, request: Request) -> Iterator[Image]:
    if isinstance(value, FieldAccess):
        yield from _filters(value, request)
    elif isinstance(value, Column):
        for row in range(len(value)):
            yield from _images_of_value(value._items(slice(row, row + 1))[0], request, f"in row {row}")
    elif is_tensor(value) or encoding_of(value, request.text_encoding):
        yield from _images_of_value(value, request, None)
    elif not isinstance(value, (*SCALAR_TYPES, LuaFunction)):
        for key, entry in entries(value):
            yield from _images_of_value(entry, request, f"in entry {describe_key(key)}")


def _images_of_value(value: Any, request: Request, entry: str | None) -> Iterator[Image]:
    """Raw pixels may begin as a picture does, so with a given shape a tensor is taken for those."""
    format_name = encoding_of(value, request.text_encoding)
    if format_name is None or (
        is_tensor(value) and request.image_shape and not len(value) % math.prod(request.image_shape)
    ):
        yield from _images_of_tensor(value, request, is_entry=entry is not None)
        return
    if len(value) > MAX_ENCODED_SIZE:
        raise T7Error(f"the {format_name} {entry or 'there'} is over the limit of {MAX_ENCODED_SIZE:,} bytes")
    picture = EncodedPicture(stored_bytes(value, request.text_encoding), format_name, entry or "there")
    yield Image(picture, (), picture.shape, channels_last=True)


def _filters(layer: FieldAccess, request: Request) -> Iterator[Image]:
    """SpatialConvolutionMM keeps each filter flat, and its shape in other fields."""
    fields = layer.__t7_fields__
    if is_tensor(weight := fields.get("weight")):
        shape = tuple(fields.get(name) for name in ("nInputPlane", "kH", "kW"))
        if weight.ndim == 2 and request.image_shape is None and all(type(size) is int and size > 0 for size in shape):
            request = request._replace(image_shape=shape)
        yield from _images_of_tensor(weight, request._replace(channels_last=bool(request.channels_last)))


def _images_of_tensor(tensor: Any, request: Request, is_entry: bool = False) -> Iterator[Image]:
    if not is_tensor(tensor):
        raise T7Error(f"an entry there is {describe(tensor)}, not an image. Name a tensor, or a column: images/*/data")
    if tensor.dtype.kind == "c":
        raise T7Error(f"{describe(tensor)} is complex, and cannot be drawn")
    if 0 in tensor.shape:
        return
    shape, before, after = _split(tensor, request.image_shape, is_entry)
    is_last = len(shape) == 3 and (
        _has_channels_last(shape) if request.channels_last is None else request.channels_last
    )
    for number in range(math.prod(before or after)):
        index = tuple(map(int, np.unravel_index(number, before or after))) if before or after else ()
        yield Image(tensor, (..., *index) if after else index, shape, is_last)


def _split(tensor: Any, given: Shape | None, is_entry: bool) -> tuple[Shape, Shape, Shape]:
    """The shape of an image, and the axes before it or after it that count the images."""
    shape: Shape = tensor.shape
    if given is not None:
        for axis in reversed(range(len(shape))):
            if math.prod(shape[axis:]) == math.prod(given):
                return given, shape[:axis], ()
        for axis in range(1, len(shape)):
            if math.prod(shape[:axis]) == math.prod(given):
                return given, (), shape[axis:]
        raise T7Error(f"{describe(tensor)} does not divide into images of {','.join(map(str, given))}")
    if len(shape) > 3 or (len(shape) == 3 and (shape[0] == 3 or shape[2] == 3)):
        return shape[-3:], shape[:-3], ()
    if len(shape) == 3:
        return (shape, (), ()) if shape[2] == 1 else (shape[1:], shape[:1], ())
    is_one_image = len(shape) == 2 and (is_entry or shape[0] == shape[1])
    if not is_one_image and shape[0] == 3072 and _flat_image(shape[-1]) not in ((28, 28), (3, 32, 32)):
        return (3, 32, 32), (), shape[1:]  # CIFAR's batches have an image in each column.
    if not is_one_image and (flat := _flat_image(shape[-1])):
        return flat, shape[:-1], ()
    if is_one_image:
        return shape, (), ()
    raise T7Error(
        f"the shape of the images in {describe(tensor)} cannot be told. Give that of one, as in --image-shape 3,32,32"
    )


def _flat_image(size: int) -> Shape | None:
    """The square image, grey or RGB, that has this many elements. No number is both."""
    for channels in ((), (3,)):
        side = math.isqrt(size // math.prod(channels))
        if side >= MIN_FLAT_SIDE and math.prod((*channels, side, side)) == size:
            return (*channels, side, side)
    return None


def _has_channels_last(shape: Shape) -> bool:
    """Torch7 has them first. [64, 3, 3] and [64, 1, 1] are filters, whose last axis is a width."""
    return shape[0] not in (1, 3) and shape[2] in (1, 3, 4) and shape[1] > 4


def _range_of(cells: list[NDArray[Any]]) -> tuple[float, float]:
    """The values for black and white: the usual ones of a picture if the cells look like one, else their extremes."""
    finite = [values for cell in cells if (values := cell[np.isfinite(cell)]).size]
    low = min((float(values.min()) for values in finite), default=0)
    high = max((float(values.max()) for values in finite), default=1)
    for white in (1, 255):
        if low >= 0 and white / 4 < high <= white:
            return 0, white
    return (low, high) if low < high else (low, 0) if low < 0 else (0, high or 1)


def _shaded(cell: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    scale = max(abs(low), abs(high))  # Or the distance between two huge doubles would overflow.
    with np.errstate(all="ignore"):
        levels = (cell.astype(np.float64) / scale - low / scale) / (high / scale - low / scale)
    shades = np.rint(np.nan_to_num(levels.clip(0, 1)) * 255)
    return np.where(np.isnan(cell).any(axis=2, keepdims=True), NAN_COLOUR, shades).astype(np.uint8)
