"""Named real and complex values, as one real vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.library.families import family_of
from wengert.rules.differences import Vector

_MOST_DIRECTIONS = 64  # With more entries than this, random directions stand for the basis.
_RANDOM_DIRECTIONS = 4  # For each large value.


def is_sparse(x: Any) -> bool:
    return family_of(type(x)) is not None


class _Pattern(NamedTuple):
    make: Callable[[Any], Any]  # A matrix from its entries.
    coords: tuple[Any, ...]

    @staticmethod
    def of(matrix: Any) -> _Pattern:
        family = family_of(type(matrix))
        assert family is not None
        make, entries = family.real_split(matrix)
        numbered = make(np.arange(1.0, len(entries) + 1)).tocoo()
        is_entry = numbered.data != 0  # A format may pad its data.
        places = numbered.data[is_entry].astype(int) - 1

        def padded(values: Any) -> Any:
            data = np.zeros(len(entries), values.dtype)
            data[places] = values
            return make(data)

        return _Pattern(padded, tuple(axis[is_entry] for axis in numbered.coords))

    def entries_of(self, matrix: Any) -> Any:
        if not len(self.coords[0]):
            return np.zeros(0, matrix.dtype)
        return np.ravel(matrix.tocsr()[self.coords])


class Space:
    """A sparse matrix counts by the entries that it stores here, whatever it stores elsewhere."""

    def __init__(self, leaves: dict[str, Any]) -> None:
        self.leaves = leaves
        self.patterns = [_Pattern.of(x) if is_sparse(x) else None for x in leaves.values()]
        self.arrays = self._entries(list(leaves.values()))
        self.point = self.joined(list(leaves.values()))
        self.eps = max((float(np.finfo(x.dtype).eps) for x in self.arrays), default=0.0)
        counts = [x.size * (2 if x.dtype.kind == "c" else 1) for x in self.arrays]
        self.spans = [slice(end - n, end) for n, end in zip(counts, np.cumsum(counts))]

    def _entries(self, leaves: Sequence[Any]) -> list[Any]:
        return [
            np.asarray(x) if p is None else p.entries_of(x) for x, p in zip(leaves, self.patterns)
        ]

    def joined(self, leaves: Sequence[Any]) -> Vector:
        wide = (np.result_type(like, np.float64) for like in self.arrays)
        flat = (np.array(x, t).ravel().view(float) for x, t in zip(self._entries(leaves), wide))
        return np.concatenate([[], *flat])

    def split(self, vector: Vector) -> list[Any]:
        found = []
        for leaf, like, span, pattern in zip(
            self.leaves.values(), self.arrays, self.spans, self.patterns
        ):
            flat = vector[span].copy().view(np.result_type(like, np.float64)).astype(like.dtype)
            if pattern is not None:
                found.append(pattern.make(flat))
            elif isinstance(leaf, np.ndarray):
                found.append(np.empty_like(leaf))
                found[-1][...] = flat.reshape(like.shape)
            else:
                found.append(type(leaf)(flat[0]))
        return found

    def directions(
        self, rng: np.random.Generator, where: Vector | None = None
    ) -> tuple[Vector, list[str]]:
        """Rows, and what each is called. Each lies within one value, since their scales differ."""
        rows: list[Vector] = []
        names: list[str] = []
        n = len(self.point)
        is_small = [
            n <= _MOST_DIRECTIONS or s.stop - s.start <= _RANDOM_DIRECTIONS for s in self.spans
        ]
        for path, span, takes_basis in zip(self.leaves, self.spans, is_small):
            if takes_basis:
                rows += [np.eye(1, n, k)[0] for k in range(span.start, span.stop)]
                names += map(self.describe, range(span.start, span.stop))
                continue
            # In proportion to the entries, so that no step takes a small one across 0. The first
            # gives small ones their full weight, if the shortest step is short beside them all.
            sizes = abs(np.nan_to_num(self.point[span], posinf=0, neginf=0))
            sizes = np.where(sizes > 0, sizes, sizes.mean() or 1) / (sizes.max() or 1)
            for k in range(_RANDOM_DIRECTIONS):
                rows.append(row := np.zeros(n))
                row[span] = rng.choice([-1, 1], len(sizes)) * rng.uniform(0.5, 1, len(sizes))
                row[span] *= sizes if k or sizes.min() < 1e4 * self.eps else 1
                names.append(f"a random combination of {path}")
        return np.reshape(rows, (len(rows), n)) * (1 if where is None else where), names

    def describe(self, k: int) -> str:
        j = next(j for j, span in enumerate(self.spans) if k < span.stop)
        path, like, pattern = list(self.leaves)[j], self.arrays[j], self.patterns[j]
        entry, part = divmod(k - self.spans[j].start, 2 if like.dtype.kind == "c" else 1)
        if pattern is None:
            index = ", ".join(map(str, np.unravel_index(entry, like.shape)))
        else:
            index = ", ".join(str(axis[entry]) for axis in pattern.coords)
        return str(
            path + f"[{index}]" * bool(index) + (".real", ".imag")[part] * (like.dtype.kind == "c")
        )
