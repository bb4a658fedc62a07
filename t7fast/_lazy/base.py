"""What all lazy values share: a position in a file, and how they print and complete at a prompt."""

from collections import deque
from collections.abc import Iterator, KeysView
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

from .._base.errors import T7Error
from .._base.text import join_path, printable, spell_step
from .._decode.build import Builder
from .._objects.listing import Summarize, as_html, as_text
from .._objects.values import SCALAR_TYPES, StandIn, describe_key, first_entries, is_list
from .handles import Handle

MAX_KEYS_SHOWN = 100
MAX_COMPLETIONS, MAX_INNER_KEYS, MAX_POSITIONS, MAX_STEPS = 2000, 100, 40, 8

_UNREADABLE = T7Error, OSError  # A debugger prints whatever it finds, and must get an answer.


class Lazy(StandIn):
    __slots__ = ("__t7_handle__", "__t7_number__", "__weakref__")  # Odd names, which hide no field of an instance.

    def __init__(self, handle: Handle, number: int) -> None:
        self.__t7_handle__ = handle
        self.__t7_number__ = number

    def load(self) -> Any:
        """Build this value as `t7fast.load` does. Edits to it show in no other read."""
        with self.__t7_handle__.reader as reader:
            return reader.load(self.__t7_number__)

    def __t7_load_among__(self, cache: dict[Any, Any]) -> Any:
        with self.__t7_handle__.reader as reader:
            if reader not in cache:
                cache[ExitStack].enter_context(reader)  # The caller reads these views, and so has the guard.
                cache[reader] = Builder(
                    reader.arrays(zero_copy=True), reader.document.options.encoding, remember_all=True
                )
            return cache[reader].build(reader.navigator.start(self.__t7_number__), nested=True)

    def __t7_is_shared__(self) -> bool:
        """Whether the file refers to it more than once."""
        return self.__t7_handle__.shared_values.get(self.__t7_number__) is self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__t7_handle__, self.__t7_number__)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "t7fast", *self.__t7_handle__.token(), self.__t7_number__


# At a prompt


def _outliner() -> Summarize:
    from .outlines import OBJECTS_AT_A_PROMPT, Outliner

    return Outliner(OBJECTS_AT_A_PROMPT)


class Printable:
    """Prints as the start of what `t7fast ls` shows."""

    __slots__ = ()

    def __t7_preview__(self) -> tuple[str, Any]:
        """A title, and the value to list, which is `...` once the file is closed."""
        raise NotImplementedError

    def __repr__(self) -> str:
        try:
            title, value = self.__t7_preview__()
            return f"<{title} (closed)>" if value is ... else as_text(value, f"<{title}>", _outliner())
        except _UNREADABLE as error:
            return f"<{type(self).__name__} that cannot be read: {printable(str(error), 300)}>"

    def _repr_html_(self) -> str | None:
        """With None, Jupyter shows the repr."""
        with suppress(*_UNREADABLE):
            title, value = self.__t7_preview__()
            return None if value is ... else as_html(value, title, _outliner())
        return None


class Keys(KeysView[Any]):
    __slots__ = ()

    def __repr__(self) -> str:
        try:
            shown = [
                printable(repr(key), 80) if isinstance(key, SCALAR_TYPES) else describe_key(key)
                for key in islice(self, MAX_KEYS_SHOWN)
            ]
        except (ValueError, *_UNREADABLE) as error:  # The first is for a closed file.
            return f"<Keys that cannot be read: {printable(str(error), 300)}>"
        if (more := len(self) - len(shown)) > 0:
            shown.append(f"... {more:,} more")
        return f"<Keys [{', '.join(shown)}]>"


def own_keys(value: Any) -> list[Any]:
    """The first keys that a prompt can spell."""
    return [key for key, _ in first_entries(value, MAX_COMPLETIONS) if type(key) in (str, bytes, int)]


def key_paths(root: Any) -> list[str]:
    """Shorter ones first. IPython does not say what has been typed, so this is all that can be completed."""
    return list(islice(_breadth_first(root), MAX_COMPLETIONS))


def _breadth_first(root: Any) -> Iterator[str]:
    pending: deque[tuple[str, Any, int]] = deque([("", root, 1)])
    while pending:
        path, value, steps = pending.popleft()
        limit = MAX_POSITIONS if is_list(value) else MAX_INNER_KEYS if path else MAX_COMPLETIONS
        for key, child in first_entries(value, limit):
            if type(key) in (str, bytes, int):
                step = spell_step(key, lambda _: False)  # Whichever key has that spelling, the path exists.
                yield join_path(path, step)
                if steps < MAX_STEPS:
                    pending.append((join_path(path, step), child, steps + 1))
