"""Sparse factors, by LAPACK for a narrow band and otherwise by SuperLU.

A matrix gets the quickest method that its pattern and values suggest. Trial solves then judge
the factors. If they are unstable, or the matrix is nearly singular, SciPy's own method decides.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from wengert.primitives import sparse_orders as orders
from wengert.primitives.blas_threads import one_blas_thread
from wengert.primitives.fill import once_for_each
from wengert.primitives.patterns import Indices, Pattern
from wengert.primitives.stacked import routine
from wengert.primitives.superlu_threads import safely_freed

Values = NDArray[Any]

_WIDEST_BAND = 16  # Its storage, over the entries. LAPACK makes up for that much with its speed.
_LEAST_DIAGONAL_PIVOT = 1e-3  # Relative to its column. A smaller one gives way to the largest.
# Errors, in epsilons.
_ASYMMETRY = 16  # What assembly leaves in a matrix that is Hermitian in exact arithmetic.
_STABLE = 32
_REFINABLE = 1e6
_NEARLY_SINGULAR = 1e-2  # The condition number times epsilon.


class Method(NamedTuple):
    """`solve(B, transposed)`, for the matrix with its rows and columns in this order."""

    solve: Callable[[Values, bool], Values]
    order: Indices | slice
    rank: Indices | slice
    entries: int


def superlu(matrix: Any, least_pivot: float, is_symmetric: bool) -> Any:
    """Of a matrix that is in order already. SuperLU's usual wide panels only cost time."""
    options: Any = {"relax": 1, "panel_size": 4, "options": {"SymmetricMode": is_symmetric}}
    return safely_freed(partial(splu, matrix, "NATURAL", least_pivot, **options))


def solve_by(lu: Any, b: Values, transposed: bool) -> Values:
    return lu.solve(b, "T" if transposed else "N")  # type: ignore[no-any-return]


def _is_hermitian(pattern: Pattern, values: Values) -> bool:
    """With a positive diagonal, and to within the rounding of Cholesky's method itself."""
    mirrors, entries = orders.mirrors(pattern), orders.diagonal_entries(pattern)
    if mirrors is None or entries is None or not (values[entries].real > 0).all():
        return False
    tolerance = _ASYMMETRY * np.finfo(values.dtype).eps
    gaps = values - values.take(mirrors).conj()
    if values.dtype.kind == "c" and abs(gaps.imag).max() > tolerance * abs(values.imag).max():
        return False  # However small, the imaginary parts may be what is wanted: a complex step.
    scales = np.sqrt(tolerance * values[entries].real)
    return bool((abs(gaps) <= scales.take(pattern.rows) * scales.take(pattern.columns)).all())


def _banded_cholesky(pattern: Pattern, values: Values) -> Method | None:
    band, n = orders.narrowest_band(pattern), pattern.shape[0]
    if n * (band.below + 1) > _WIDEST_BAND * pattern.size or not _is_hermitian(pattern, values):
        return None
    lower, places = orders.lower_band_places(pattern)
    storage = np.zeros(n * (band.below + 1), values.dtype)
    storage[places] = values[lower]
    with one_blas_thread():
        factor, failed = routine("pbtrf", values.dtype)(
            storage.reshape(n, -1).T, lower=True, overwrite_ab=True
        )
    pbtrs = routine("pbtrs", values.dtype)

    def solve(b: Values, transposed: bool) -> Values:
        x: Values = pbtrs(factor, b.conj() if transposed else b, lower=True)[0]
        return x.conj() if transposed else x

    return None if failed else Method(solve, band.order, band.rank, factor.size)


def _banded_lu(pattern: Pattern, values: Values) -> Method | None:
    band, n = orders.narrowest_band(pattern), pattern.shape[0]
    size = n * (2 * band.below + band.above + 1)
    if size > _WIDEST_BAND * pattern.size:
        return None
    storage = np.zeros(size, values.dtype)
    storage[orders.band_places(pattern)] = values
    with one_blas_thread():
        factors, swaps, _ = routine("gbtrf", values.dtype)(
            storage.reshape(n, -1).T, band.below, band.above, overwrite_ab=True
        )
    gbtrs = routine("gbtrs", values.dtype)

    def solve(b: Values, transposed: bool) -> Values:
        return gbtrs(factors, band.below, band.above, b, swaps, int(transposed))[0]  # type: ignore[no-any-return]

    return Method(solve, band.order, band.rank, size)


def _keeps_to_diagonal(pattern: Pattern, values: Values) -> bool:
    """Whether diagonal pivots are likely to do. They will not at a saddle point."""
    entries = orders.diagonal_entries(pattern)
    if entries is None or orders.mirrors(pattern) is None:
        return False
    sizes = abs(values)
    return bool((_LEAST_DIAGONAL_PIVOT * sizes < sizes[entries].take(pattern.columns)).all())


def _sparse_lu(pattern: Pattern, values: Values) -> Method | None:
    is_symmetric = _keeps_to_diagonal(pattern, values)
    ordering = (orders.minimum_degree if is_symmetric else orders.column_minimum_degree)(pattern)
    least_pivot = _LEAST_DIAGONAL_PIVOT if is_symmetric else 1.0
    try:
        lu = superlu(ordering.matrix(values), least_pivot, is_symmetric)
    except RuntimeError:
        return None
    return Method(partial(solve_by, lu), ordering.order, ordering.rank, lu.nnz)


def _as_scipy_does(pattern: Pattern, values: Values) -> Method:
    lu = safely_freed(partial(splu, sparse.csc_array(pattern.matrix(values))))
    return Method(partial(solve_by, lu), slice(None), slice(None), lu.nnz)


_thinned: weakref.WeakKeyDictionary[Pattern, tuple[Any, Pattern]] = weakref.WeakKeyDictionary()


def without_zeros(pattern: Pattern, values: Values) -> tuple[Pattern, Values]:
    """A matrix that was made from a dense one has an entry everywhere, and most may be 0."""
    if 2 * np.count_nonzero(values) >= len(values):
        return pattern, values
    kept, last = values != 0, _thinned.get(pattern)
    if last is None or not np.array_equal(kept, last[0]):
        last = kept, Pattern(pattern.shape, pattern.rows[kept], pattern.columns[kept])
        _thinned[pattern] = last
    return last[1], values[kept]


@once_for_each
def _trial_weights(pattern: Pattern) -> Values:
    return np.random.default_rng(0).uniform(0.5, 1.5, (pattern.shape[0], 1)).astype(np.float32)


class Factors:
    """Of a square matrix without duplicates. It raises RuntimeError if that is singular."""

    def __init__(self, pattern: Pattern, values: Values) -> None:
        pattern, values = without_zeros(pattern, values)
        self._refined_by: Any = None
        method = None
        if pattern.size >= pattern.shape[0] > 0 and np.isfinite(values).all():
            for attempt in (_banded_cholesky, _banded_lu, _sparse_lu):
                if method := attempt(pattern, values):
                    break
        error = np.inf if method is None else _backward_error(method, pattern, values)
        if not error < min(_REFINABLE, np.finfo(values.dtype).eps ** -0.5):
            method = None  # Its memory goes first.
        elif error > _STABLE:
            self._refined_by = pattern.matrix(values.copy())
        self._method = method or _as_scipy_does(pattern, values)
        self.size_in_bytes = (self._method.entries + len(values)) * (values.itemsize + 4)

    def solve(self, b: Values, transposed: bool) -> Values:
        """`b` is a matrix."""
        x = solved(self._method, b, transposed)
        if self._refined_by is not None:
            residual = b - (self._refined_by.T if transposed else self._refined_by) @ x
            if np.isfinite(residual).all():
                x += solved(self._method, residual, transposed)
        return x


def solved(method: Method, b: Values, transposed: bool) -> Values:
    return method.solve(b[method.order], transposed)[method.rank]


def _backward_error(method: Method, pattern: Pattern, values: Values) -> float:
    """Of trial solves, row by row and in epsilons. It is infinite if they lose most digits.

    One right side has a moderate solution. The other has no reason to be in the range of a matrix
    that is nearly singular, and so shows that up.
    """
    matrix, sizes = pattern.matrix(values), pattern.matrix(abs(values))
    weights, eps = _trial_weights(pattern), float(np.finfo(values.dtype).eps)
    errors = []
    with np.errstate(all="ignore"):
        for b in (matrix @ weights, (sizes @ weights).astype(values.dtype, copy=False)):
            x = solved(method, b, False)
            if not abs(x).max() * eps < _NEARLY_SINGULAR:
                return np.inf
            errors.append((abs(b - matrix @ x) / (sizes @ abs(x))).max())
    return float(np.max(errors)) / eps
