"""The order of a loader's batches: over epochs, across the ranks of `torch.distributed`, and by length."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .selection import Positions


def _rank_and_world_size() -> tuple[int, int]:
    """Asked at each pass, since a loader may be made before its process group."""
    distributed = sys.modules["torch"].distributed
    is_distributed = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if is_distributed else (0, 1)


@dataclass
class BatchOrder:
    """A sampler that yields the rows of each batch. A *step* is one batch on every rank."""

    row_count: int
    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    lengths: Positions | None
    start: int
    as_lists: bool
    _epoch: int | None = None  # Of the next pass. Until the first, `start` decides.

    def __len__(self) -> int:
        step_size = self.batch_size * _rank_and_world_size()[1]
        return self.row_count // step_size if self.drop_last else -(-self.row_count // step_size)

    def set_epoch(self, epoch: int) -> None:
        """As in DistributedSampler, whose users call it before each pass."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        # DataLoader makes iterators that it never uses. So this is a generator, which counts a pass only as it begins.
        (rank, world_size), steps = _rank_and_world_size(), len(self)
        first_epoch, skipped = divmod(self.start, max(steps, 1))
        epoch = first_epoch if self._epoch is None else self._epoch
        self._epoch, self.start = epoch + 1, self.start if epoch < first_epoch else 0
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(self.row_count) if self.shuffle else np.arange(self.row_count)
        order = order[: steps * world_size * self.batch_size]
        if self.lengths is not None:
            order = order[self.lengths[order].argsort(kind="stable")]
        if len(order) < steps * world_size:  # Only a repeated row can give every rank a batch.
            order = np.resize(order, steps * world_size)
        bounds = _bounds(len(order), self.batch_size, world_size)
        # Ranks wait for each other, so those of one step get rows of like length too.
        turns = random.permutation(steps) if self.shuffle and self.lengths is not None else np.arange(steps)
        for batch in (turns[skipped if epoch == first_epoch else 0 :] * world_size + rank).tolist():
            rows = order[bounds[batch] : bounds[batch + 1]]
            yield rows.tolist() if self.as_lists else rows


def _bounds(row_count: int, batch_size: int, world_size: int) -> list[int]:
    """Where each batch begins. The last rows are spread evenly, so that every rank has a batch in every step."""
    full_steps, rest = divmod(row_count, batch_size * world_size)
    short_steps = 0 if not rest else 1 if rest >= world_size else 2
    first_short = (full_steps + bool(rest) - short_steps) * batch_size * world_size
    count = short_steps * world_size
    return [
        *range(0, first_short, batch_size),
        *(first_short + (row_count - first_short) * n // count for n in range(count)),
        row_count,
    ]


def as_tensors(batch: Any) -> Any:
    """What DataLoader's `default_convert` gives. For plain arrays that takes several times as long."""
    import torch

    parts = batch.values() if type(batch) is dict else batch if type(batch) is tuple else [None]
    if not all(type(part) is np.ndarray and part.dtype.kind in "biuf" for part in parts):
        return torch.utils.data.default_convert(batch)  # type: ignore[no-untyped-call]
    tensors = list(map(torch.from_numpy, parts))
    return dict(zip(batch, tensors, strict=True)) if type(batch) is dict else tensors
