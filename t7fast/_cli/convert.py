"""`t7fast convert`."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import ExitStack
from typing import Any, BinaryIO

from .._convert.flat import write_npz, write_safetensors
from .._convert.hdf5 import write_hdf5
from .._convert.json_text import write_json
from .._convert.losses import Losses
from .._convert.names import escape
from .._convert.parquet import write_parquet
from .._convert.plan import require_room
from .._convert.t7 import Settings, least_output_size, transcode
from .._lazy.file import file_of
from .._read.document import Document
from .._write.output import replacing, writing
from . import convert_network
from .bus_errors import discard_on_bus_error
from .common import ProgressBar, look_up, read_first, read_whole, require_replaceable
from .read_options import options_of
from .signals import tidy_on_signals
from .streams import report
from .watch import watching

EXPORTERS = {
    ".npz": write_npz,
    ".safetensors": write_safetensors,
    ".h5": write_hdf5,
    ".hdf5": write_hdf5,
    ".json": write_json,
    ".parquet": write_parquet,
}
FORMATS = ".t7, .npz, .safetensors, .h5, .json or .parquet, or for a network .pth, .onnx or .pt2"
T7_SUFFIXES = (".t7", ".t7b", ".t7a", ".net", ".th", ".dat", ".bin", ".asc", ".ascii", ".model", "")


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("convert", help="rewrite a file, or export it to another format")
    parser.add_argument("input", metavar="IN", help="a .t7 file, or - for standard input")
    parser.add_argument("output", metavar="OUT", help=f"ends in {FORMATS}")
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")
    parser.add_argument("--partial", action="store_true", help="if IN is truncated, write what precedes the cut")
    t7 = parser.add_argument_group("to .t7")
    dialect = t7.add_mutually_exclusive_group()
    dialect.add_argument("--ascii", action="store_true", help="write text, which Torch7 reads on any system")
    dialect.add_argument(
        "--long-size", type=int, choices=(4, 8), help="4 for Windows and 32-bit Torch7 (default: as IN)"
    )
    t7.add_argument("--cpu", action="store_true", help="turn GPU tensors into CPU ones, and cudnn layers into nn's")
    t7.add_argument("--c", dest="cpu", action="store_true", help=SUPPRESS)  # It must stay short for --cpu.
    t7.add_argument(
        "--strip-functions", action="store_true", help="remove Lua functions, whose bytecode is not portable"
    )
    t7.add_argument("--contiguous", action="store_true", help="rewrite tensors that are not, so that rows read fast")
    export = parser.add_argument_group("to other formats")
    export.add_argument("--key", help="export only this part, such as train/data")
    convert_network.add_arguments(parser)
    parser.set_defaults(refuse=parser.error)
    return parser


def run(arguments: Namespace) -> int:
    suffix = os.path.splitext(arguments.output)[1].lower()
    settings = Settings(*(getattr(arguments, name) for name in Settings._fields))
    is_network = convert_network.check_arguments(arguments, suffix)
    is_export = is_network or suffix in EXPORTERS
    if is_export and settings != Settings():
        arguments.refuse("--ascii, --long-size, --cpu, --strip-functions and --contiguous apply only to a .t7 output")
    if not is_export and suffix not in T7_SUFFIXES:
        arguments.refuse(f"OUT must end in {FORMATS}, not in {suffix!r}")
    if not is_export and arguments.key is not None:
        arguments.refuse("--key applies only to an export, not to a .t7 output")
    if not is_export and arguments.read_encoding is not None:
        arguments.refuse("--encoding applies only to an export: a .t7 output keeps the bytes of every string")
    if arguments.output == "-":
        arguments.refuse("OUT must be a file")
    require_replaceable(arguments.output, arguments.force)
    # The output is opened after the input is read, so that it gets none of the blame for that. It is put in place
    # only after the watch has ended well.
    with ExitStack() as output, watching(arguments.input):
        read = read_first if is_export else read_whole
        document = read(arguments.input, options_of(arguments, arguments.partial))
        output.enter_context(tidy_on_signals())
        if is_export:
            target = output.enter_context(replacing(arguments.output, arguments.force))
            discard_on_bus_error(target)
            losses, notes = Losses(), []
            if not document.directory.reaches_end:
                losses.add("only the first object in the file is exported", [])
            if is_network:
                notes = convert_network.export_network(document, arguments, suffix, target, output)
            else:
                _export(document, arguments, suffix, target, losses)
            notes = losses.notes() + notes
        else:
            file = output.enter_context(writing(arguments.output, arguments.force))
            if isinstance(file.name, str) and file.name != arguments.output:  # A stream has no temporary file.
                discard_on_bus_error(file.name)
                require_room(file.name, least_output_size(document, settings))
            notes = _transcode(document, settings, file)
        del document  # OUT may be IN, and Windows cannot replace a file that is mapped.
    for note in notes:
        report("note", note)
    return 0


def _transcode(document: Document, settings: Settings, file: BinaryIO) -> list[str]:
    size = document.source.memory.size if settings.ascii == document.dialect.ascii else None
    with ProgressBar(size) as bar:
        return transcode(document, lambda data: bar.update(file.write(data)), settings)


def _export(document: Document, arguments: Namespace, suffix: str, target: str, losses: Losses) -> None:
    key = arguments.key or ""
    with file_of(document) as file:
        root_name = escape(key.strip("/").removesuffix("/*").rpartition("/")[2] or "data")  # For a lone value.
        value = look_up(file, key, keep_columns=suffix == ".parquet")
        with ProgressBar(None if key or file.format.ascii else document.source.memory.size) as bar:
            EXPORTERS[suffix](value, root_name, target, losses, bar.update)
