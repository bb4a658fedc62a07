"""Everything that reads one scanned file on behalf of its lazy values."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._core.arrays import Arrays
from .._core.build import Builder
from .._core.directory import Directory
from .._core.gather import Gatherer
from .._core.navigate import Navigator
from .._errors import Failure, T7Error
from .._options import Options
from .._source import Source

Index = TypeVar("Index")

# An index outlives its lazy value only if its table is large and was used lately, so that an epoch over millions
# of tables leaves little behind. The latest few are kept whatever their size, and more within a budget.
MIN_KEPT_ENTRIES = 64
ALWAYS_KEPT, MAX_KEPT, MAX_KEPT_ENTRIES = 32, 256, 2_000_000


class Reader:
    """Safe to share between threads. Dropping it releases the file's mapping."""

    def __init__(self, source: Source, directory: Directory, options: Options) -> None:
        self.source = source
        self.directory = directory
        self.options = options
        self.navigator = Navigator(self.directory, options.codec)
        self._parsed: dict[int, Any] = {}
        self.gatherer = Gatherer(self.directory, False, options.long_width, self._parsed)
        self._indexes: dict[tuple[int, type], Any] = {}

    def arrays(self) -> Arrays:
        shares = self.options.mmap is not False
        return Arrays(self.directory, shares, self.options.long_width, self._parsed if shares else None)

    def load(self, number: int) -> Any:
        return Builder(self.arrays(), self.options.codec).build(self.navigator.start(number), nested=True)

    def copy_each(self, offsets: list[int]) -> list[Any]:
        """Values that share no memory with the file or with each other."""

        def copy(offset: int) -> Any:
            arrays = Gatherer(self.directory, False, self.options.long_width, self._parsed)
            arrays.parse_only_shared()
            return Builder(arrays, self.options.codec).build(offset, nested=True)

        return self.navigator.read_each(offsets, copy)

    def index(self, number: int, kind: type, make: Callable[[], Index]) -> Index:
        if self.navigator.size(number) < MIN_KEPT_ENTRIES:
            return make()
        kept: Index | None = self._indexes.pop((number, kind), None)
        self._indexes[number, kind] = index = make() if kept is None else kept
        if kept is None:
            self._forget_stale_indexes()
        return index

    def _forget_stale_indexes(self) -> None:
        entries = 0
        for age, (key, index) in enumerate(reversed(self._indexes.copy().items())):
            entries += len(index)
            if age >= MAX_KEPT or (age >= ALWAYS_KEPT and entries > MAX_KEPT_ENTRIES):
                self._indexes.pop(key, None)

    # `with reader:` turns a failure of the compiled core into a T7Error.

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, Failure):
            raise self.explain(error) from None

    def explain(self, failure: Failure) -> T7Error:
        from .._messages import to_error

        return to_error(failure, self.source, self.directory)
