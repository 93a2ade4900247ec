"""A `scipy.sparse` argument or result, as the vector of its stored values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.optional import imported


def is_sparse(value: Any) -> bool:
    module = imported("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def _summed(matrix: Any) -> Any:
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    return entries


class Stored:
    """Where a matrix has entries, with explicit zeros kept and duplicates summed."""

    def __init__(self, matrix: Any) -> None:
        entries = _summed(matrix)
        self.kind, self.coo_kind, self.shape = type(matrix), type(entries), matrix.shape
        self.options = {"blocksize": matrix.blocksize} if matrix.format == "bsr" else {}
        self.keys = np.sort(np.ravel_multi_index(entries.coords, self.shape))
        self.size = len(self.keys)

    def matrix(self, values: NDArray[Any]) -> Any:
        entries = self.coo_kind((values, np.unravel_index(self.keys, self.shape)), self.shape)
        return self.kind(entries, **self.options)

    def values_of(
        self, given: Any, role: str, batched: bool = False, is_complete: bool = False
    ) -> NDArray[Any]:
        """What a dense or sparse array has at these places. If `is_complete`, that is all of it."""
        if batched:
            return np.array([self.values_of(one, role) for one in given])
        if (shape := np.shape(given)) != self.shape:
            raise ValueError(f"{role} has shape {shape}, and must have shape {self.shape}")
        if not is_sparse(given):
            taken: NDArray[Any] = np.take(np.asarray(given), self.keys)
            return taken
        entries = _summed(given)
        keys = np.ravel_multi_index(entries.coords, self.shape)
        is_kept = np.isin(keys, self.keys)
        if is_complete and entries.data[~is_kept].any():
            raise TypeError(f"{role} has other entries at a nearby point: return it dense")
        values = np.zeros(self.size, entries.dtype)
        values[np.searchsorted(self.keys, keys[is_kept])] = entries.data[is_kept]
        return values

    def scattered(self, array: NDArray[Any], axis: int) -> NDArray[Any]:
        """The array with the matrix's axes in place of the one along its values."""
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        whole = np.zeros((*before, np.prod(self.shape), *after), array.dtype)
        np.moveaxis(whole, axis, 0)[self.keys] = np.moveaxis(array, axis, 0)
        return whole.reshape((*before, *self.shape, *after))
