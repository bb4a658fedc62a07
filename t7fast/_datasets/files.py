"""Files that hold one sample each."""

from collections.abc import Sequence
from typing import Any

from .._base.options import Options
from .._lazy.base import Lazy
from .._lazy.file import File
from .._lazy.handles import Handle
from .._lazy.keys import KeyPath
from .._lazy.reader import Reader
from .collate import stack, widen_numbers
from .keys import find
from .rows import Positions


class SampleFiles:
    """No file stays open, and nothing is known about one until it is read."""

    def __init__(self, paths: list[str], keys: tuple[KeyPath, ...], options: Options) -> None:
        self._paths = paths
        self._keys = keys
        self._options = options

    def __len__(self) -> int:
        return len(self._paths)

    def sample(self, position: int) -> tuple[Any, ...]:
        handle = Handle.open_briefly(self._paths[position], self._options)
        with handle.reader as reader:
            root, name = File(handle).root, reader.document.source.name
            values = [find(root, key, name) for key in self._keys]
            return tuple([_own_copy(value, reader) for value in values])

    def items(self, positions: Positions) -> Sequence[Sequence[Any]]:
        samples = [self.sample(position) for position in positions.tolist()]
        columns = [[sample[index] for sample in samples] for index in range(len(self._keys))]
        for column in columns:
            widen_numbers(column)
        return columns

    def batch(self, positions: Positions, pad_value: Any) -> tuple[Any, ...]:
        return tuple(stack(items, pad_value) for items in self.items(positions))


def _own_copy(value: Any, reader: Reader) -> Any:
    return reader.copy(reader.navigator.start(value.__t7_number__)) if isinstance(value, Lazy) else value
