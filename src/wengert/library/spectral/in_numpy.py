"""QR, eigenvalues, singular values and least squares in `numpy.linalg`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from wengert.ir import INT, Atom, as_extent
from wengert.library.linalg.checks import for_numpy, require, require_square
from wengert.library.operands import as_array, atom
from wengert.library.registry import implements
from wengert.library.spectral import checked
from wengert.library.spectral.checked import decomposes
from wengert.library.spectral.real_or_complex import real_if_all_are
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import solves
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import slice_along
from wengert.primitives.reductions import all_of
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.eig import Eig
from wengert.primitives.spectral.least_squares import Singular, pseudo_inverse, truncated


def _result_type(function: Any) -> Any:
    return type(function(np.empty((0, 0))))


_Qr, _Eig = _result_type(np.linalg.qr), _result_type(np.linalg.eig)
_Eigh, _Svd = _result_type(np.linalg.eigh), _result_type(np.linalg.svd)
_UNSET: Any = object()


def _matrix(a: Any) -> Atom:
    """In the dtype of NumPy's result. The primitives see to working in double precision."""
    return atom(a, for_numpy(a)[1])


@decomposes(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported(f"mode={mode!r} has no derivative")
    q, r, _ = checked.qr(_matrix(a), "numpy", mode == "complete")
    return new_array(r) if mode == "r" else _Qr(new_array(q), new_array(r))


@decomposes(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    lower = {"L": True, "U": False}[UPLO.upper()]
    return _Eigh(*map(new_array, checked.eigh(_matrix(a), "numpy", lower)))


@decomposes(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    return eigh(a, UPLO)[0]


@decomposes(np.linalg.eig)
def eig(a: Any) -> Any:
    require_square(a := _matrix(a))
    require(
        el.isfinite(a), "a matrix is finite", LinAlgError, "Array must not contain infs or NaNs"
    )
    w, _, v = checked.converged(Eig(driver="numpy"), a, message="Eigenvalues did not converge")
    if _GIVES_REAL_EIGENVALUES and not a.is_complex:
        return _Eig(*real_if_all_are(w, w, v))
    return _Eig(new_array(w), new_array(v))


_GIVES_REAL_EIGENVALUES = np.linalg.eigvals(np.empty((0, 0))).dtype.kind == "f"


@decomposes(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return eig(a)[0]


def _svd(a: Atom, hermitian: Any, complete: bool = False) -> Sequence[Atom]:
    if hermitian:
        return checked.svd_of_hermitian(*checked.eigh(a, "numpy", lower=True))
    return checked.svd(a, "numpy", complete)


@decomposes(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    u: Any
    s: Any
    vh: Any
    u, s, vh = map(new_array, _svd(_matrix(a), hermitian, bool(full_matrices and compute_uv)))
    if hermitian:
        order = np.argsort(s)[..., ::-1]
        u = np.take_along_axis(u, order[..., None, :], -1)
        s, vh = np.take_along_axis(s, order, -1), np.take_along_axis(vh, order[..., None], -2)
    return _Svd(u, s, vh) if compute_uv else s


@decomposes(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@decomposes(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = _UNSET) -> Any:
    checked.require_matrix(a := _matrix(a))
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("there are two tolerances")
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else _or_default(rtol, a)
    u, s, vh = _svd(a, hermitian)
    factors = Singular.of(u, s, vh, checked.above(s, as_array(rcond)))
    if factors.kept.shape != s.shape:
        raise Unsupported("there are more cutoffs than matrices")
    a = tri.hermitian(a, lower=True) if hermitian else a
    return new_array(pseudo_inverse(truncated(a, factors), factors))


def _or_default(tolerance: Any, a: Atom) -> Any:
    return max(la.sizes(a)) * la.epsilon(a) if tolerance is None else tolerance


@decomposes(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    (a, b), dtype = for_numpy(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise ValueError("it takes one matrix")
    rcond = as_array(_or_default(rcond, a), float)
    rcond = np.where((rcond <= 0) | (rcond >= 1), la.epsilon(a) / 2, rcond)  # As LAPACK has it.
    u, s, vh = checked.svd(a)
    factors = Singular.of(u, s, vh, checked.above(s, rcond))
    x, squares = checked.least_squares(a, b, factors)
    m, n = la.sizes(a)
    has_residuals = all_of(factors.kept) if m > n else el.FALSE
    length = el.convert(has_residuals, INT) * squares.shape[0]
    squares = slice_along(squares, 0, 0, as_extent(length))
    residuals, values = (new_array(el.convert(y, el.real_dtype(dtype))) for y in (squares, s))
    rank = result(el.convert(checked.count(factors.kept), np.intc))
    return new_array(el.convert(x, dtype)), residuals, rank, values


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    checked.require_matrix(a := _matrix(x))
    if (p := concrete(p)) in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        require_square(double := for_numpy(x)[0][0])
        sizes = (np.linalg.norm(new_array(y), p, (-2, -1)) for y in (a, solves.inverse(double)))
        ratio = as_array(next(sizes) * next(sizes), el.real_dtype(a.dtype))
    is_singular = np.isnan(ratio) & ~np.any(np.isnan(new_array(a)), (-2, -1))
    return np.where(is_singular, np.inf, ratio)[()]


@decomposes(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("there are two tolerances")
    if (a := _matrix(A)).ndim < 2:
        return checked.python_integer(~all_of(el.equal(a, 0)))
    s = _svd(el.stop_gradient(a), hermitian)[1]
    kept = checked.above(s, _or_default(rtol, a)) if tol is None else checked.above(s, 0, tol)
    return result(checked.count(kept))
