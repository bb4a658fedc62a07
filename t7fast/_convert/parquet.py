"""Export to Parquet, with a row for each sample, written as it is read."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from .._base.errors import T7Error, import_extra
from .._base.pieces import Progress
from .._base.text import escape, join_path, name_of_value, printable, spell_key, valid_unicode
from .._datasets.dataset import Dataset
from .._datasets.field import Field
from .._lazy.column import Column
from .._lazy.file import File
from .._lazy.tensor import LazyTensor
from .._lazy.values import LazyList
from .._objects.values import SCALAR_TYPES, describe, elided, entry_count, is_instance, plain_key, table_of
from .plan import excess_of, require_room
from .selection import MAX_FIELDS, Part, advice, keys_of, names_of, unused_name, weight_of
from .tree import Losses

_WITH_ROWS = LazyTensor | LazyList | Column


class _NoRows(T7Error):
    """A part has no one way to make rows."""

    part: Part


def write_parquet(file: File, parts: Sequence[Part], target: str, losses: Losses, progress: Progress) -> None:
    parquet = import_extra("pyarrow.parquet", "arrow", "Writing Parquet")
    try:
        tables = _tables(parts, losses)
    except _NoRows as error:
        mend = advice(file, error.part, lambda part: next(_tables([part], Losses())), "an .h5 or an .npz")
        raise T7Error(f"Parquet has a row for each sample, but {error}. {mend}", path=error.part.path) from None
    writer, size = None, 0
    try:
        for table in tables:
            size += table.nbytes
            _require_within_limit(size, file._handle.size)
            require_room(target, table.nbytes)
            writer = writer or parquet.ParquetWriter(target, table.schema)
            writer.write(table)
            progress(table.nbytes)
    finally:
        if writer is not None:
            writer.close()


def _tables(parts: Sequence[Part], losses: Losses) -> Iterator[Any]:
    """At least one of Arrow's batches or tables, all with one schema."""
    from .._lazy.arrow import record_batches

    fields = {"/".join(map(escape, name)): part.value for name, part in zip(names_of(parts), parts, strict=True)}
    if len(parts) == 1 and isinstance(value := parts[0].value, LazyList | Column):
        (name,) = fields
        batches = record_batches((value._column() if isinstance(value, LazyList) else value)._rows, name)
    elif len(parts) == 1 and isinstance(table_of(value), Mapping):
        batches = _batches_of(_fields_in(parts[0], losses))
    else:
        for part in parts:
            if not isinstance(part.value, _WITH_ROWS):
                raise _no_rows(part, f"is {describe(part.value)}")
        batches = _batches_of(fields)
    columns = [value for value in fields.values() if isinstance(value, Column)]
    # A dataset pairs its columns by their keys, so any one's are those of all.
    return _with_keys(batches, columns[0]) if columns else batches


def _batches_of(fields: dict[str, Any]) -> Iterator[Any]:
    tensors = [value for value in fields.values() if isinstance(value, LazyTensor)]
    if tensors:  # One row of a view may not fit in memory.
        _require_within_limit(sum(tensor.nbytes for tensor in tensors), tensors[0].__t7_handle__.size)
    with_nulls = {name: Field(value, default=None) if _is_optional(value) else value for name, value in fields.items()}
    return Dataset.from_fields(with_nulls)._record_batches()


def _is_optional(value: Any) -> bool:
    return (
        isinstance(value, Column) and value._survey.first_missing_row is not None and not value._survey.is_all_missing
    )


def _require_within_limit(size: int, input_size: int) -> None:
    if reason := excess_of(size, input_size):
        raise T7Error(f"cannot export to .parquet: {reason}.")


def _fields_in(part: Part, losses: Losses) -> dict[str, Any]:
    """The tensors and lists of one length that make up most of a table such as {data, labels, classes}."""
    table = table_of(part.value)
    if not 0 < entry_count(table) <= MAX_FIELDS or not all(isinstance(key, str) for key in table):
        raise _no_rows(part, f"is {describe(part.value)}")
    values = dict(table)
    groups: dict[int | str, list[str]] = {}  # By their length. A table is a group of its own.
    for key, value in values.items():
        if isinstance(value, _WITH_ROWS) and len(value):
            groups.setdefault(len(value), []).append(key)
        elif isinstance(table_of(value), Mapping):
            groups[key] = [key]
    chosen = max(groups.values(), key=lambda keys: sum(weight_of(values[key]) for key in keys), default=[])
    # Where nothing else has the largest one's length, its first axis may not count the samples.
    if not chosen or not isinstance(values[chosen[0]], _WITH_ROWS) or len(chosen) == 1 < len(groups):
        held = [f"{printable(key, 60)} is {describe(values[key])}" for key in chain(*groups.values())]
        found = f": {', '.join(elided(held, 6))}" if held else ""
        ends = [value.shape[-1] for value in values.values() if isinstance(value, LazyTensor)]
        if len(ends) > 1 == len(set(ends)):
            found += ". If the samples lie on the last axis, give pyarrow.table a t7fast.Dataset with axis=-1"
        raise _no_rows(part, f"is not mostly tensors and lists of one length{found}")
    for key in values:
        if key not in chosen:
            rows = f"{len(values[chosen[0]]):,}"
            losses.add(f"what is no tensor or list of {rows} rows is left out", [join_path(part.path.strip("/"), key)])
    if is_instance(part.value):
        losses.add("class names are left out", [part.path])
    return {escape(key): values[key] for key in chosen}


def _no_rows(part: Part, reason: str) -> _NoRows:
    error = _NoRows(f"{name_of_value(part.path)} {reason}")
    error.part = part
    return error


def _with_keys(batches: Iterator[Any], column: Column) -> Iterator[Any]:
    """Put Lua's keys in the first fields."""
    from .._lazy.arrow import pa

    keys = keys_of(column)
    arrays = {name: pa.array(_one_kind(each, column) if each.dtype == object else each) for name, each in keys.items()}
    start = 0
    for batch in batches:
        named = {unused_name(name, batch.schema.names): each.slice(start, len(batch)) for name, each in arrays.items()}
        yield pa.table([*named.values(), *batch.columns], [*named, *batch.schema.names])
        start += len(batch)


def _one_kind(lua_keys: NDArray[Any], column: Column) -> list[str] | list[bytes]:
    """Strings, or their bytes if one is not valid text. Keys of several kinds are spelled as text."""
    keys = list(map(plain_key, lua_keys))
    texts = list(map(spell_key, keys))
    is_text = valid_unicode(joined := "\n".join(texts)) == joined
    if all(isinstance(key, str) for key in keys):
        encoding = column._rows.handle.options.encoding or "utf-8"
        return texts if is_text else [text.encode(encoding, "surrogateescape") for text in texts]
    if not all(isinstance(key, SCALAR_TYPES) for key in keys):
        problem = "keys that are objects"
    elif not is_text:
        problem = "keys of several kinds, of which some are not UTF-8"
    elif len(set(texts)) < len(set(zip(texts, (isinstance(key, str) for key in keys), strict=True))):
        problem = "two keys that are spelled alike, such as 1 and '1'"
    else:
        return texts
    raise column._rows.refusal(f"has {problem}, which one field cannot hold. Write a .json or an .h5")
