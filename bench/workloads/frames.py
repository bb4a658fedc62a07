"""From records to a data frame."""

import pyarrow as pa
import pyarrow.parquet as pq

import t7fast

from .base import Workload
from .objects import Records
from .writing import Convert


class ToArrow(Workload):
    name = "records: to an Arrow table"
    targets = {"parquet": 0.75}

    def __init__(self, inputs):
        super().__init__(inputs)
        self.records = Records(inputs)

    def expected(self):
        return pa.Table.from_pylist(self.records.make())

    def file_for(self, contender):
        if contender == "t7fast":
            return self.records.file_for(contender)
        return self.inputs.file("records.parquet", lambda path: pq.write_table(self.expected(), path))

    def run_t7fast(self):
        return pa.table(t7fast.open(self.path).root)

    def run_parquet(self):
        return pq.read_table(self.path, use_threads=False)

    def check(self, result, contender):
        assert result.equals(self.expected())


class ArrowScaling(ToArrow):
    name = "records: to Arrow, scaling"
    targets = {}
    limits = {"tenfold": 13}
    run_parquet = None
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
