"""Finds a file's dialect. Nothing in the file records it, so the scan that accounts for the file decides.

A *trial* is one scan in one dialect. It is *whole* if it meets no fault and leaves only padding over. Its *extent* is
what it scans: the "first" value alone; all values, "continued" with one set of indices or "restarted" as files joined
end to end; or the values at a tuple of offsets.
"""

cimport cython
from libc.stdint cimport int64_t

from .._scan.object_index cimport ObjectIndex
from .._sources.memory cimport Memory

from .._format.cursor import FaultKind
from .._format.dialects import BOM, GENERATOR_SIZES, guess_dialect
from .._format.elements import Kind
from .._scan.scan import Scan

__all__ = ["HEAD_SIZE", "Trial", "detect", "has_longs", "only_value", "trials"]

HEAD_SIZE = 64


@cython.final
cdef class Trial:
    """Making one runs the scan."""

    cdef readonly object source, dialect, extent, failure
    cdef readonly list object_indexes  # One for each set of indices.
    cdef readonly ObjectIndex object_index  # The last of those.
    cdef readonly int64_t start  # Of its values.
    cdef readonly object scan
    cdef readonly bint is_whole

    def __cinit__(self, source, dialect, options, extent="first", parse_text=False):
        cdef Memory memory = source.memory
        self.source, self.dialect, self.extent, self.object_indexes = source, dialect, extent, []
        self.start = len(BOM) if dialect.ascii and memory.read(0, len(BOM)) == BOM else 0
        while True:
            self.object_index = ObjectIndex.__new__(ObjectIndex, memory, dialect)
            self.object_indexes.append(self.object_index)
            self.scan = Scan(self.object_index, options.max_depth, parse_text)
            if extent == "first":
                self.failure = self.scan.one(self.start)
            elif isinstance(extent, tuple):
                self.failure = next(filter(None, map(self.scan.one, extent)), None)
            else:
                self.failure = self.scan.rest(self.start, until_restart=extent == "restarted")
            self.is_whole = self.failure is None and self.object_index.reaches_end
            if self.failure is not None or self.is_whole or extent != "restarted":
                return
            self.start = self.object_index.end

    @property
    def failed_at(self):
        """The offset of the top-level value that has the failure."""
        return max(self.start, self.object_index.end)

    @property
    def object_count(self):
        return sum([object_index.object_count for object_index in self.object_indexes])

    @property
    def root_count(self):
        return sum([object_index.root_count for object_index in self.object_indexes])

    @property
    def ran_out(self):
        """Whether it stopped for lack of a believable number of bytes. A count read with the wrong width is huge."""
        return self.failure is not None and self.failure.kind == FaultKind.TRUNCATED and self.failure.found < 2**32

    def met_a_long(self):
        return any(map(has_longs, self.object_indexes))

    def met_a_generator(self):
        return "torch.Generator" in [spec.name for each in self.object_indexes for spec in each.classes]


def has_longs(ObjectIndex object_index not None):
    return any([spec.kind != Kind.INSTANCE or spec.layout is not None for spec in object_index.classes])


def detect(source, options, extent="first"):
    """The trials that were made, of which only the last can be whole; or none, if the file begins with no tag."""
    dialect = guess_dialect((<Memory?>source.memory).read(0, HEAD_SIZE), options.int_size)
    if dialect is None:
        return []
    if (options.byteorder or options.long_size) and not dialect.ascii:
        dialect = dialect._replace(byteorder=options.byteorder or dialect.byteorder, long_size=options.long_size or 8)
    return trials(source, dialect, options, extent)


cpdef list trials(source, dialect, options, extent):
    """Scans in each dialect that the first bytes leave open and that could end differently, up to a whole one.

    The given dialect comes first. It has 8-byte longs, because an 8-byte tensor read with 4 can pass for an empty one.
    """
    cdef Trial trial
    cdef list tried = []
    while dialect is not None:
        trial = Trial.__new__(Trial, source, dialect, options, extent)
        tried.append(trial)
        dialect = None if trial.is_whole else next_candidate(trial, options)
    return tried


cdef object next_candidate(Trial trial, options):
    dialect = trial.dialect
    if dialect.generator_size != GENERATOR_SIZES[len(GENERATOR_SIZES) - 1] and trial.met_a_generator():
        return dialect._replace(generator_size=GENERATOR_SIZES[GENERATOR_SIZES.index(dialect.generator_size) + 1])
    if dialect.long_size == 8 and not (dialect.ascii or options.long_size) and trial.met_a_long():
        return dialect._replace(long_size=4, generator_size=GENERATOR_SIZES[0])
    return None


def only_value(list tried not None):
    """The last trial's index if it leaves no doubt: one value of known classes fills the file, in no other dialect."""
    cdef Trial trial = tried[len(tried) - 1] if tried else None
    if trial is None or not trial.is_whole or trial.source.cut_short or trial.source.lost_member:
        return None
    cdef ObjectIndex object_index = trial.object_index
    if not (object_index.end == object_index.memory.size and len(trial.object_indexes) == object_index.roots.size == 1):
        return None
    for spec in object_index.classes:
        if not spec.known:
            return None
    return None if len(tried) > 1 and any([each.ran_out for each in tried]) else object_index
