"""torchfile's T7Reader: one object after another from an open file."""

import struct
from typing import Any

from .._attempt import Attempt, has_longs
from .._core.directory import Directory
from .._core.scan import Scan
from .._detect import scan_all, scan_first
from .._dialects import Dialect
from .._errors import T7Error, TruncatedError
from .._load import build
from .._messages import to_error
from .._options import Options
from .._source import Source, from_path_or_stream
from ._types import TorchfileBuilder


class T7Reader:
    """Reads objects from `fileobj`, and the bare values that Lua code wrote between them.

    The width of longs is detected. `force_8bytes_long` insists on 8.
    """

    def __init__(
        self,
        fileobj: Any,
        use_list_heuristic: bool = True,
        use_int_heuristic: bool = True,
        utf8_decode_strings: bool = False,
        force_deserialize_classes: bool | None = None,
        force_8bytes_long: bool = False,
    ) -> None:
        self.f = fileobj
        self.use_list_heuristic = use_list_heuristic
        self.use_int_heuristic = use_int_heuristic
        self.utf8_decode_strings = utf8_decode_strings
        self.force_8bytes_long = force_8bytes_long
        self._options = Options(mmap=False, long_size=8 if force_8bytes_long else None)
        self._source: Source | None = None
        self._origin: int | None = None  # Where the source starts in `f`, if their positions can be kept in step.
        self._offset = 0
        self._width_is_open = not force_8bytes_long  # Until an object has a long in it.
        self._builder: TorchfileBuilder | None = None
        self._scanned: dict[int, tuple[Directory, int]] = {}  # By offset: each object's directory and its end.
        self._dialect = Dialect(False, "little", 4, 8)

    def read_obj(self) -> Any:
        if self._source is None:
            self._start()
        assert self._source is not None
        offset = self._tell()
        directory, end = self._scanned.pop(offset) if offset in self._scanned else self._scan(offset)
        if self._builder is None or self._builder.directory is not directory:
            self._builder = self._builder_for(directory)
            self._builder.remember_all = bool(self._scanned) or end < self._source.memory.size
        value = build(self._builder, offset, self._source)
        self._seek(end)
        return value

    def read_boolean(self) -> bool:
        return self.read_int() == 1

    def read_int(self) -> int:
        return int(self._unpack("i"))

    def read_long(self) -> int:
        return int(self._unpack("q" if self._dialect.long_size == 8 else "i"))

    def read_long_array(self, n: int) -> list[int]:
        return [self.read_long() for _ in range(n)]

    def read_float(self) -> float:
        return float(self._unpack("f"))

    def read_double(self) -> float:
        return float(self._unpack("d"))

    def read_string(self, disable_utf8: bool = False) -> str | bytes:
        data = self._read(self.read_int())
        return data.decode("utf-8", "surrogateescape") if self.utf8_decode_strings and not disable_utf8 else data

    def _read_only_object(self) -> Any:
        attempt = scan_first(from_path_or_stream(self.f, self._options), self._options, stacklevel=4)
        return build(self._builder_for(attempt.directory), attempt.directory.root(0), attempt.source)

    def _builder_for(self, directory: Directory) -> TorchfileBuilder:
        return TorchfileBuilder(directory, self.use_list_heuristic, self.use_int_heuristic, self.utf8_decode_strings)

    def _start(self) -> None:
        origin = self.f.tell() if getattr(self.f, "seekable", bool)() else None
        source = from_path_or_stream(self.f, self._options)
        attempt: Attempt = scan_all(source, self._options)
        if not attempt.is_whole:  # Bare values may lie between the objects, so each is scanned when it is asked for.
            attempt = scan_first(source, self._options, stacklevel=None)
        self._source, self._dialect = attempt.source, attempt.dialect
        self._width_is_open &= not attempt.met_a_long()
        self._origin = origin if attempt.source is source else None
        for directory in attempt.directories:
            starts = [directory.root(position) for position in range(directory.root_count)]
            self._scanned |= {
                start: (directory, end) for start, end in zip(starts, [*starts[1:], directory.end], strict=True)
            }
        self._seek(attempt.directories[0].root(0))

    def _scan(self, offset: int) -> tuple[Directory, int]:
        assert self._source is not None
        assert self._builder is not None
        directory = self._builder.directory
        if offset < directory.end:  # The caller has moved back, and the indices there start afresh.
            directory = Directory(directory.memory, directory.dialect)
        offset = min(offset, self._source.memory.size)
        failure = Scan(directory, self._options.max_depth).one(offset)
        if failure and self._width_is_open:
            earlier = [directory.root(position) for position in range(directory.root_count)]
            narrow = Directory(directory.memory, self._dialect._replace(long_size=4))
            if not any(Scan(narrow, self._options.max_depth).one(start) for start in [*earlier, offset]):
                directory, failure, self._dialect = narrow, None, narrow.dialect
        if failure:
            raise to_error(failure, self._source, directory)
        self._width_is_open &= not has_longs(directory)
        return directory, directory.end

    def _tell(self) -> int:
        return self._offset if self._origin is None else int(self.f.tell()) - self._origin

    def _seek(self, offset: int) -> None:
        self._offset = offset
        if self._origin is not None:
            self.f.seek(self._origin + offset)

    def _read(self, size: int) -> bytes:
        if size < 0 or self._dialect.ascii:
            raise T7Error("a negative length was read" if size < 0 else "bare values are read from binary files only")
        if self._source is None or self._origin is not None:
            data: bytes = self.f.read(size)
        else:
            data = self._source.memory.read(self._offset, size)
            self._offset += len(data)
        if len(data) < size:
            raise TruncatedError(f"the file is truncated: a value needs {size} bytes, but only {len(data)} remain.")
        return data

    def _unpack(self, code: str) -> Any:
        layout = struct.Struct((">" if self._dialect.byteorder == "big" else "<") + code)
        return layout.unpack(self._read(layout.size))[0]
