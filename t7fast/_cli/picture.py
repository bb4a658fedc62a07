"""`t7fast show`."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from .._base.errors import import_extra
from .._convert.pictures import Request, draw
from .._lazy.file import file_of
from .._write.output import writing
from .common import look_up, read_first, require_replaceable
from .process import report, tidy_on_signals
from .read_options import options_of, positive


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("show", help="draw the first images or filters as a grid")
    parser.add_argument("file", metavar="FILE", help="a .t7 file, or - for standard input")
    parser.add_argument("key", metavar="KEY", help="a tensor or picture, a list or column of them, or a layer")
    parser.add_argument("output", metavar="OUT", help="ends in .png")
    parser.add_argument("--count", type=positive, default=64, metavar="N", help="how many (default: %(default)s)")
    parser.add_argument("--image-shape", type=_shape, metavar="SHAPE", help="of one image, such as 3,32,32 or 28,28")
    parser.add_argument("--channels", choices=("first", "last"), help="where they lie (default: told by the shape)")
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")
    parser.set_defaults(refuse=parser.error)
    return parser


def _shape(text: str) -> tuple[int, ...]:
    if text.count(",") not in (1, 2):
        raise ArgumentTypeError(f"expected two sizes or three, such as 3,32,32, not {text!r}")
    return tuple(positive(size.strip()) for size in text.split(","))


def run(arguments: Namespace) -> int:
    if os.path.splitext(arguments.output)[1].lower() != ".png":
        arguments.refuse("OUT must end in .png")
    require_replaceable(arguments.output, arguments.force)
    image = import_extra("PIL.Image", "images", "drawing images")
    options, channels_last = options_of(arguments), {"first": False, "last": True}.get(arguments.channels)
    request = Request(arguments.count, arguments.image_shape, channels_last, options.encoding or "utf-8")
    with file_of(read_first(arguments.file, options)) as file:
        pixels, caption = draw(look_up(file, arguments.key, keep_columns=True), request)
    with tidy_on_signals(), writing(arguments.output, arguments.force) as output:
        image.fromarray(pixels).save(output, "PNG")
    report("note", f"drew {caption}")
    return 0
