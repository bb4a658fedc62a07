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

# Only large tables keep their index after their lazy value is gone, and only the latest ones, so that an epoch
# over millions of small tables leaves nothing behind.
MIN_KEPT_INDEX = 64
MAX_KEPT_INDEXES = 32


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
        return Arrays(self.directory, self.options.mmap is not False, self.options.long_width, self._parsed)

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
        if self.navigator.size(number) < MIN_KEPT_INDEX:
            return make()
        kept: Index | None = self._indexes.pop((number, kind), None)
        self._indexes[number, kind] = index = make() if kept is None else kept
        for stale in list(self._indexes)[:-MAX_KEPT_INDEXES]:
            self._indexes.pop(stale, None)
        return index

    # `with reader:` turns a failure of the compiled core into a T7Error.

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, Failure):
            raise self.explain(error) from None

    def explain(self, failure: Failure) -> T7Error:
        from .._messages import to_error

        return to_error(failure, self.source, self.directory)
