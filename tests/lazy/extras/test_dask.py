import os
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support.system import linux_only, run_python

import t7fast

DATA = np.arange(6_000_000, dtype=np.float32).reshape(6000, 1000) % 251


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_the_client_copies_nothing(t7_file):
    tensor = t7fast.open(t7_file(DATA)).root
    da.from_array(tensor, chunks=100)  # Imports whatever it needs.
    tracemalloc.start()
    array = da.from_array(tensor, chunks=(1000, -1))
    graph = pickle.dumps(array.dask)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 1e6, len(graph) < 10_000) == (True, True)


def test_the_token_follows_the_file_the_key_and_the_options(t7_file):
    path = t7_file({"a": np.arange(9), "b": np.arange(9)})

    def name(key, **options):
        return da.from_array(t7fast.open(path, **options)[key]).name

    first = name("a")
    script = "import sys, t7fast, dask.array as da; print(da.from_array(t7fast.open(sys.argv[1])['a']).name)"
    assert first == name("a") == run_python(script, path)
    assert len({first, name("b"), name("a", long_dtype=np.int32)}) == 3
    t7_file({"a": np.arange(1, 10), "b": np.arange(9)}).replace(path)
    assert name("a") != first


@linux_only
def test_each_worker_maps_the_file(client, t7_file):
    path = str(t7_file({"train": {"data": DATA}}))
    array = da.from_array(t7fast.open(path)["train/data"], chunks=(500, -1))
    np.testing.assert_array_equal(array.sum(axis=1).compute(), DATA.sum(axis=1))

    def read_and_look(tensor):
        row = tensor[7]
        with open("/proc/self/maps") as maps:
            return os.getpid(), row[0], path in maps.read()

    tensor = t7fast.open(path)["train/data"]
    reports = [
        client.submit(read_and_look, tensor, workers=[worker], pure=False).result() for worker in client.nthreads()
    ]
    assert len({pid for pid, _, _ in reports} - {os.getpid()}) == 2
    assert [report[1:] for report in reports] == [(DATA[7, 0], True)] * 2


def test_shards_and_columns_on_a_cluster(client, t7_file):
    parts = np.split(DATA[:30, :8], [7, 19])
    files = [t7fast.open(t7_file({"x": part.T, "rows": [{"x": row} for row in part]})) for part in parts]
    tensor = da.concatenate([da.from_array(file["x"], chunks=(-1, 5)) for file in files], axis=1)
    column = da.concatenate([da.from_array(file["rows/*/x"], chunks=(4, 3)) for file in files])
    for result in client.compute([tensor.T, column], sync=True):
        np.testing.assert_array_equal(result, DATA[:30, :8], strict=True)


def test_a_worker_reports_a_changed_file(client, t7_file):
    path = t7_file(np.arange(1000))
    array = da.from_array(t7fast.open(path).root, chunks=100)
    os.truncate(path, 10)
    with pytest.raises(t7fast.T7Error, match="has changed"):
        array.sum().compute()
