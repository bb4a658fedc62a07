import os
import pickle
import threading
import time

import numpy as np
import pytest
from support.system import posix_only, run_python
from support.writer import Instance, Store, Tensor, vec

import t7fast
from t7fast._datasets.prefetch import read_ahead

COUNT = 23
IMAGES = np.arange(COUNT * 6, dtype=np.float32).reshape(COUNT, 2, 3)


@pytest.fixture(params=["b64", "be32", "ascii"])
def path(t7_file, request):
    store = Store(IMAGES.reshape(-1))
    return t7_file(
        {
            "images": IMAGES,
            "ids": np.arange(COUNT),
            "views": [Tensor(store, (2, 3), (3, 1), 6 * i + 1) for i in range(COUNT)],
            "ragged": vec([np.arange(i + 1, dtype=np.int32) for i in range(COUNT)]),
            "numbers": list(range(COUNT)),
            "records": [{"name": f"n{i}", "x": Tensor(store, (1,), (1,), i + 1)} for i in range(COUNT)],
            "short": np.arange(3),
        },
        request.param,
    )


def ids(batches):
    return [batch[0].tolist() for batch in batches]


def test_samples(path):
    dataset = t7fast.Dataset(path, "images", "ids", "views", "ragged", "numbers", "records")
    assert len(dataset) == len(list(dataset)) == COUNT
    for image, label, view, ragged, number, record in (dataset[4], dataset[4 - COUNT], dataset.__getitems__([0, 4])[1]):
        assert image.tolist() == view.tolist() == IMAGES[4].tolist()
        assert (label, len(ragged), number, record["name"], record["x"].tolist()) == (4, 5, 4, "n4", [4])
        assert all(array.flags.owndata and array.flags.aligned for array in (view, ragged, record["x"]))
    assert dataset.__getitems__([]) == []


def test_batches_are_stacked_where_shapes_agree(path):
    first, *_, last = t7fast.Dataset(path, "images", "views", "numbers", "ragged", "records").batches(5)
    assert first[0].tolist() == first[1].tolist() == IMAGES[:5].tolist()
    assert (last[2].tolist(), [len(item) for item in last[3]], type(last[4])) == ([20, 21, 22], [21, 22, 23], list)


def test_shuffles_are_reproducible(path):
    dataset = t7fast.Dataset(path, "ids", "images")
    assert ids(dataset.batches(4, shuffle=True, seed=1)) == ids(dataset.batches(4, shuffle=True, seed=1))
    assert ids(dataset.batches(4, shuffle=True, seed=1)) != ids(dataset.batches(4, shuffle=True, seed=2))
    assert all((IMAGES[labels] == images).all() for labels, images in dataset.batches(4, shuffle=True))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("world_size", [1, 2, 3, 30])
def test_ranks_are_disjoint_and_cover_the_data(path, shuffle, world_size):
    def shards(drop_last):
        dataset, options = (
            t7fast.Dataset(path, "ids"),
            {"shuffle": shuffle, "drop_last": drop_last, "world_size": world_size},
        )
        return [ids(dataset.batches(4, rank=rank, **options)) for rank in range(world_size)]

    assert sorted(i for shard in shards(False) for batch in shard for i in batch) == list(range(COUNT))
    assert [list(map(len, shard)) for shard in shards(True)] == [[4] * (COUNT // (4 * world_size))] * world_size


def test_the_transform_gets_each_sample(path):
    dataset = t7fast.Dataset(path, "images", "ids", transform=lambda sample: (sample[0].sum(), sample[1] - 1))
    assert dataset[2] == dataset.__getitems__([2])[0] == (IMAGES[2].sum(), 1)
    assert [column.tolist() for column in next(dataset.batches(2))] == [[15, 51], [-1, 0]]


def test_the_next_batch_is_read_ahead_and_the_thread_ends(path, monkeypatch):
    dataset, reads = t7fast.Dataset(path, "ids"), []
    monkeypatch.setattr(dataset._samples, "read", lambda positions, *_: reads.append(positions) or tuple)
    monkeypatch.setattr("t7fast._datasets.prefetch.MIN_PREFETCH_SECONDS", 0)
    monkeypatch.setattr("t7fast._datasets.prefetch.MAX_WAIT_SECONDS", 60)
    batches = dataset.batches(2)
    next(batches)
    deadline = time.monotonic() + 30
    while len(reads) < 2 and time.monotonic() < deadline:
        time.sleep(0.001)
    batches.close()
    assert len(reads) == 2
    assert not any(thread.name.startswith("t7fast") for thread in threading.enumerate())


@pytest.mark.parametrize("min_seconds", [0, 3600])
def test_only_slow_reads_go_to_the_thread(monkeypatch, min_seconds):
    monkeypatch.setattr("t7fast._datasets.prefetch.MIN_PREFETCH_SECONDS", min_seconds)
    reads = read_ahead(lambda each: (each, threading.current_thread().name == "MainThread"), "abc")
    assert list(reads) == [("a", True), ("b", min_seconds > 0), ("c", min_seconds > 0)]


def test_bad_keys_and_arguments(path):
    with pytest.raises(t7fast.T7Error, match="'images' has 23 items and 'short' has 3"):
        t7fast.Dataset(path, "images", "short")
    with pytest.raises(KeyError, match="its keys are images, ids"):
        t7fast.Dataset(path, "labels")
    with pytest.raises(t7fast.T7Error, match="tensor or a list"):
        t7fast.Dataset(path, "")
    with pytest.raises(IndexError):
        t7fast.Dataset(path, "ragged").__getitems__([COUNT])
    with pytest.raises(ValueError, match="rank"):
        t7fast.Dataset(path, "ids").batches(2, rank=2, world_size=2)
    with pytest.raises(ValueError, match="batch_size"):
        t7fast.Dataset(path, "ids").batches(0)


def test_it_pickles_without_its_data(path):
    pickled = pickle.dumps(t7fast.Dataset(path, "images", "ragged"))
    assert len(pickled) < 2500
    assert pickle.loads(pickled)[1][1].tolist() == [0, 1]


@posix_only
def test_a_forked_worker_notices_truncation(t7_file):
    script = """
        import os, sys, t7fast
        dataset = t7fast.Dataset(sys.argv[1], "")
        os.truncate(sys.argv[1], 0)
        if os.fork() == 0:
            try:
                dataset[-1]
            except t7fast.T7Error as error:
                print(error)
        else:
            os.wait()
    """
    assert "truncated" in run_python(script, os.fspath(t7_file(np.arange(3 << 20))))


def test_a_list_of_numbers_has_one_dtype_in_every_batch(t7_file):
    dataset = t7fast.Dataset(t7_file({"mixed": [1, 2, 2.5, 3], "whole": [1, 2, 3, 4]}), "mixed", "whole")
    assert [(mixed.dtype.kind, whole.dtype.kind) for mixed, whole in dataset.batches(2)] == [("f", "i")] * 2


def test_editing_a_sample_changes_no_other(t7_file):
    store = Store(np.arange(3.0))
    dataset = t7fast.Dataset(t7_file([store, store], "ascii"), "")
    dataset[0][0][:] = 7
    assert dataset[1][0].tolist() == [0, 1, 2]


def test_keys_in_a_list_are_refused(t7_file):
    with pytest.raises(TypeError, match="an argument of its own"):
        t7fast.Dataset(t7_file({"a": [1], "b": [2]}), ["a", "b"])


def test_a_counted_field_of_a_layout_is_refused(t7_file):
    t7fast.register_class("my.Items", layout=["int n", "object[n] items"])
    path = t7_file(Instance("my.Items", lambda writer: (writer.int(1), writer.value(5))))
    with pytest.raises(t7fast.T7Error, match="its class's layout"):
        t7fast.Dataset(path, "items")


class Mirrored(t7fast.Dataset):
    def __len__(self):
        return 2 * super().__len__()

    def __getitem__(self, index):
        (value,) = super().__getitem__(index // 2)
        return -value if index % 2 else value, threading.current_thread().name


def test_a_subclass_makes_its_own_samples_in_the_callers_thread(t7_file):
    dataset = Mirrored(t7_file(np.array([1, 2, 3])), "")
    assert dataset.__getitems__([5, 0]) == [(-3, "MainThread"), (1, "MainThread")]
    assert ids(dataset.batches(4)) == [[1, -1, 2, -2], [3, -3]]
    assert next(dataset.batches(2))[1] == ["MainThread"] * 2


def test_a_subclass_may_change_only_the_length_or_only_whole_batches(t7_file):
    class Short(t7fast.Dataset):
        def __len__(self):
            return 3

    class Doubled(t7fast.Dataset):
        def __getitems__(self, indices):
            return [(2 * value,) for (value,) in super().__getitems__(indices)]

    path = t7_file(np.arange(4))
    assert ids(Short(path, "").batches(2)) == [[0, 1], [2]]
    assert ids(Doubled(path, "").batches(2)) == [[0, 2], [4, 6]]


@posix_only
def test_started_batches_go_on_in_a_forked_child(t7_file):
    script = """
        import os, signal, sys, t7fast
        from t7fast._datasets import prefetch
        prefetch.MIN_PREFETCH_SECONDS = 0
        batches = t7fast.Dataset(sys.argv[1], "").batches(2)
        next(batches)
        if os.fork():
            os.wait()
        signal.alarm(30)
        print([batch.tolist() for (batch,) in batches], flush=True)
    """
    assert run_python(script, os.fspath(t7_file(np.arange(7)))).splitlines() == ["[[2, 3], [4, 5], [6]]"] * 2


def test_a_subclass_that_adapts_samples_and_batches_alike_adapts_each_once(t7_file):
    class Both(t7fast.Dataset):
        def __getitem__(self, index):
            return (super().__getitem__(index)[0] + 1,)

        def __getitems__(self, indices):
            return [(value + 1,) for (value,) in super().__getitems__(indices)]

    class Negating:
        def __getitem__(self, index):
            return (-super().__getitem__(index)[0],)

    class Mixed(Negating, Both):
        pass

    path = t7_file(np.arange(2))
    assert ids(Both(path, "").batches(2)) == [[1, 2]]
    assert ids(Mixed(path, "").batches(2)) == [[-1, -2]]


def test_ctrl_c_does_not_wait_for_a_read_that_hangs():
    script = """
        import threading
        from t7fast._datasets import prefetch
        prefetch.MIN_PREFETCH_SECONDS = 0
        try:
            for _ in prefetch.read_ahead(lambda hangs: hangs and threading.Event().wait(), [False, True]):
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            print("ended")
    """
    assert run_python(script).strip() == "ended"


def test_an_error_in_the_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr("t7fast._datasets.prefetch.MIN_PREFETCH_SECONDS", 0)
    with pytest.raises(ZeroDivisionError):
        list(read_ahead(lambda each: 1 / each, [1, 0]))
