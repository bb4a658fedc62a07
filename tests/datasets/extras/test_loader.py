import json
import subprocess
import sys
from itertools import chain

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.system import linux_only
from torch.utils.data import DataLoader

from t7fast import Dataset, Field, T7Error
from t7fast._datasets import loader


def passes(made, count):
    return [[rows.tolist() for (rows,) in made] for _ in range(count)]


@pytest.fixture
def numbers(t7_file):
    return Dataset(t7_file(np.arange(10)), "")


@pytest.fixture
def sentences(t7_file):
    source = [np.full(n, n, "i4") for n in np.random.default_rng(0).permutation(np.arange(24) % 6 + 2)]
    fields = {"src": Field("src", from_one=True, pad=0), "tgt": Field("tgt", pad=-100), "id": np.arange(24)}
    return Dataset([t7_file({"src": part, "tgt": part}) for part in (source[:5], source[5:])], fields)


def test_it_is_a_data_loader_of_tensors(numbers):
    made = numbers.loader(4)
    assert (type(made), made.dataset, len(made), type(next(iter(made))[0])) == (DataLoader, numbers, 3, torch.Tensor)
    assert passes(made, 2) == [[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]] * 2


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
def test_each_pass_has_a_new_order_and_start_resumes_it(numbers, options):
    whole = passes(numbers.loader(4, shuffle=True, seed=1), 3)
    assert len({str(each) for each in whole + passes(numbers.loader(4, shuffle=True, seed=2), 1)}) == 4
    assert passes(numbers.loader(4, shuffle=True, seed=1, start=4, **options), 2) == [whole[1][1:], whole[2]]


def test_set_epoch_agrees_with_start(numbers):
    whole, resumed = passes(numbers.loader(4, shuffle=True), 3), numbers.loader(4, shuffle=True, start=4)
    for epoch, wanted in ((1, whole[1][1:]), (2, whole[2]), (0, whole[0])):
        resumed.sampler.set_epoch(epoch)
        assert passes(resumed, 1) == [wanted]


@given(st.integers(0, 40), st.integers(1, 5), st.integers(1, 4), st.booleans(), st.booleans(), st.booleans())
def test_ranks_get_equally_many_batches_and_each_row_once(count, size, world_size, shuffle, drop_last, has_lengths):
    ranks, lengths = [], np.arange(count) % 7 if has_lengths else None
    for rank in range(world_size):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(loader, "_rank_and_world_size", lambda rank=rank: (rank, world_size))
            order = loader.BatchOrder(count, size, shuffle, 0, drop_last, lengths, 0, True)
            ranks.append([*iter(order)])
            assert len(ranks[-1]) == len(order)
    batches = list(chain(*ranks))
    rows = sorted(chain(*batches))
    assert all(len(batch) == size if drop_last else 0 < len(batch) <= size for batch in batches)
    if drop_last:
        assert len(set(rows)) == len(rows) == count - count % (size * world_size)
    else:
        assert (set(rows), len(rows)) == (set(range(count)), max(count, len(batches)))


@pytest.mark.parametrize("method", ["spawn", None])
def test_buckets_and_each_fields_padding_under_workers(sentences, method):
    options = {"num_workers": 1, "multiprocessing_context": method}
    batches = list(sentences.loader(8, shuffle=True, bucket_by="src", **options))
    assert sorted(batch["src"].shape[1] for batch in batches) == [3, 5, 7]
    for batch in batches:
        assert ((batch["src"] == 0) == (batch["tgt"] == -100)).all()
        assert (batch["src"][:, 0] + 1 == batch["tgt"][:, 0]).all()


def test_buckets_of_a_selection_by_any_name(t7_file):
    dataset = Dataset(t7_file({"x": [[1] * n for n in (3, 1, 9, 3, 1)]}), Field("x", pad=0)).select([0, 1, 3, 4])
    for name in (0, "x"):
        assert [x.tolist() for (x,) in dataset.loader(2, bucket_by=name)] == [[[1]] * 2, [[1] * 3] * 2]
    with pytest.raises(ValueError, match=r"one of the fields \['x'\]"):
        dataset.loader(2, bucket_by="y")
    with pytest.raises(T7Error, match="no known lengths"):
        Dataset(t7_file([1, 2]), "").loader(2, bucket_by=0)


def test_a_plain_data_loader_gives_the_same_batch(sentences):
    torch.testing.assert_close(next(iter(DataLoader(sentences, 5))), next(iter(sentences.loader(5))))


@pytest.mark.parametrize(
    "transform", [lambda s: (torch.tensor(s[0]), s[0]), lambda s: {"x": torch.tensor([s[0]]), "more": {"y": s[0]}}]
)
def test_what_a_transform_makes_is_stacked_as_by_data_loader(numbers, transform):
    numbers.transform = transform
    torch.testing.assert_close(next(iter(DataLoader(numbers, 4))), next(iter(numbers.loader(4))))


def test_a_transforms_tensors_are_padded(t7_file):
    dataset = Dataset(t7_file([[1], [2, 3]]), "*", transform=lambda sample: (torch.from_numpy(sample[0]),))
    torch.testing.assert_close(next(dataset.batches(2, pad_value=0))[0], torch.tensor([[1, 0], [2, 3]]))


def test_a_collate_fn_gets_the_samples_and_a_subclass_makes_them(numbers, t7_file):
    class Doubled(Dataset):
        def __getitem__(self, index):
            return (2 * super().__getitem__(index)[0],)

    assert next(iter(numbers.loader(2, collate_fn=list))) == [(0,), (1,)]
    assert passes(Doubled(t7_file(np.arange(4)), "").select([3, 1, 0]).loader(2), 1) == [[[6, 2], [0]]]


RANK = """
import json, sys
import torch, torch.distributed as distributed
from t7fast import Dataset, Field

path, store, rank = sys.argv[1:]
dataset = Dataset(path, {"id": Field("*", key_of=0, from_one=True), "words": Field("*", pad=0)})
loaders = [dataset.loader(3, shuffle=True, bucket_by="words", start=start) for start in (0, 6)]
distributed.init_process_group("gloo", init_method=store, rank=int(rank), world_size=2)
seen = [[], []]
for which, epochs in enumerate((3, 2)):
    for _ in range(epochs):
        for batch in loaders[which]:
            distributed.all_reduce(torch.ones(1))  # It would hang if one rank had fewer batches.
            seen[which].append(batch["id"].tolist())
distributed.destroy_process_group()
print(json.dumps(seen))
"""


@linux_only
def test_two_real_ranks_share_each_epoch_and_resume(t7_file, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    path, store = t7_file([[1] * (n + 1) for n in range(19)]), (tmp_path / "store").as_uri()
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, path, store, rank], stdout=subprocess.PIPE) for rank in "01"]
    try:
        (first, first_resumed), (second, second_resumed) = (
            json.loads(rank.communicate(timeout=200)[0]) for rank in ranks
        )
    finally:
        for rank in ranks:
            rank.kill()
    assert (len(first), len(second), first_resumed, second_resumed) == (12, 12, first[6:], second[6:])
    for epoch in (slice(0, 4), slice(4, 8), slice(8, 12)):
        assert sorted(chain(*first[epoch], *second[epoch])) == list(range(19))
    assert all(max(batch) - min(batch) < 3 for batch in first + second)
    assert first[:4] != first[4:8]


def test_rows_without_lengths_cannot_be_bucketed(t7_file):
    for dataset in (Dataset.from_fields([1, [2]]), Dataset(t7_file({"a": 1}), Field("*", key_of=0))):
        with pytest.raises(T7Error, match="no known lengths"):
            dataset.loader(2, bucket_by=0)
