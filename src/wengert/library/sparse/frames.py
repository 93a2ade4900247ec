"""Everything about a sparse matrix but its values."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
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
COMPRESSED = ("csr", "csc", "bsr")
TABULAR = ("lil", "dok")
INDEX_FIELDS: dict[str, tuple[str, ...]] = {
    "coo": ("coords",),
    "dia": ("offsets",),
    **dict.fromkeys(COMPRESSED, ("indices", "indptr")),
}


class MalformedMatrix(TraceError, ValueError):
    """SciPy would read outside its arrays."""


def class_of(cls: type) -> Any:
    """SciPy's own class, of which this may be a subclass."""
    return next(base for base in cls.__mro__ if base in CLASSES)


def format_of(cls: type) -> str:
    return str(class_of(cls).__name__[:3])


def sibling(cls: type, format: str) -> Any:
    """The class of another format: an array if this is one, and else a matrix."""
    return getattr(sparse, f"{format}_{'matrix' if issubclass(cls, sparse.spmatrix) else 'array'}")


def indices_of(format: str, field: Callable[[str], Any]) -> list[Any]:
    """The index arrays among an object's fields."""
    found = [field(name) for name in INDEX_FIELDS[format]]
    return list(found[0]) if format == "coo" else found


def index_fields(format: str, indices: Sequence[Any]) -> dict[str, Any]:
    """The inverse of `indices_of`."""
    return dict(zip(INDEX_FIELDS[format], [tuple(indices)] if format == "coo" else indices))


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
        cls, kind: type, shape: Sequence[int], indices: Sequence[Any], data_shape: Sequence[Any]
    ) -> Frame:
        if len(shape) > 2:
            raise Unsupported("a sparse array has more than two axes")
        fields = class_of(kind), tuple(map(int, shape)), tuple(data_shape)
        key = *fields, digest(*indices)
        if (found := cls._known.get(key)) is None:
            found = super().__new__(cls)
            found.cls, found.shape, found.data_shape = fields
            found.indices = tuple(map(np.array, indices))  # They may be views of the user's.
            if problem := found._problem():
                raise MalformedMatrix(f"a {kind.__name__} is malformed", current.location, problem)
            cls._known[key] = found
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.cls, self.shape, self.indices, self.data_shape)

    @staticmethod
    def of(real: Any) -> tuple[Frame, NDArray[Any]]:
        """The frame and the flat data of a real matrix."""
        held = real.tocoo() if real.format in TABULAR else real
        indices = indices_of(held.format, partial(getattr, held))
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

    @property
    def rows_and_columns(self) -> tuple[int, int]:
        """An array with one axis counts as a row."""
        return math.prod(self.shape[:-1]), self.shape[-1]

    def _problem(self) -> str | None:
        if any(x.ndim != 1 or x.dtype.kind not in "iu" for x in self.indices):
            return "an index array is not a vector of integers"
        if len(self.data_shape) != {"dia": 2, "bsr": 3}.get(self.format, 1):
            return f"its data has shape {self.data_shape}"
        if len(self.indices[0]) != self.data_shape[0]:
            return "its indices and its data differ in length"
        if self.format == "dia":
            (offsets,) = self.indices
            return "an offset is repeated" if len(set(offsets)) < len(offsets) else None
        if self.format in COMPRESSED:
            return self._problem_of_compressed()
        if [len(x) for x in self.indices] != [self.size] * len(self.shape):
            return "its index arrays do not match"
        return _out_of_range(zip(self.indices, self.shape))

    def _problem_of_compressed(self) -> str | None:
        (indices, starts), block = self.indices, self.data_shape[1:] or (1, 1)
        if not all(b and size % b == 0 for size, b in zip(self.rows_and_columns, block)):
            return "its blocks do not fit its shape"
        m, n = (size // b for size, b in zip(self.rows_and_columns, block))
        major, minor = (n, m) if self.format == "csc" else (m, n)
        if len(starts) != major + 1 or starts[0] != 0 or starts[-1] > len(indices):
            return "its indptr does not fit its shape and its indices"
        if (starts[1:] < starts[:-1]).any():
            return "its indptr decreases"
        return _out_of_range([(indices[: starts[-1]], minor)])

    def real(self, data: NDArray[Any]) -> Any:
        """SciPy's matrix, with index arrays of its own. A constructor might narrow or sort them."""
        data = np.reshape(data, self.data_shape)
        if self.format == "lil":
            return sibling(self.cls, "coo")((data, self.indices), self.shape).tolil()
        made = self.cls(self.shape, dtype=data.dtype)
        if self.format == "dok":
            made._dict.update(zip(self.positions, data))  # Assignment would drop the zeros.
            return made
        vars(made).update(index_fields(self.format, [x.copy() for x in self.indices]), data=data)
        if self.format == "coo":
            made.has_canonical_format = False
        return made

    @property
    def positions(self) -> list[Any]:
        """The keys of a DOK matrix."""
        lines = [x.tolist() for x in self.indices]
        return lines[0] if len(lines) == 1 else list(zip(*lines))

    def ones(self, dtype: Any = float) -> Any:
        """What SciPy makes of this has the frame of any result in which nothing cancels."""
        return self.real(np.ones(self.size, dtype))

    @cached_property
    def _entries(self) -> tuple[Pattern, Indices | None]:
        coords, slots = self.indices, None
        if self.format not in ("coo", *TABULAR):
            numbered = self.real(np.arange(1, self.size + 1)).tocoo(copy=False)
            coords, slots = numbered.coords, numbered.data - 1
            slots = None if np.array_equal(slots, np.arange(self.size)) else slots
        rows = coords[0] if len(coords) == 2 else np.zeros_like(coords[0])
        return Pattern(self.rows_and_columns, rows, coords[-1]), slots

    @property
    def pattern(self) -> Pattern:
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
        elif self.format in COMPRESSED:
            real.sum_duplicates()
        return Frame.of(real)[0]

    def only(self, kept: NDArray[Any]) -> Frame:
        """With some of its data, in the same order. It is not for DIA or BSR."""
        if self.format in COMPRESSED:
            minor, starts = self.indices
            kept_before = np.concatenate([[0], np.cumsum(kept)]).astype(starts.dtype)
            indices = [minor[kept], kept_before[starts]]
        else:
            indices = [x[kept] for x in self.indices]
        return Frame(self.cls, self.shape, indices, indices[0].shape)


def _out_of_range(bounded: Iterable[tuple[Indices, int]]) -> str | None:
    is_outside = any(len(x) and (x.min() < 0 or x.max() >= n) for x, n in bounded)
    return "an index is out of range" if is_outside else None
