"""QR, singular values and least squares in `scipy.linalg`.

`overwrite_a` and `overwrite_b` allow a write and promise none, so the arguments stay as they are.
"""

from typing import Any

import numpy as np
import scipy.linalg

from wengert.ir import INT, Atom, Extent, as_atom, as_extent
from wengert.library import norms
from wengert.library.linalg.checks import for_scipy, require, require_finite, stacked_alike
from wengert.library.operands import as_array, atom, fixed_extent
from wengert.library.registry import implements
from wengert.library.spectral import checked
from wengert.library.spectral.checked import decomposes
from wengert.library.spectral.scipy_forms import column_major, together
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete, new_array, new_scalar, result
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import Concatenate, flip, slice_along
from wengert.primitives.reductions import Extremum, all_of
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.least_squares import Singular, pseudo_inverse, truncated
from wengert.primitives.spectral.polar import nuclear_norm, unitary_factor
from wengert.primitives.structure import full, reshape


@decomposes(scipy.linalg.qr)
def qr(
    a: Any,
    overwrite_a: Any = False,
    lwork: Any = None,
    mode: Any = "full",
    pivoting: Any = False,
    check_finite: Any = True,
) -> Any:
    if mode not in ("full", "qr", "r", "economic"):
        raise Unsupported(f"mode={mode!r} has no derivative")
    (a,) = for_scipy(a, check_finite=check_finite)
    q, r, order = checked.qr(a, "geqp3" if pivoting else "geqrf", mode != "economic")
    found = [column_major(q), new_array(r), new_array(el.convert(order, np.int32))]
    return together(found[mode == "r" : 3 if pivoting else 2], a.ndim > 2)


def _mirrored(a: Atom) -> Atom:
    return la.adjoint(flip(flip(a, a.ndim - 1), a.ndim - 2))


@decomposes(scipy.linalg.rq)
def rq(
    a: Any,
    overwrite_a: Any = False,
    lwork: Any = None,
    mode: Any = "full",
    check_finite: Any = True,
) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    checked.require_matrix(a)
    complete = {"full": True, "r": True, "economic": False}[mode]
    q, r = map(_mirrored, checked.qr(_mirrored(a), "geqrf", complete)[:2])
    return new_array(r) if mode == "r" else together([new_array(r), column_major(q)], a.ndim > 2)


def _svd_driver(name: Any) -> str:
    if name not in ("gesdd", "gesvd"):
        raise ValueError("the driver is unknown")
    return str(name)


@decomposes(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: Any = False,
    check_finite: Any = True,
    lapack_driver: Any = "gesdd",
) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    found = checked.svd(a, _svd_driver(lapack_driver), bool(full_matrices and compute_uv))
    return together([*map(column_major, found)], a.ndim > 2) if compute_uv else new_array(found[1])


@decomposes(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return svd(a, compute_uv=False, check_finite=check_finite)


def _above(a: Atom, s: Atom, rtol: Any, atol: Any = None) -> Atom:
    rtol = max(la.sizes(a)) * la.epsilon(a) if rtol is None else rtol
    return checked.above(s, rtol, 0 if atol is None else atol)


def _pseudo_inverse(a: Atom, svd: Any, atol: Any, rtol: Any, rank_as: Any) -> Any:
    for tolerance in (atom(t, float) for t in (atol, rtol) if t is not None):
        message = "atol and rtol values must be positive."
        require(~(tolerance < 0), "a tolerance is not negative", ValueError, message)
    u, s, vh = svd
    factors = Singular.of(u, s, vh, _above(a, s, rtol, atol))
    inverse = new_array(pseudo_inverse(truncated(a, factors), factors))
    if rank_as is None:
        return inverse
    return together([inverse, rank_as(checked.count(factors.kept))], a.ndim > 2)


@decomposes(scipy.linalg.pinv)
def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: Any = False,
    check_finite: Any = True,
) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    return _pseudo_inverse(a, checked.svd(a, "gesdd"), atol, rtol, result if return_rank else None)


@decomposes(scipy.linalg.pinvh)
def pinvh(
    a: Any,
    atol: Any = None,
    rtol: Any = None,
    lower: Any = True,
    return_rank: Any = False,
    check_finite: Any = True,
) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    svd = checked.svd_of_hermitian(*checked.eigh(a, "ev", bool(lower)))
    rank_as = checked.python_integer if return_rank else None
    return _pseudo_inverse(tri.hermitian(a, bool(lower)), svd, atol, rtol, rank_as)


def _shared(lengths: Atom) -> Extent:
    """An extent of the results, which must be the same through a stack."""
    if not lengths.ndim:
        return as_extent(lengths)
    longest = Extremum(tuple(range(lengths.ndim)), largest=True)(lengths)
    is_same = el.equal(lengths, tri.to_each_entry(longest, lengths))
    message = "all input arrays must have the same shape"
    require(is_same, "the ranks of a stack are equal", ValueError, message)
    return as_extent(longest)


# From then on, a rank that is too low gives residuals of NaN, and not an empty array of them.
_LSTSQ_HAS_FIXED_SHAPES = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"


@decomposes(scipy.linalg.lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    lapack_driver: Any = None,
) -> Any:
    a, b = for_scipy(a, b, check_finite=check_finite)
    checked.require_matrix(a)
    driver = lapack_driver or getattr(scipy.linalg.lstsq, "default_lapack_driver", "gelsd")
    if driver not in ("gelsd", "gelss", "gelsy") or not b.ndim:
        raise ValueError("the arguments are invalid")
    a, b = stacked_alike(a, b) if b.ndim > 1 else (a, b)
    cond = as_array(la.epsilon(a) if cond is None else cond, float)
    if has_fixed_shapes := _LSTSQ_HAS_FIXED_SHAPES and 0 not in la.sizes(a):
        require(~(atom(cond) < 0), "a cutoff is not negative", ValueError, "Expected rcond >= 0.")
    is_invalid = (cond <= 0) | (cond >= 1) if driver == "gelsd" else cond < 0
    u, s, vh = checked.svd(a, "gesdd")
    kept = checked.above(s, np.where(is_invalid, la.epsilon(a) / 2, cond))
    x, squares = checked.least_squares(a, b, Singular.of(u, s, vh, kept))
    rank, (m, n) = checked.count(kept), la.sizes(a)
    none = new_array(full((*a.shape[:-2], 0), 0, a.dtype))
    if driver == "gelsy":  # It cuts a pivoted QR decomposition short, and not an SVD.
        agrees = all_of(kept | ~_above(a, s, None))
        if a.ndim > 2 or not tracer().holds(agrees, "only negligible values are cut off"):
            raise Unsupported("gelsy is followed only where it cuts off negligible values")
    if has_fixed_shapes:
        residuals: Any = none
        if m > n and driver != "gelsy":
            is_full_rank = new_array(el.equal(rank, n))[..., None]
            known = np.where(is_full_rank, new_array(squares), np.nan).astype(a.dtype)
            residuals = known[..., 0] if b.ndim == 1 else known
        return new_array(x), residuals, result(rank), None if driver == "gelsy" else new_array(s)
    if driver == "gelsy":
        return column_major(x), none, checked.python_integer(rank), None
    residuals = none if m <= n else _residuals(squares, el.equal(rank, n), b.ndim == 1, none)
    found = [column_major(x), residuals, checked.python_integer(rank), new_array(s)]
    return together(found, a.ndim > 2)


def _residuals(squares: Atom, is_full_rank: Atom, of_vector: bool, none: Any) -> Any:
    present = _shared(el.convert(is_full_rank, INT))
    if of_vector or none.dtype.kind == "c":  # The rank decides more than an extent.
        if not fixed_extent(present):
            return none
        return result(reshape(squares, squares.shape[:-1]) if of_vector else squares)
    length = as_extent(as_atom(present) * squares.shape[-1])
    return new_array(slice_along(squares, squares.ndim - 1, 0, length))


@decomposes(scipy.linalg.polar)
def polar(a: Any, side: Any = "right") -> Any:
    (a,) = for_scipy(a, check_finite=True)
    q = unitary_factor(a, *checked.svd(a, "gesdd"))
    p = la.product(*{"right": (la.adjoint(q), a), "left": (a, la.adjoint(q))}[side])
    return together([new_array(q), new_array((p + la.adjoint(p)) * 0.5)], a.ndim > 2)


@implements(scipy.linalg.orthogonal_procrustes)
def orthogonal_procrustes(A: Any, B: Any, check_finite: Any = True) -> Any:
    a, b = for_scipy(A, B, check_finite=check_finite)
    if min(a.ndim, b.ndim) < 2 or a.shape[-2:] != b.shape[-2:]:
        raise ValueError("the shapes differ")
    a, b = stacked_alike(a, b)
    cross = la.product(la.adjoint(a), b)
    u, s, vh = checked.svd(cross, "gesdd")
    found = [new_array(unitary_factor(cross, u, s, vh)), result(nuclear_norm(cross, u, s, vh))]
    return together(found, a.ndim > 2)


@decomposes(scipy.linalg.orth)
def orth(A: Any, rcond: Any = None) -> Any:
    (a,) = for_scipy(A, check_finite=True)
    u, s, _ = checked.svd(a, "gesdd")
    return column_major(tri.columns(u, 0, _shared(checked.count(_above(a, s, rcond)))))


@decomposes(scipy.linalg.null_space)
def null_space(
    A: Any,
    rcond: Any = None,
    *,
    overwrite_a: Any = False,
    check_finite: Any = True,
    lapack_driver: Any = "gesdd",
) -> Any:
    (a,) = for_scipy(A, check_finite=check_finite)
    u, s, vh = checked.svd(a, _svd_driver(lapack_driver), complete=True)
    (m, n), v = la.sizes(a), la.adjoint(vh)
    if m >= n > 1:
        last = checked.last_right_vector(a, tri.columns(u, 0, n), s, vh)
        v = Concatenate(a.ndim - 1)(tri.columns(v, 0, n - 1), last)
    rank = as_atom(_shared(checked.count(_above(a, s, rcond))))
    return new_array(slice_along(v, a.ndim - 1, rank, as_extent(n - rank)))


@implements(scipy.linalg.subspace_angles)
def subspace_angles(A: Any, B: Any) -> Any:
    narrow, wide = sorted(map(_basis, for_scipy(A, B, check_finite=True)), key=la.sizes)
    overlap = la.product(la.adjoint(wide), narrow)
    cosines = svdvals(new_array(overlap))[..., ::-1]
    sines = svdvals(new_array(narrow - la.product(wide, overlap)))
    return np.arctan2(sines, cosines)


def _basis(a: Atom) -> Atom:
    """Of the range. Unlike `orth`'s, it is smooth at equal singular values, if the rank is full."""
    u, s, _ = checked.svd(a, "gesdd")
    rank = fixed_extent(_shared(checked.count(_above(a, s, None))))
    return checked.qr(a, "geqrf", False)[0] if rank == a.shape[-1] else tri.columns(u, 0, rank)


@implements(scipy.linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True
) -> Any:
    x = as_array(a)
    require_finite(check_finite and x.dtype.kind in "fc", x.atom)
    # For these, SciPy calls BLAS or LAPACK, and so returns a Python number.
    if x.dtype.char in "fdFD" and axis is None and not keepdims and x.size:
        if x.ndim == 1 and (ord is None or ord == 2):
            top = new_array(la.largest(el.stop_gradient(x.atom)))  # BLAS does not overflow.
            scale = np.where((top > np.finfo(x.dtype).tiny) & (top < np.inf), top, 1)
            return _python_float(norms.norm(x / scale, ord) * scale)
        if x.ndim == 2 and 1 not in x.shape and concrete(ord) in (1, np.inf):
            return _python_float(norms.norm(x, ord))
    return norms.norm(x, ord, axis, keepdims)


def _python_float(x: Any) -> Any:
    return new_scalar(atom(x, float), python=True)
