"""From records to a data frame."""

from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from record_kinds import KINDS

import t7fast

from .base import Workload
from .objects import Records
from .writing import Convert


class ToArrow(Workload):
    name = "records: to an Arrow table"
    targets = {"parquet": 0.9}
    is_contested = True
    usual = "parquet_default"
    threads = "Parquet, unless it says one"
    stem = "records"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.records = Records(inputs)

    def expected(self):
        return pa.Table.from_pylist(self.records.make())

    def t7_file(self):
        return self.records.file_for("t7fast")

    def file_for(self, contender):
        if contender in ("t7fast", "uncached"):
            return self.t7_file()
        default = self.inputs.file(f"{self.stem}.parquet", lambda path: pq.write_table(self.expected(), path))
        if contender != "parquet_plain":
            return default
        return self.inputs.file(
            f"{self.stem}.plain.parquet", lambda path: pq.write_table(pq.read_table(default), path, compression="none")
        )

    def run_t7fast(self):
        return pa.table(t7fast.open(self.path).root)

    def run_uncached(self):
        return pa.table(t7fast.open(self.path, cache=False).root)

    def run_parquet(self):
        return pq.read_table(self.path, use_threads=False)

    def run_parquet_default(self):
        return pq.read_table(self.path)

    def run_parquet_plain(self):
        return pq.read_table(self.path, memory_map=True)

    def check(self, result, contender):
        """The Parquet file was written from `expected`, which takes far longer to make again."""
        assert result.equals(pq.read_table(self.file_for("parquet")))


class KindToArrow(ToArrow):
    targets = {"parquet": 0.75}
    is_contested = False
    weighed = set()

    def rows(self):
        random = Random(0)
        return [self.make_row(random, number) for number in range(1, self.inputs.scaled(150_000) + 1)]

    def expected(self):
        def listed(value):  # pyarrow takes only vectors.
            return list(value) if isinstance(value, np.ndarray) and value.ndim > 1 else value

        rows = [{name: listed(value) for name, value in row.items()} for row in self.rows()]
        return pa.Table.from_struct_array(pa.array(rows))

    def t7_file(self):
        return self.inputs.t7(self.stem, lambda: self.arrange(self.rows()))


KINDS_TO_ARROW = [
    type("KindToArrow", (KindToArrow,), {"name": f"to Arrow: {kind}", "stem": f"rows of {kind}",
                                         "make_row": staticmethod(make_row), "arrange": staticmethod(arrange)})
    for kind, (make_row, arrange) in KINDS.items()
]  # fmt: skip


class ArrowScaling(ToArrow):
    name = "records: to Arrow, scaling"
    targets = {}
    limits = {"tenfold": 13}
    is_contested = False
    usual = None
    threads = "none"
    weighed = {"t7fast", "tenfold"}
    run_parquet = run_parquet_default = run_parquet_plain = run_uncached = None
    run_tenfold = ToArrow.run_t7fast

    def file_for(self, contender):
        self.records.count = self.inputs.scaled(Records.full_count) * (10 if contender == "tenfold" else 1)
        return self.records.file_for("t7fast")

    def check(self, result, contender):
        assert result["id"].to_pylist() == list(range(1, self.records.count + 1))


class ToParquet(Convert):
    name = "records, 10 times: convert to Parquet"
    suffix = "parquet"
    max_anonymous = 300e6

    def file_for(self, contender):
        self.scaling = ArrowScaling(self.inputs)
        return self.scaling.file_for("tenfold")

    def read_back(self):
        return pq.read_table(self.output)

    def check_value(self, result, contender):
        self.scaling.check(result, contender)
