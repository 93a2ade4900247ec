"""Eigenvalue problems in `scipy.linalg`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from wengert.ir import Atom
from wengert.library.linalg.checked import cholesky
from wengert.library.linalg.checks import for_scipy, require_square, stacked_alike
from wengert.library.operands import as_array, broadcast_to
from wengert.library.spectral import checked
from wengert.library.spectral.checked import decomposes
from wengert.library.spectral.real_or_complex import real_if_all_are
from wengert.library.spectral.scipy_forms import column_major, together
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import Concatenate, static
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.eig import Eig, Erratic, PencilEig
from wengert.primitives.spectral.hermitian import EighTridiagonal
from wengert.primitives.substitution import solve_triangular

Solver = Callable[[range | None], Sequence[Atom]]
"""The eigenvalues and eigenvectors at some positions in ascending order, or all of them."""

_NOT_DEFINITE = (
    "The leading minor of order {} of B is not positive definite. The factorization of B could not "
    "be completed and no eigenvalues or eigenvectors were computed."
)


def _pencil(a: Any, b: Any, check_finite: Any) -> list[Atom]:
    matrices = for_scipy(*([a] if b is None else [a, b]), check_finite=check_finite)
    for x in matrices:
        require_square(x)
    if matrices[0].shape[-1] != matrices[-1].shape[-1]:
        raise ValueError("the shapes differ")
    return stacked_alike(*matrices)


def _by_index(solve: Solver, bounds: Any, n: int) -> Sequence[Atom]:
    first, last = map(int, concrete(bounds))
    if not 0 <= first <= last < n:
        raise ValueError("the indices are out of range")
    return solve(range(first, last + 1))


def _by_value(solve: Solver, bounds: Any, n: int) -> Sequence[Atom]:
    """The positions of the eigenvalues in the interval are guarded."""
    low, high = bounds
    if not low < high:
        raise ValueError("the interval is empty")
    w, v = solve(None)
    counts = [np.sum(new_array(w) <= bound, -1) for bound in (low, high)]
    (first,), (stop,) = (np.unique(concrete(count)).tolist() for count in counts)
    if first == stop:
        return tri.columns(w, 0, 0), tri.columns(v, 0, 0)
    if stop - first < n:
        return solve(range(first, stop))
    # Inverse iteration makes the largest entry positive. Given all positions, LAPACK does without.
    halves = (solve(range(n - 1)), solve(range(n - 1, n))) if n > 1 else [(w, v)]
    return [Concatenate(parts[0].ndim - 1)(*parts) for parts in zip(*halves)]


def _values_and_vectors(found: Sequence[Atom], values_only: Any) -> Any:
    w, v = found
    return new_array(w) if values_only else together([new_array(w), column_major(v)], v.ndim > 2)


def _definite(a: Atom, b: Atom, lower: bool, kind: int, driver: str) -> Solver:
    """LAPACK's reduction to a standard problem, by B = L Lᴴ."""
    factor = cholesky(b, lower, _NOT_DEFINITE)
    factor, a = factor if lower else la.adjoint(factor), tri.hermitian(a, lower)
    if kind == 1:
        reduced = solve_triangular(factor, la.adjoint(solve_triangular(factor, a, True)), True)
    else:
        reduced = la.product(la.adjoint(factor), a, factor)

    def solve(subset: range | None) -> Sequence[Atom]:
        w, v = checked.eigh(reduced, driver, lower, subset)
        if kind == 3:
            return w, la.product(factor, v)
        return w, solve_triangular(el.conjugate(factor), v, True, transposed=True)

    return solve


@decomposes(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    type: Any = 1,
    check_finite: Any = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    a, *mass = _pencil(a, b, check_finite)
    subsets = (subset_by_index is not None) + (subset_by_value is not None)
    if mass:
        drivers = ["gvx"] if subsets else ["gvd", "gv", "gvx"]
    else:
        drivers = ["evr", "evx"] if subsets else ["evr", "evx", "ev", "evd"]
    driver, kind = driver or drivers[0], concrete(type)
    if driver not in drivers or subsets > 1 or (mass and kind not in (1, 2, 3)):
        raise ValueError("the options are invalid")
    solve: Solver = partial(checked.eigh, a, driver, bool(lower))
    if mass:
        solve = _definite(a, mass[0], bool(lower), kind, "e" + driver[1:])
    if not subsets:
        return _values_and_vectors(solve(None), eigvals_only)
    choose = _by_index if subset_by_value is None else _by_value
    bounds = subset_by_index if subset_by_value is None else subset_by_value
    return _values_and_vectors(choose(solve, bounds, static(a.shape[-1])), eigvals_only)


@decomposes(scipy.linalg.eigvalsh)
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)


_SELECTIONS = {"a": 0, "all": 0, "v": 1, "value": 1, "i": 2, "index": 2, 0: 0, 1: 1, 2: 2}


@decomposes(scipy.linalg.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: Any = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: Any = True,
    tol: Any = 0.0,
    lapack_driver: Any = "auto",
) -> Any:
    d, e = for_scipy(d, e, check_finite=check_finite)
    selection = _SELECTIONS[select.lower() if isinstance(select, str) else concrete(select)]
    drivers = ["auto", "stemr", "stebz", *([] if selection else ["stev", "stevd"])]
    if lapack_driver == "sterf" and eigvals_only and not selection:
        lapack_driver = "stev"  # Which calls it when it has no vectors to find.
    n = static(d.shape[-1])
    if d.is_complex or e.shape[-1] != n - 1 or lapack_driver not in drivers:
        raise ValueError("the arguments are invalid")
    stack = np.broadcast_shapes(d.shape[:-1], e.shape[:-1])
    d, e = broadcast_to(d, (*stack, n)), broadcast_to(e, (*stack, n - 1))

    def solve(subset: range | None) -> Sequence[Atom]:
        tolerance = float(tol)
        primitive = EighTridiagonal(driver=lapack_driver, subset=subset, tolerance=tolerance)
        return checked.converged(primitive, d, e, message="Eigenvalues did not converge")

    if not selection:
        return _values_and_vectors(solve(None), eigvals_only)
    if selection == 2 and as_array(select_range).dtype.kind not in "iu":
        raise ValueError("the indices are not integers")
    choose = _by_index if selection == 2 else _by_value
    return _values_and_vectors(choose(solve, select_range, n), eigvals_only)


@decomposes(scipy.linalg.eigvalsh_tridiagonal)
def eigvalsh_tridiagonal(d: Any, e: Any, *options: Any, **named: Any) -> Any:
    return eigh_tridiagonal(d, e, True, *options, **named)


@decomposes(scipy.linalg.eig)
def eig(
    a: Any,
    b: Any = None,
    left: Any = False,
    right: Any = True,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    homogeneous_eigvals: Any = False,
) -> Any:
    pencil = _pencil(a, b, check_finite)
    if homogeneous_eigvals and b is not None:
        raise Unsupported("the scale of a homogeneous eigenvalue has no derivative")
    primitive = (Eig if b is None else PencilEig)(driver="scipy")
    w, *both = checked.converged(primitive, *pencil, message="eig did not converge")
    vectors = [v for v, wanted in zip(both, (left, right)) if wanted]
    is_complex = pencil[0].is_complex
    if b is not None:
        has_phase = el.not_equal(el.imag(w), 0) | is_complex
        vectors = [Erratic()(v, la.by_column(has_phase, v)) for v in vectors]
    arrays = real_if_all_are(w, *vectors) if vectors and not is_complex else map(new_array, vectors)
    values: Any = new_array(w)
    if homogeneous_eigvals:
        values = np.stack([values, np.ones_like(values)], -2)
    return together([values, *arrays], w.ndim > 1) if vectors else values


@decomposes(scipy.linalg.eigvals)
def eigvals(
    a: Any,
    b: Any = None,
    overwrite_a: Any = False,
    check_finite: Any = True,
    homogeneous_eigvals: Any = False,
) -> Any:
    return eig(a, b, False, False, overwrite_a, False, check_finite, homogeneous_eigvals)
