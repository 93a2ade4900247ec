"""Decompositions that raise `LinAlgError` where they fail, and what both libraries make of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from wengert.ir import INT, Atom
from wengert.library.held import held, moving_as
from wengert.library.linalg.checks import require, require_square
from wengert.library.operands import as_array, atom, broadcast_to
from wengert.library.registry import Rule, implements
from wengert.library.values import Traced, concrete, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import Concatenate
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.decomposition import Decomposition
from wengert.primitives.spectral.hermitian import Eigh
from wengert.primitives.spectral.least_squares import MinimumNorm, Singular, truncated
from wengert.primitives.spectral.qr import Qr
from wengert.primitives.spectral.svd import Svd
from wengert.primitives.structure import Sum, full, reshape


def decomposes(function: Callable[..., Any]) -> Callable[[Rule], Rule]:
    """Like `implements`, but what comes of a matrix with no entries is left to the function."""

    def plain(x: Any) -> Any:
        return np.zeros(x.shape, x.dtype) if isinstance(x, Traced) and not x.size else concrete(x)

    def register(rule: Rule) -> Rule:
        @implements(function)
        def unless_empty(*args: Any, **kwargs: Any) -> Any:
            if args and not as_array(args[0]).size:
                return function(*map(plain, args), **{k: plain(x) for k, x in kwargs.items()})
            return rule(*args, **kwargs)

        return rule

    return register


def require_matrix(a: Atom) -> None:
    if a.ndim < 2 or not a.type.size:
        raise ValueError("it is not a matrix with entries")


def converged(primitive: Decomposition, *operands: Atom, message: str) -> Sequence[Atom]:
    *factors, ok = primitive.results(*operands)
    require(ok, "LAPACK converges", LinAlgError, message)
    return factors


def qr(a: Atom, driver: str, complete: bool) -> Sequence[Atom]:
    require_matrix(a)
    m, n = la.sizes(a)
    q, r, order, _ = Qr(driver=driver, complete=complete and m > n).results(a)
    if complete and m > n:
        r = Concatenate(a.ndim - 2)(r, full((*a.shape[:-2], m - n, n), 0, a.dtype))
    return q, r, order


def eigh(a: Atom, driver: str, lower: bool, subset: range | None = None) -> Sequence[Atom]:
    require_square(a)
    primitive = Eigh(driver=driver, lower=lower, subset=subset)
    return converged(primitive, a, message="Eigenvalues did not converge")


def svd(a: Atom, driver: str = "numpy", complete: bool = False) -> Sequence[Atom]:
    require_matrix(a)
    primitive = Svd(driver=driver, complete=complete and a.shape[-2] != a.shape[-1])
    return converged(primitive, a, message="SVD did not converge")


def svd_of_hermitian(w: Atom, v: Atom) -> Sequence[Atom]:
    """From the eigenvalues and eigenvectors, in their order."""
    signs = el.copysign(full(w.shape, 1, w.dtype), el.stop_gradient(w))
    return v, el.absolute(w), la.adjoint(la.scaled_columns(v, signs))


def above(s: Atom, relative: Any, absolute: Any = 0) -> Atom:
    """Which singular values are above a cutoff, of which each problem may have its own."""
    top = new_array(la.largest(el.stop_gradient(s)))
    cutoff = as_array(absolute + relative * top)
    return atom(new_array(s) > cutoff[..., None])


def count(kept: Atom) -> Atom:
    return Sum((kept.ndim - 1,))(el.convert(kept, INT))


def least_squares(a: Atom, b: Atom, svd: Singular) -> tuple[Atom, Atom]:
    """The solution, and the squared length of each residual. `b` is a vector or matrices."""
    if b.shape[-min(b.ndim, 2)] != a.shape[-2]:
        raise ValueError("the shapes are incompatible")
    columns = b if b.ndim > 1 else broadcast_to(reshape(b, (*b.shape, 1)), (*a.shape[:-1], 1))
    x = MinimumNorm()(truncated(a, svd), columns, *svd)
    residuals = columns - la.product(a, x)
    squares = el.real_part(la.column_products(residuals, residuals))
    return x if b.ndim > 1 else reshape(x, x.shape[:-1]), squares


def last_right_vector(a: Atom, u: Atom, s: Atom, vh: Atom) -> Atom:
    """As a column, which moves as the null vector of `a` without its last singular value.

    The SVD's own second derivative needs every other vector, and so fails at any tie, and at the
    phase of a left vector whose value is 0.
    """
    (m, n), values = la.sizes(a), held(new_array(s))
    factors = Singular.of(u, s, vh, broadcast_to(atom(np.arange(n) < n - 1), s.shape))
    v, rest = tri.columns(la.adjoint(factors.vh), n - 1, 1), truncated(a, factors)
    moved: Any = new_array(v - MinimumNorm()(rest, la.product(rest, v), *factors))
    if a.is_complex:  # LAPACK keeps the first entry real. Where that vanishes, the phase is held.
        first = np.where(abs(moved[..., :1, :]) < la.epsilon(s) ** (1 / 3), 1, moved[..., :1, :])
        moved = moved * np.conj(first) * np.sign(first.real)
    is_apart = values[..., -2] - values[..., -1] > new_array(la.rounding(la.largest(s), m))
    unit = moved / np.linalg.norm(moved, axis=-2, keepdims=True)
    return atom(moving_as(new_array(v), unit, is_apart[..., None, None]))


def python_integer(n: Atom) -> Any:
    """An `int`, or an array of them for a stack."""
    return new_array(n) if n.ndim else new_scalar(el.convert(n, INT), python=True)
