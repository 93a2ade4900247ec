"""Datasets, and batches of their samples, with PyTorch's names."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from wengert.eager import randomness
from wengert.eager.functions import from_numpy, stack
from wengert.eager.tensor import Tensor

__all__ = ["DataLoader", "Dataset", "Subset", "TensorDataset", "default_collate", "random_split"]

Sample = TypeVar("Sample", covariant=True)

# Options of PyTorch's loader, with the values at which they do nothing.
_UNSUPPORTED = {
    "num_workers": 0, "pin_memory": False, "timeout": 0, "worker_init_fn": None,
    "multiprocessing_context": None, "prefetch_factor": None, "persistent_workers": False,
    "pin_memory_device": "", "in_order": True,
}  # fmt: skip


class Dataset(Generic[Sample]):
    """A subclass defines `__getitem__` and `__len__`. Any other object that has them will do."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Each sample is a tuple, with one row of each tensor or array. They are not copied."""

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(map(_shared, tensors))
        shapes = [x.shape for x in self.tensors]
        if () in shapes or len({shape[0] for shape in shapes}) != 1:
            raise ValueError(f"a dataset needs tensors of one length, and not of shapes {shapes}")

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([x[index] for x in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


def _shared(data: Any) -> Tensor:
    if isinstance(data, Tensor):
        return data
    is_plain = type(data) in (np.ndarray, np.memmap) and data.dtype.isnative
    return from_numpy(data) if is_plain else Tensor(data)


class Subset(Dataset[Sample]):
    """The samples of a dataset at these indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, list):
            return self.dataset[[self.indices[k] for k in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Any, lengths: Sequence[float], generator: np.random.Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint random subsets. `lengths` are counts, or fractions that add up to 1."""
    total = len(dataset)
    if any(n < 0 for n in lengths):
        raise ValueError(f"the lengths {list(lengths)} must not be negative")
    counts = [int(n) for n in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for k in range(total - sum(counts)):
            counts[k % len(counts)] += 1
    elif counts != list(lengths) or sum(counts) != total:
        raise ValueError(
            f"the lengths {list(lengths)} are neither counts that add up to {total}, "
            "nor fractions that add up to 1"
        )
    order = _source(generator).permutation(total).tolist()
    ends = itertools.accumulate(counts)
    return [Subset(dataset, order[end - count : end]) for count, end in zip(counts, ends)]


def _source(generator: np.random.Generator | None) -> np.random.Generator:
    if not isinstance(generator, np.random.Generator | None):
        raise TypeError("a generator is NumPy's, such as np.random.default_rng(seed)")
    return randomness.generator() if generator is None else generator


def default_collate(batch: Sequence[Any]) -> Any:
    """Samples of one structure, as one such structure of tensors with a new first axis.

    Strings stay in a list, and a plain tuple becomes a list.
    """
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, Tensor | np.ndarray | np.generic | int | float | complex):
        if len(shapes := dict.fromkeys(map(np.shape, batch))) > 1:
            raise ValueError(
                f"cannot stack samples of shapes {list(shapes)}: pad them in a collate_fn"
            )
        if any(isinstance(x, Tensor) and x.requires_grad for x in batch):
            return stack(batch)
        return Tensor([x._array() if isinstance(x, Tensor) else _unmasked(x) for x in batch])
    if isinstance(first, Mapping):
        if any(sample.keys() != first.keys() for sample in batch):
            raise ValueError(f"the samples of a batch must all have the keys {list(first)}")
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, tuple | list):
        if any(len(sample) != len(first) for sample in batch):
            raise ValueError("the samples of a batch differ in length: pad them in a collate_fn")
        fields = [default_collate(field) for field in zip(*batch)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    raise TypeError(f"cannot make a batch of {type(first).__name__}: give a collate_fn")


def _unmasked(sample: Any) -> Any:
    if isinstance(sample, np.ma.MaskedArray):
        raise TypeError("a tensor has no mask: fill the masked array first")
    return sample


class DataLoader(Generic[Sample]):
    """Iterates over batches of a dataset, in a new order each time if `shuffle`.

    A `sampler` is any iterable of indices, and a `batch_sampler` any iterable of lists of them.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        *,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        drop_last: bool = False,
        generator: np.random.Generator | None = None,
        **others: Any,
    ) -> None:
        for name, value in others.items():
            if name not in _UNSUPPORTED:
                raise TypeError(f"DataLoader has no option {name!r}")
            if value != _UNSUPPORTED[name]:
                raise NotImplementedError(
                    f"{name}={value!r} is not supported: batches are made in the calling thread"
                )
        if not hasattr(dataset, "__getitem__"):
            raise TypeError(f"a dataset must be indexable, and {type(dataset).__name__} is not")
        is_count = isinstance(batch_size, int | np.integer) and not isinstance(batch_size, bool)
        if not is_count or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}")
        if shuffle and sampler is not None:
            raise ValueError("a sampler gives the order, so it excludes shuffle")
        is_batched = batch_size != 1 or shuffle or sampler is not None or drop_last
        if batch_sampler is not None and is_batched:
            raise ValueError("a batch_sampler excludes batch_size, shuffle, sampler and drop_last")
        _source(generator)
        self.dataset, self.batch_size = dataset, operator.index(batch_size)
        self.shuffle, self.drop_last, self.generator = bool(shuffle), bool(drop_last), generator
        self.sampler, self.batch_sampler = sampler, batch_sampler
        self.collate_fn = default_collate if collate_fn is None else collate_fn

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)  # type: ignore[arg-type]
        count = len(self.dataset if self.sampler is None else self.sampler)  # type: ignore[arg-type]
        return count // self.batch_size if self.drop_last else -(-count // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is not None:
            return map(self._batch, self.batch_sampler)
        return map(self._batch, self._chunks(iter(self._order())))

    def _order(self) -> Iterable[Any]:
        if self.sampler is not None:
            return self.sampler
        count = len(self.dataset)
        return _source(self.generator).permutation(count).tolist() if self.shuffle else range(count)

    def _chunks(self, order: Iterator[Any]) -> Iterator[list[Any]]:
        while chunk := list(itertools.islice(order, self.batch_size)):
            if len(chunk) == self.batch_size or not self.drop_last:
                yield chunk

    def _batch(self, indices: Sequence[Any]) -> Any:
        """Tensors are indexed once for the whole batch, unless a subclass has its own samples."""
        dataset = self.dataset
        while type(dataset).__getitem__ is Subset.__getitem__:
            dataset, indices = dataset.dataset, [dataset.indices[k] for k in indices]
        is_plain = type(dataset).__getitem__ is TensorDataset.__getitem__
        if is_plain and self.collate_fn is default_collate:
            return list(dataset[np.asarray(indices)])
        return self.collate_fn([dataset[k] for k in indices])
