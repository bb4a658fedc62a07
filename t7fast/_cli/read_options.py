"""The flags that say how to read the input, which every subcommand takes."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from .._base.options import Options
from .._base.text import parse_size


def count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"expected a whole number, 1 or more, not {text!r}")
    return int(text)


def _size(text: str) -> int:
    if not (size := parse_size(text)):
        raise ArgumentTypeError(f"expected a number of bytes, such as 5000000 or 200GB, not {text!r}")
    return size


def _encoding(text: str) -> str:
    try:
        Options(encoding=text)
    except (LookupError, ValueError):
        raise ArgumentTypeError(f"{text!r} is not a text encoding that Python knows") from None
    return text


# By the keyword of `load`. The dialect's flags begin with --read, since `convert --long-size` is about the output.
_ARGUMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "long_size": ("--read-long-size", {"type": int, "choices": (4, 8), "help": "bytes in a long (default: detected)"}),
    "int_size": ("--read-int-size", {"type": int, "choices": (4, 8), "help": "bytes in an int (default: 4)"}),
    "byteorder": ("--read-byteorder", {"choices": ("little", "big"), "help": "of its numbers (default: detected)"}),
    "encoding": ("--encoding", {"type": _encoding, "metavar": "NAME", "help": "of its strings (default: utf-8)"}),
    "max_depth": ("--max-depth", {"type": positive, "metavar": "N", "help": "refuse a file that is nested deeper"}),
    "max_decompressed_size": (
        "--max-decompressed-size",
        {"type": _size, "metavar": "SIZE", "help": "refuse a file that unpacks to more, such as 200GB"},
    ),
}
FLAGS = {keyword: flag for keyword, (flag, _) in _ARGUMENTS.items()}
FLAGS |= {"partial": "`t7fast convert --partial`", "all_objects": "--all-objects"}
FLAGS |= {"mode": "--mode", "instance_norm": "--instance-norm"}


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the input")
    group.add_argument("--all-objects", action="store_true", help="take its top-level objects as one list")
    for keyword, (flag, settings) in _ARGUMENTS.items():
        group.add_argument(flag, dest=f"read_{keyword}", **settings)


def options_of(arguments: Namespace, partial: bool = False) -> Options:
    given = {keyword: getattr(arguments, f"read_{keyword}") for keyword in _ARGUMENTS}
    given = {keyword: value for keyword, value in given.items() if value is not None}
    options = Options(partial=partial, cache=False, **given)  # What it lists or checks must be the file itself.
    return options.with_all_objects(arguments.all_objects)
