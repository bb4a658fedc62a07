"""Credentials reach workers and copies, and no message or stored pickle."""

import copy
import io
import multiprocessing
import pickle
import traceback
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cloudpickle
import dask
import dask.array
import fsspec
import numpy as np
import pytest
import torch
from dask.base import normalize_token, tokenize
from distributed import Client, LocalCluster
from support.http_server import Answer, well

import t7fast

ROWS = np.arange(12.0).reshape(4, 3)
CONTENTS = {"x": ROWS, "records": [{"id": 5}, {"id": 6}], "layer": t7fast.torch_class("my.Layer")(size=7)}
OPTIONS = {"storage_options": {"headers": {"X-Key": "SECRET-key"}}}
START_METHODS = [each for each in ("spawn", "forkserver") if each in multiprocessing.get_all_start_methods()]

# For each kind of value: how it is made, how it is read, and what that gives.
KINDS = {
    "file": (t7fast.open, lambda file: file["x"][1, 0], 3),
    "table": (lambda url, **o: t7fast.open(url, **o).root, lambda table: table["x"][1, 0], 3),
    "list": (lambda url, **o: t7fast.open(url, **o)["records"], lambda records: records[1]["id"], 6),
    "instance": (lambda url, **o: t7fast.open(url, **o)["layer"], lambda layer: layer.size, 7),
    "tensor": (lambda url, **o: t7fast.open(url, **o)["x"], lambda tensor: tensor[1, 0], 3),
    "column": (lambda url, **o: t7fast.open(url, **o)["records/*/id"], lambda column: column[1], 6),
    "dataset": (lambda url, **o: t7fast.Dataset(url, "records/*/id", **o), lambda rows: rows[1][0], 6),
    "shards": (lambda url, **o: t7fast.Dataset([url, url], "x", **o), lambda rows: rows[5][0][0], 3),
    "from_files": (lambda url, **o: t7fast.Dataset.from_files([url], "x", **o), lambda rows: rows[0][0][1, 0], 3),
}
EXPECTED = {kind: expected for kind, (_, _, expected) in KINDS.items()}


def make_all(url, **options):
    return {kind: make(url, **options) for kind, (make, _, _) in KINDS.items()}


def read_all(values):
    return {kind: KINDS[kind][1](value) for kind, value in values.items()}


def with_credentials(url):
    return url.replace("http://", "http://SECRET-user:SECRET-password@") + "?signature=SECRET-signature"


def demanding_credentials(request):
    given = "Authorization" in request.headers, request.headers["X-Key"], request.path.partition("?")[2]
    return well(request) if given == (True, "SECRET-key", "signature=SECRET-signature") else Answer(403, {})


def torch_dumps(value):
    torch.save(value, stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        return archive.read("archive/data.pkl")


def all_text_of(error):
    """With the errors behind it, even those that a traceback would hide."""
    if error is None:
        return ""
    text = "".join(traceback.format_exception_only(error)) + repr([error, getattr(error, "filename", None)])
    return text + all_text_of(error.__context__) + all_text_of(error.__cause__)


@pytest.fixture
def public_url(server):
    t7fast.save(server.folder / "a.t7", CONTENTS)
    with zipfile.ZipFile(server.folder / "all.zip", "w") as archive:
        archive.write(server.folder / "a.t7", "a.t7")
    return server.url("a.t7")


@pytest.fixture
def values(server, public_url):
    server.behave = demanding_credentials
    return make_all(with_credentials(public_url), **OPTIONS)


@pytest.mark.parametrize(
    "dumps", [pickle.dumps, lambda value: pickle.dumps(value, 0), pickle._dumps, cloudpickle.dumps, torch_dumps]
)
def test_no_pickler_is_given_them(values, dumps):
    assert b"SECRET" not in dumps(values)
    assert read_all(values) == EXPECTED


@pytest.mark.parametrize("route", ["{}a.t7", "{}all.zip/a.t7", "zip://a.t7::{}all.zip", "simplecache::{}a.t7"])
@pytest.mark.parametrize("lacks", ["password or query", "storage_options"])
def test_a_pickle_says_what_it_lacks_and_reads_nothing(server, public_url, route, lacks):
    url = route.format(public_url.removesuffix("a.t7"))
    if lacks == "storage_options":
        options = {"http": OPTIONS["storage_options"]} if "::" in url else OPTIONS["storage_options"]
        values = make_all(url, storage_options=options)
    else:
        values = make_all(with_credentials(url))
    copies = copy.deepcopy(values)  # They keep the reopened file at hand, and a pickle must not depend on that.
    assert read_all(copies) == EXPECTED
    stored = pickle.dumps(values)
    assert b"SECRET" not in stored
    server.forget()
    for kind, value in pickle.loads(pickle.dumps(pickle.loads(stored))).items():
        with pytest.raises(t7fast.T7Error, match=f"127.0.0.1.*lacks the [^.]*{lacks}.*Open the file again"):
            read_all({kind: value})
    assert not server.requests


def test_what_needs_no_credentials_still_pickles(server, public_url):
    for values in (make_all(public_url), make_all(server.folder / "a.t7", **OPTIONS)):
        assert b"SECRET" not in pickle.dumps(values)
        assert read_all(pickle.loads(pickle.dumps(values))) == EXPECTED


def test_only_the_files_that_need_credentials_are_lost(public_url):
    private_url = with_credentials(public_url)
    dataset = t7fast.Dataset.from_files([public_url, private_url, Path(private_url)], "x")
    assert b"SECRET" not in pickle.dumps(dataset)
    restored = pickle.loads(pickle.dumps(dataset))
    assert (len(restored), restored[0][0].tolist()) == (3, ROWS.tolist())


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_keep_them(values, duplicate):
    assert read_all({kind: duplicate(value) for kind, value in values.items()}) == EXPECTED


@pytest.mark.parametrize("method", START_METHODS)
def test_a_pool_s_workers_get_them_and_store_none(values, method):
    context = multiprocessing.get_context(method)
    with context.Pool(1) as pool:
        assert pool.apply(values["tensor"].__getitem__, [(1, 0)]) == 3
        assert read_all(pool.apply(dict, [values])) == EXPECTED
        assert b"SECRET" not in pool.apply(pickle.dumps, [values])
    with ProcessPoolExecutor(1, context) as pool:
        for dataset in (values["shards"], values["from_files"]):
            assert pool.submit(dataset.__getitem__, 0).result()[0].flat[1] == 1


def test_a_loader_s_workers_get_them(values):
    dataset = torch.utils.data.ConcatDataset([values["dataset"], values["from_files"]])
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=1, multiprocessing_context="spawn", timeout=120)
    assert [np.sum(np.asarray(item)) for [item] in loader] == [5, 6, ROWS.sum()]


def assert_dask_reads(values, **settings):
    held = {kind: dask.delayed(value, traverse=False) for kind, value in values.items()}
    tasks = {kind: dask.delayed(KINDS[kind][1])(value) for kind, value in held.items()}
    read, stored = dask.compute(tasks, dask.delayed(pickle.dumps)(held), **settings)
    assert (read, b"SECRET" in stored) == (EXPECTED, False)
    assert dask.array.from_array(values["tensor"], chunks=2).sum().compute(**settings) == ROWS.sum()


def test_dask_s_processes_get_them_and_store_none(values):
    assert_dask_reads(values, scheduler="processes", num_workers=1)


def test_a_dask_cluster_gets_them_and_stores_none(values):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        assert_dask_reads(values)
        assert client.submit(KINDS["shards"][1], client.scatter(values["shards"])).result() == 3


def test_reprs_and_dask_s_tokens(values):
    for value in values.values():
        assert "SECRET" not in f"{value!r} {value} {normalize_token(value)}"


def test_dask_tells_files_apart_by_their_query(public_url):
    first, second = (make_all(f"{public_url}?id={number}") for number in (1, 2))
    assert [kind for kind in KINDS if tokenize(first[kind]) == tokenize(second[kind])] == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "spoil",
    [
        Path,
        str.encode,
        lambda url: f" {url}",
        lambda url: Path(url + "SECRET" * 1000),
        lambda url: url.replace("a.t7", "missing.t7"),
        lambda url: url.replace("a.t7", "all.zip/missing.t7"),
        lambda url: url.replace("a.t7", "a.t7.zip/missing.t7"),
        lambda url: "zip://missing.t7::" + url.replace("a.t7", "all.zip"),
        lambda url: "zip://a.t7::" + url,
        lambda url: "simplecache::" + url.replace("a.t7", "missing.t7"),
        lambda url: url.replace("http", "file"),
        lambda url: url.replace("http", "memory"),
        lambda url: url.replace("http", "unheard-of"),
    ],
)
def test_errors_and_those_behind_them(public_url, kind, spoil):
    make, read, _ = KINDS[kind]
    with pytest.raises(OSError) as caught:  # noqa: PT011
        read(make(spoil(with_credentials(public_url))))
    assert "SECRET" not in all_text_of(caught.value)


@pytest.mark.parametrize("make", [t7fast.Dataset, t7fast.Dataset.from_files])
def test_files_that_disagree(make, monkeypatch):
    monkeypatch.setattr(type(fsspec.filesystem("memory")), "store", {})
    urls = [f"memory://me:SECRET@store/{dtype}.t7?signature=SECRET" for dtype in ("u1", "f4")]
    for url, dtype in zip(urls, ("u1", "f4"), strict=True):
        fsspec.filesystem("memory").pipe(url, t7fast.dumps({"x": np.ones(2, dtype)}))
    with pytest.raises(t7fast.T7Error, match=r"float32.* in memory://store/f4\.t7") as caught:
        make(urls, "x")[:]
    assert "SECRET" not in all_text_of(caught.value)
