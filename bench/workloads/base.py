from typing import ClassVar

from inputs import warm

CONTENDER_NAMES = {
    "advised": "np.memmap, MADV_WILLNEED",
    "arrow": "Arrow IPC, mapped",
    "bare": "t7fast, bare file",
    "cat_ranges": "fsspec's cat_ranges",
    "csv": "pyarrow's CSV reader",
    "flat": "flat values and offsets",
    "fromfile": "np.fromfile",
    "fromstring": "np.fromstring",
    "index_select": "index_select in RAM",
    "index_select_serial": "index_select in RAM, one thread",
    "isal": "python-isal",
    "loop": "a Python loop in RAM",
    "marshal_paused": "marshal, collector paused",
    "masked": "NumPy's sliding view, masked",
    "memmap": "np.memmap",
    "msgspec_paused": "msgspec, collector paused",
    "npy": ".npy, mapped",
    "numpy": "import numpy",
    "parquet": "Parquet, one thread",
    "parquet_default": "Parquet",
    "parquet_plain": "Parquet, uncompressed",
    "pickle_paused": "pickle, collector paused",
    "ram": "NumPy indexing in RAM",
    "read": "reading the file",
    "read_and_take": "np.fromfile, then take",
    "sliding": "NumPy's sliding view",
    "stdlib": "the standard library",
    "take": "take in RAM",
    "tenfold": "t7fast, 10 times",
    "tensordataset": "TensorDataset in RAM",
    "tofile": "tofile + fsync",
    "torch7": "Torch7",
    "transposed": "NumPy, transposed once",
    "uncached": "t7fast, cache=False",
}


class Workload:
    """One row of the table. Each `run_NAME` method is a contender, and t7fast's comes first."""

    name: ClassVar[str]
    conditions: ClassVar[str] = "warm"
    targets: ClassVar[dict[str, float]] = {}  # How many times faster than each peer t7fast should be.
    usual: ClassVar[str | None] = None  # The peer that people would use. The best one is whichever runs fastest.
    is_contested: ClassVar[bool] = False  # Whether the best peer is so close that `-m contested` should pick the row.
    limits: ClassVar[dict[str, float]] = {}  # How many times t7fast's time and memory a contender may take.
    borrowed: ClassVar[dict[str, str]] = {}  # Peers that do exactly the same in another row, and are run only there.
    slow: ClassVar[set[str]] = set()  # Contenders that take so many seconds that they get only `slow_rounds`.
    slow_rounds: ClassVar[int] = 1
    weighed: ClassVar[set[str]] = {"t7fast"}  # Contenders whose memory is measured, which takes one more run.
    threads: ClassVar[str] = "none"  # Who does work in more than one thread or process.
    margins: ClassVar[dict[str, float]] = {}  # How many seconds longer than each peer t7fast may take.
    max_anonymous: ClassVar[float | None] = None  # In bytes, for t7fast.
    max_rounds: ClassVar[int] = 31
    measures_itself: ClassVar[bool] = False  # Whether a round's time and memory come from `figures_of`.
    compared: ClassVar[str] = "seconds"  # The figure that the ratios are of; or "bytes_read".
    worker_memory = 0  # The most anonymous memory that a run added to any process that it started.

    def __init__(self, inputs):
        self.inputs = inputs

    @classmethod
    def contenders(cls):
        names = [name.removeprefix("run_") for name in dir(cls) if name.startswith("run_") and getattr(cls, name)]
        return sorted(names, key=lambda name: (name != "t7fast", name not in cls.targets))

    def file_for(self, contender):
        """The contender's input, made if need be."""
        raise NotImplementedError

    def prepare(self, contender):
        """Runs once, untimed."""
        self.path = self.file_for(contender)
        warm(self.path)

    def before_round(self, contender):
        """Runs before each round, untimed, once t7fast's cache has been emptied."""

    def figures_of(self, result):
        """What a round measured of itself, by name. Runs after each round, untimed."""
        return {}

    def after_round(self):
        """Runs after each round, untimed."""

    def check(self, result, contender):
        raise NotImplementedError

    def finish(self):
        """Undoes `prepare`."""
