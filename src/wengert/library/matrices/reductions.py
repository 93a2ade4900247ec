"""Orthogonal reductions: to Hessenberg form, to real Schur form, and of a band to its spectrum."""

from typing import Any

import numpy as np
import scipy.linalg

from wengert.library.held import moving_as, on_held
from wengert.library.linalg.checks import for_scipy, require_square
from wengert.library.operands import atom
from wengert.library.preconditions import require
from wengert.library.registry import call, implements
from wengert.library.spectral.scipy_forms import column_major
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, concrete, new_array
from wengert.primitives.schur_vectors import SchurForm


def _matrix(a: Any, check_finite: Any, is_square: bool = True) -> Array:
    (x,) = for_scipy(a, check_finite=check_finite)
    if is_square:
        require_square(x)
    if x.ndim != 2 or not x.type.size:
        raise Unsupported("it is not given one matrix with entries")
    return new_array(x)


def _reflected(h: Any, steps: int) -> tuple[Any, Any, Any]:
    """LAPACK's reflections, and the least that any had to clear. It is interpreted."""
    rows, q = np.arange(len(h)), np.eye(len(h), dtype=h.dtype)
    least = np.inf + np.zeros((), h.real.dtype)
    for k in range(steps):
        pivot, tail = h[k + 1, k], np.where(rows > k + 1, h[:, k], 0)
        excess = np.vdot(tail, tail).real + pivot.imag**2
        length = np.sqrt(excess + pivot.real**2)
        image = np.where(np.signbit(pivot.real), length, -length)
        v, weight = tail / (pivot - image) + (rows == k + 1), 1 - pivot / image
        h = h - np.outer(np.conj(weight) * v, v.conj() @ h)
        h = h - np.outer(h @ v, weight * v.conj())
        q = q - np.outer(q @ v, weight * v.conj())
        least = np.minimum(least, excess)
    return h, q, least


@implements(scipy.linalg.hessenberg)
def _hessenberg(
    a: Any, calc_q: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Any:
    matrix = _matrix(a, check_finite)
    if len(matrix) <= 2:
        raise Unsupported("it returns its argument")
    steps = len(matrix) - (1 if matrix.dtype.kind == "c" else 2)
    h, q, least = tracer().call(_reflected, [matrix, steps])
    # LAPACK skips a column that is clear already, so its result jumps there.
    require(least > 0, "no column is in Hessenberg form already")
    return (np.triu(h, -1), column_major(q.atom)) if calc_q else np.triu(h, -1)


@implements(scipy.linalg.schur)
def _schur(
    a: Any,
    output: Any = "real",
    lwork: Any = None,
    overwrite_a: Any = False,
    sort: Any = None,
    check_finite: Any = True,
) -> Any:
    """Where the pairs of complex eigenvalues lie on the diagonal is guarded."""
    matrix = _matrix(a, check_finite)
    if matrix.dtype.kind == "c" or output not in ("real", "r"):
        raise Unsupported("the phases of complex Schur vectors have no derivative")
    if callable(sort):
        raise Unsupported("the order must be given by name")
    t, z, *count = on_held(scipy.linalg.schur, matrix, sort=sort)
    pairs = np.flatnonzero(concrete(np.diagonal(t, -1) != 0))
    form = SchurForm(tuple(pairs.tolist())).results(matrix.atom, atom(t), atom(z))
    return *map(column_major, form), *count


@implements(scipy.linalg.eig_banded)
def _eig_banded(
    a_band: Any,
    lower: Any = False,
    eigvals_only: Any = False,
    overwrite_a_band: Any = False,
    select: Any = "a",
    select_range: Any = None,
    max_ev: Any = 0,
    check_finite: Any = True,
) -> Any:
    """The derivative comes from the dense matrix, whose eigenvectors may have other signs."""
    band = _matrix(a_band, check_finite, is_square=False)
    if band.dtype.kind == "c" and not eigvals_only:
        raise Unsupported("the phases of its complex eigenvectors have no derivative")
    options = {"select": select, "select_range": select_range, "max_ev": max_ev}
    found = on_held(scipy.linalg.eig_banded, band, lower, eigvals_only, **options)
    i, j = np.indices((band.shape[1],) * 2)
    rows = i - j if lower else len(band) - 1 + i - j
    is_stored = (rows >= 0) & (rows < len(band))
    dense = np.where(is_stored, band[np.where(is_stored, rows, 0), j], 0)
    kind = str(concrete(select)).lower()[0]
    name = "subset_by_value" if kind in "v1" else "subset_by_index"
    subset = {} if kind in "a0" else {name: select_range}
    w, v = call(scipy.linalg.eigh, [dense], {"lower": lower, **subset})
    if eigvals_only:
        return moving_as(found, w)
    signs = np.sign(np.sum(v * found[1], axis=0))
    return moving_as(found[0], w), column_major(atom(moving_as(found[1], v * signs)))
