"""Everything about a sparse matrix but its values."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.tracer import Constant, Unsupported
from wengert.primitives.patterns import Indices, Pattern, digest

FORMATS = ("csr", "csc", "coo", "dia", "bsr", "lil", "dok")
CLASSES: list[Any] = [
    getattr(sparse, f"{f}_{kind}") for f in FORMATS for kind in ("array", "matrix")
]
INDEX_FIELDS = {"coo": ("coords",), "dia": ("offsets",)}
INDEX_FIELDS |= dict.fromkeys(("csr", "csc", "bsr"), ("indices", "indptr"))  # type: ignore[arg-type]


class MalformedMatrix(TraceError, ValueError):
    """SciPy would read outside its arrays."""


def class_of(cls: type) -> Any:
    """SciPy's own class, of which this may be a subclass."""
    return next(base for base in cls.__mro__ if base in CLASSES)


def format_of(cls: type) -> str:
    return str(class_of(cls).__name__[:3])


class Frame(Constant):
    """A class, a shape, index arrays, and the shape of `data`. Equal frames are one object.

    LIL and DOK have no such arrays, and borrow those of COO.
    """

    _known: weakref.WeakValueDictionary[Hashable, Frame] = weakref.WeakValueDictionary()
    cls: Any
    shape: tuple[int, ...]
    indices: tuple[Indices, ...]
    data_shape: tuple[int, ...]

    def __new__(
        cls, kind: type, shape: Sequence[int], indices: Sequence[Any], data_shape: Sequence[int]
    ) -> Frame:
        if len(shape) > 2:
            raise Unsupported("a sparse array has more than two axes")
        fields = class_of(kind), tuple(map(int, shape)), tuple(data_shape)
        key = *fields, digest(*indices)
        if (found := cls._known.get(key)) is None:
            found = super().__new__(cls)
            found.cls, found.shape, found.data_shape = fields
            found.indices = tuple(indices)
            if problem := found._problem():
                raise MalformedMatrix(f"a {kind.__name__} is malformed", current.location, problem)
            cls._known[key] = found
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.cls, self.shape, self.indices, self.data_shape)

    @staticmethod
    def of(real: Any) -> tuple[Frame, NDArray[Any]]:
        """The frame and the flat data of a real matrix that nothing else will change."""
        held = real.tocoo() if real.format in ("lil", "dok") else real
        fields = [getattr(held, name) for name in INDEX_FIELDS[held.format]]
        indices = fields[0] if held.format == "coo" else fields
        return Frame(type(real), real.shape, indices, held.data.shape), held.data.ravel()

    @property
    def format(self) -> str:
        return format_of(self.cls)

    @property
    def size(self) -> int:
        """Of `data`, which in DIA has padding."""
        return math.prod(self.data_shape)

    @property
    def is_matrix(self) -> bool:
        return issubclass(self.cls, sparse.spmatrix)

    def _problem(self) -> str:
        if any(x.ndim != 1 or x.dtype.kind not in "iu" for x in self.indices):
            return "an index array is not a vector of integers"
        if len(self.data_shape) != {"dia": 2, "bsr": 3}.get(self.format, 1):
            return f"its data has shape {self.data_shape}"
        if len(self.indices[0]) != self.data_shape[0]:
            return "its indices and its data differ in length"
        if self.format == "dia":
            return "an offset is repeated" * (len(set(self.indices[0])) < len(self.indices[0]))
        bounded = list(zip(self.indices, self.shape))
        if self.format in ("csr", "csc", "bsr"):
            (indices, starts), block = self.indices, self.data_shape[1:] or (1, 1)
            m, n = (size // b for size, b in zip((1, *self.shape)[-2:], block))
            major, minor = (n, m) if self.format == "csc" else (m, n)
            if len(starts) != major + 1 or starts[0] != 0 or starts[-1] > len(indices):
                return "its indptr does not fit its shape and its indices"
            if (starts[1:] < starts[:-1]).any():
                return "its indptr decreases"
            bounded = [(indices[: starts[-1]], minor)]
        elif len(self.indices) != len(self.shape) or len(set(map(len, self.indices))) > 1:
            return "its index arrays do not match"
        is_outside = any(len(x) and (x.min() < 0 or x.max() >= n) for x, n in bounded)
        return "an index is out of range" * is_outside

    def real(self, data: NDArray[Any]) -> Any:
        """SciPy's matrix, with index arrays of its own."""
        data, indices = np.reshape(data, self.data_shape), tuple(x.copy() for x in self.indices)
        if self.format in ("lil", "dok"):
            coo = sparse.coo_matrix if self.is_matrix else sparse.coo_array
            return coo((data, indices), self.shape).asformat(self.format)
        return self.cls((data, indices) if self.format == "coo" else (data, *indices), self.shape)

    def ones(self, dtype: Any = float) -> Any:
        """What SciPy makes of this has the frame of any result in which nothing cancels."""
        return self.real(np.ones(self.size, dtype))

    @cached_property
    def _entries(self) -> tuple[Pattern, Indices | None]:
        coords, slots = self.indices, None
        if self.format not in ("coo", "lil", "dok"):
            numbered = self.real(np.arange(1, self.size + 1)).tocoo(copy=False)
            coords, slots = numbered.coords, numbered.data - 1
            slots = None if np.array_equal(slots, np.arange(self.size)) else slots
        rows = coords[0] if len(coords) == 2 else np.zeros_like(coords[0])
        return Pattern((1, *self.shape)[-2:], rows, coords[-1]), slots  # type: ignore[arg-type]

    @property
    def pattern(self) -> Pattern:
        """An array with one axis counts as a row."""
        return self._entries[0]

    @property
    def slots(self) -> Indices | None:
        """Where each entry of the pattern is in the flat data. None if they are the same."""
        return self._entries[1]

    @cached_property
    def summed(self) -> Frame:
        """After `sum_duplicates`."""
        real = self.ones(bool)
        if self.format == "coo":  # The same order, much more quickly.
            real = real.tocsr().tocoo()
        elif self.format in ("csr", "csc", "bsr"):
            real.sum_duplicates()
        return Frame.of(real)[0]

    def only(self, kept: NDArray[Any]) -> Frame:
        """With some of its data, in the same order. It is not for DIA or BSR."""
        indices = [x[kept] for x in self.indices[: 1 if self.format in ("csr", "csc") else 2]]
        if self.format in ("csr", "csc"):
            starts = self.indices[1]
            indices.append(np.concatenate([[0], np.cumsum(kept)])[starts].astype(starts.dtype))
        return Frame(self.cls, self.shape, indices, indices[0].shape)
