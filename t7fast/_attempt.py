"""One scan of a file in one dialect, and the order in which dialects are tried."""

from collections.abc import Iterator
from typing import Literal

from ._core.directory import Directory
from ._core.scan import Scan, reaches_end
from ._dialects import BOM, GENERATOR_SIZES, Dialect
from ._errors import Failure
from ._layouts import KINDS
from ._options import Options
from ._source import Source

# The first value alone; all values, with one set of indices; or all values, as files joined end to end.
Extent = Literal["first", "continued", "restarted"]


class Attempt:
    __slots__ = ("dialect", "directories", "extent", "failure", "is_whole", "source")

    def __init__(
        self, source: Source, dialect: Dialect, options: Options, extent: Extent = "first", parse_text: bool = False
    ) -> None:
        self.source = source
        self.dialect = dialect
        self.extent = extent
        self.directories: list[Directory] = []  # One for each set of indices.
        offset = len(BOM) if dialect.ascii and source.memory.read(0, len(BOM)) == BOM else 0
        while True:
            directory = Directory(source.memory, dialect)
            self.directories.append(directory)
            scan = Scan(directory, options.max_depth, parse_text)
            self.failure: Failure | None = (
                scan.one(offset) if extent == "first" else scan.rest(offset, extent == "restarted")
            )
            self.is_whole = self.failure is None and reaches_end(directory)
            if self.failure is not None or self.is_whole or extent == "first":
                return
            offset = directory.end

    @property
    def directory(self) -> Directory:
        return self.directories[-1]

    @property
    def object_count(self) -> int:
        return sum(directory.object_count for directory in self.directories)

    @property
    def root_count(self) -> int:
        return sum(directory.root_count for directory in self.directories)

    @property
    def ran_out(self) -> bool:
        """Whether it stopped for lack of a believable number of bytes. A count read with the wrong width is huge."""
        return self.failure is not None and self.failure.kind == "truncated" and self.failure.found < 2**32

    def met_a_long(self) -> bool:
        return any(map(has_longs, self.directories))

    def met_a_generator(self) -> bool:
        return any(spec.name == "torch.Generator" for directory in self.directories for spec in directory.classes)


def has_longs(directory: Directory) -> bool:
    return any(KINDS[spec.kind] != "instance" or spec.layout is not None for spec in directory.classes)


def attempts(
    source: Source, dialect: Dialect, options: Options, extent: Extent, done: Attempt | None = None
) -> Iterator[Attempt]:
    """Scans in each dialect that the first bytes leave open and that could end differently, up to a whole one.

    8-byte longs come first, because an 8-byte tensor read with 4 can pass for an empty one. `done` is a scan
    that need not be repeated.
    """
    for long_size in (8,) if dialect.ascii else (options.long_size,) if options.long_size else (8, 4):
        for generator_size in GENERATOR_SIZES:
            candidate = dialect._replace(long_size=long_size, generator_size=generator_size)
            attempt = done if done and done.dialect == candidate else Attempt(source, candidate, options, extent)
            yield attempt
            if attempt.is_whole:
                return
            if not attempt.met_a_generator():
                break
        if not attempt.met_a_long():
            return


def most_plausible(tried: list[Attempt]) -> Attempt:
    """The failed attempt that was probably in the right dialect: it met the most objects, or just ran out of bytes."""

    def plausibility(attempt: Attempt) -> tuple[int, int]:
        assert attempt.failure is not None
        return attempt.object_count, 3 if attempt.ran_out else {"too old": 2, "truncated": 1}.get(
            attempt.failure.kind, 0
        )

    return max((attempt for attempt in tried if attempt.failure is not None), key=plausibility)
