"""Batches from datasets, in the layouts that people used."""

import inputs
import numpy as np
import pytest

import t7fast

from .base import Workload
from .objects import Ragged

BATCH_SIZE = 256


def shuffled_batches(count):
    """The rows that `Dataset.batches` takes with its default seed."""
    order = np.random.default_rng(0).permutation(count)
    return [order[first : first + BATCH_SIZE] for first in range(0, count, BATCH_SIZE)]


def last_of(batches):
    for batch in batches:  # noqa: B007
        pass
    return batch


class Padded(Workload):
    name = "ragged: padded batches"
    targets = {"ram": 1.5}
    usual = "loop"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.ragged = Ragged(inputs)
        self.count = self.ragged.count

    def file_for(self, contender):
        return self.ragged.file_for("t7fast")

    def prepare(self, contender):
        super().prepare(contender)
        self.lengths = np.array(inputs.ragged_lengths(self.count))
        if contender == "t7fast":
            self.dataset = t7fast.Dataset(self.path, "")
        else:
            self.arrays, self.starts = self.ragged.make(), self.lengths.cumsum() - self.lengths
            self.flat = np.concatenate([*self.arrays, np.zeros(self.lengths.max(), np.int32)])

    def run_t7fast(self):
        return last_of(self.dataset.batches(BATCH_SIZE, shuffle=True, pad_value=0))[0]

    def run_ram(self):
        def padded(rows):
            lengths = self.lengths[rows]
            steps = np.arange(lengths.max())
            return np.where(steps < lengths[:, None], self.flat.take(self.starts[rows, None] + steps, mode="clip"), 0)

        return last_of(map(padded, shuffled_batches(self.count)))

    def run_masked(self):
        windows = np.lib.stride_tricks.sliding_window_view(self.flat, self.lengths.max())
        masks = np.tri(windows.shape[1] + 1, windows.shape[1], -1, np.int32)  # Row n starts with n ones.

        def padded(rows):
            lengths = self.lengths.take(rows)
            batch = windows[self.starts.take(rows)]
            batch *= masks.take(lengths, 0)
            return batch[:, : lengths.max()]

        return last_of(map(padded, shuffled_batches(self.count)))

    def run_loop(self):
        def padded(rows):
            batch = np.zeros((len(rows), self.lengths[rows].max()), np.int32)
            for place, row in enumerate(rows.tolist()):
                batch[place, : len(self.arrays[row])] = self.arrays[row]
            return batch

        return last_of(map(padded, shuffled_batches(self.count)))

    def check(self, result, contender):
        rows = shuffled_batches(self.count)[-1]
        for row, length, padded in zip(rows, self.lengths[rows], result.tolist(), strict=True):
            assert padded == [*range(row, row + length), *[0] * (self.lengths[rows].max() - length)]


class Tables(Workload):
    """A list of tables, each with an image, a label and a name."""

    name = "tables: shuffled batches"
    targets = {"ram": 0.7}
    usual = "ram"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(40_000)

    def columns(self):
        numbers = np.arange(self.count)
        names = np.array([f"face_{number:06d}.jpg" for number in numbers], object)
        return np.ascontiguousarray(inputs.images(self.count)[:, :, :28, :28]), numbers % 10 + 1, names

    def file_for(self, contender):
        def make():
            rows = zip(*self.columns(), strict=True)
            return [{"image": image.copy(), "label": int(label), "name": name} for image, label, name in rows]

        return self.inputs.small_objects_t7("tables", make)

    def prepare(self, contender):
        super().prepare(contender)
        self.data = (
            t7fast.Dataset(self.path, "*/image", "*/label", "*/name") if contender == "t7fast" else self.columns()
        )

    def run_t7fast(self):
        return last_of(self.data[rows] for rows in shuffled_batches(self.count))

    def run_ram(self):
        return last_of([column[rows] for column in self.data] for rows in shuffled_batches(self.count))

    def run_take(self):
        return last_of([column.take(rows, 0) for column in self.data] for rows in shuffled_batches(self.count))

    def check(self, result, contender):
        rows = shuffled_batches(self.count)[-1]
        assert all(np.array_equal(got, column[rows]) for got, column in zip(result, self.columns(), strict=True))


class SelectedRows:
    """Tensors in RAM, as a dataset that gives a whole batch for a list of rows."""

    def __init__(self, torch, columns):
        self.torch, self.tensors = torch, [torch.from_numpy(column) for column in columns]

    def __len__(self):
        return len(self.tensors[0])

    def __getitem__(self, rows):
        index = self.torch.from_numpy(np.array(rows))
        return [tensor.index_select(0, index) for tensor in self.tensors]


class WholeBatches(Workload):
    """Against the same images in RAM, which DataLoader stacks from single samples unless it is told otherwise."""

    name = "images: DataLoader, whole batches"
    targets = {"tensordataset": 5}
    usual = "tensordataset"
    threads = "PyTorch's own"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(50_000)

    def columns(self):
        return {"data": inputs.images(self.count), "labels": np.arange(self.count)}

    def file_for(self, contender):
        return self.inputs.t7("labelled", self.columns)

    def prepare(self, contender):
        super().prepare(contender)
        self.torch = torch = pytest.importorskip("torch")
        data = torch.utils.data
        if contender == "tensordataset":
            dataset = data.TensorDataset(*map(torch.from_numpy, self.columns().values()))
            self.loader = data.DataLoader(dataset, BATCH_SIZE, shuffle=True)
            return
        if contender == "t7fast":
            dataset = t7fast.Dataset(self.path, "data", "labels")
        else:
            dataset = SelectedRows(torch, self.columns().values())
        sampler = data.BatchSampler(data.RandomSampler(dataset), BATCH_SIZE, drop_last=False)
        self.loader = data.DataLoader(dataset, batch_size=None, sampler=sampler)

    def run_t7fast(self):
        return last_of(self.loader)

    run_tensordataset = run_index_select = run_t7fast

    def run_index_select_serial(self):
        """PyTorch's threads can cost more than they save on a batch this small."""
        threads = self.torch.get_num_threads()
        self.torch.set_num_threads(1)
        try:
            return self.run_index_select()
        finally:
            self.torch.set_num_threads(threads)

    def check(self, result, contender):
        images, labels = (tensor.numpy() for tensor in result)
        assert np.array_equal(images, inputs.images(self.count)[labels])


class Normalized(WholeBatches):
    """Against whole batches from tensors in RAM, converted and then worked on in place."""

    name = "images: loader, normalized"
    targets = {"index_select": 1.3}
    mean, std = (125, 123, 114), (63, 62, 67)

    def columns(self):
        return {"data": inputs.images(self.count), "labels": np.arange(1.0, self.count + 1)}

    def file_for(self, contender):
        return self.inputs.t7("labelled-from-one", self.columns)

    def prepare(self, contender):
        Workload.prepare(self, contender)
        self.torch = pytest.importorskip("torch")
        if contender == "t7fast":
            fields = t7fast.Field("data", mean=self.mean, std=self.std), t7fast.Field("labels", from_one=True)
            self.loader = t7fast.Dataset(self.path, *fields).loader(BATCH_SIZE, shuffle=True)
        else:
            self.images, labels = map(self.torch.from_numpy, self.columns().values())
            self.labels = labels.long() - 1

    def normalize(self, batches):
        mean, std = (self.torch.tensor(each, dtype=self.torch.float32).view(3, 1, 1) for each in (self.mean, self.std))
        return last_of((images.float().sub_(mean).div_(std), labels) for images, labels in batches)

    def run_tensordataset(self):
        data = self.torch.utils.data
        return self.normalize(data.DataLoader(data.TensorDataset(self.images, self.labels), BATCH_SIZE, shuffle=True))

    def run_index_select(self):
        return self.normalize(
            (self.images.index_select(0, rows), self.labels.index_select(0, rows))
            for rows in self.torch.randperm(self.count).split(BATCH_SIZE)
        )

    def check(self, result, contender):
        images, labels = (tensor.numpy() for tensor in result)
        mean, std = (np.array(each, np.float32).reshape(3, 1, 1) for each in (self.mean, self.std))
        np.testing.assert_allclose(images, (inputs.images(self.count)[labels] - mean) / std, rtol=3e-7)


class Windows(Workload):
    """char-rnn's text, in windows of 50 characters and the one that follows."""

    name = "text: shuffled windows"
    targets = {"sliding": 0.5}
    usual = "loop"
    size, step = 51, 50

    def text(self):
        return np.random.default_rng(4).integers(1, 66, self.inputs.scaled(20_000_000), np.uint8)

    def file_for(self, contender):
        return self.inputs.t7("characters", self.text)

    def prepare(self, contender):
        super().prepare(contender)
        if contender == "t7fast":
            self.windows = t7fast.Dataset.from_fields(t7fast.open(self.path).root.windows(self.size, self.step))
        else:
            self.windows = np.lib.stride_tricks.sliding_window_view(self.text(), self.size)[:: self.step]

    def run_t7fast(self):
        return last_of(self.windows.batches(BATCH_SIZE, shuffle=True))[0]

    def run_sliding(self):
        return last_of(self.windows[rows] for rows in shuffled_batches(len(self.windows)))

    def run_loop(self):
        return last_of(
            np.array([self.windows[row] for row in rows.tolist()]) for rows in shuffled_batches(len(self.windows))
        )

    def check(self, result, contender):
        starts = shuffled_batches(len(self.windows))[-1] * self.step
        np.testing.assert_array_equal(result, self.text()[starts[:, None] + np.arange(self.size)], strict=True)


class SampleFiles(Workload):
    """A file for each sample, with the name of a picture and ten embeddings."""

    name = "files of one sample"
    targets = {"torchfile": 2}
    usual = "torchfile"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.embeddings = np.arange(1280, dtype=np.float32).reshape(10, 128)
        self.count = inputs.scaled(10_000)

    def prepare(self, contender):
        write = self.inputs.pickle if contender == "pickle" else self.inputs.t7
        self.paths = [
            write(f"sample-{n}", lambda n=n: {"img": f"{n}.jpg", "txt": self.embeddings + n}) for n in range(self.count)
        ]
        for path in self.paths:
            inputs.warm(path)

    def run_t7fast(self):
        dataset = t7fast.Dataset.from_files(self.paths, "txt", "img")
        return last_of(dataset[index] for index in range(len(dataset)))

    def run_torchfile(self):
        import torchfile

        return last_of((sample[b"txt"], sample[b"img"].decode()) for sample in map(torchfile.load, self.paths))

    def run_pickle(self):
        return last_of((sample["txt"], sample["img"]) for sample in map(inputs.unpickle, self.paths))

    def check(self, result, contender):
        assert np.array_equal(result[0], self.embeddings + self.count - 1)
        assert result[1] == f"{self.count - 1}.jpg"
