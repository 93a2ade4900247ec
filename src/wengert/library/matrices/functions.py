"""Functions of a square matrix: the exponential and its relatives, roots, logarithms and powers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from wengert.errors import TraceError
from wengert.ir import Atom, current
from wengert.library.linalg import checked
from wengert.library.linalg.checks import for_scipy, require_finite, require_square, stacked_alike
from wengert.library.matrices.series import exponential, triangular_logarithm
from wengert.library.operands import as_array, atom, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array, pin
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, static
from wengert.primitives.linear_maps import matmul
from wengert.primitives.reductions import all_of, any_of
from wengert.primitives.schur import ComplexSchur, TriangularRoot, from_basis, schur
from wengert.primitives.solves import solve
from wengert.primitives.structure import broadcast, is_filled_with, zeros_like
from wengert.primitives.triangles import columns, diagonal, rows, triangle


def _square(a: Any, least: Any = np.float32) -> Atom:
    """The argument in floating point, of at least some precision."""
    a = as_array(a)
    (x,) = for_scipy(as_array(a, np.result_type(inexact_dtype(a.dtype), least)))
    require_square(x)
    if not x.type.size:
        raise Unsupported("the matrix is empty")
    return x


@implements(scipy.linalg.expm)
def _expm(A: Any) -> Any:
    a = as_array(A)
    if a.size == 1 or a.shape[-2:] == (1, 1):
        return np.exp(a if a.ndim > 1 else a.astype(np.result_type(a.dtype, float)).reshape(1, 1))
    return new_array(exponential(_square(a)))


@implements(scipy.linalg.expm_frechet)
def _expm_frechet(
    A: Any, E: Any, method: Any = None, compute_expm: Any = True, check_finite: Any = True
) -> Any:
    """exp([[A, E], [0, A]]) has the derivative along E in its corner."""
    least = {None: float, "SPS": float, "blockEnlarge": np.float32}[method]
    given = _square(A, least), _square(E, least)
    a, e = stacked_alike(*for_scipy(*map(new_array, given), check_finite=check_finite))
    if a.shape != e.shape:
        raise ValueError("the matrices differ in shape")
    n, axis = static(a.shape[-1]), a.ndim - 1
    halves = Concatenate(axis)(a, e), Concatenate(axis)(zeros_like(a), a)
    top = rows(exponential(Concatenate(axis - 1)(*halves)), 0, n)
    derivative, value = new_array(columns(top, n, n)), columns(top, 0, n)
    value = value if method == "blockEnlarge" else el.convert(value, given[0].dtype)
    if not compute_expm:
        return derivative
    return (list if a.ndim > 2 else tuple)((new_array(value), derivative))


def _circular(a: Atom) -> tuple[Atom, Atom]:
    """The cosine and the sine."""
    turned = el.convert(a, np.result_type(a.dtype, np.complex64)) * 1j
    if not a.is_complex:
        both = exponential(turned)
        return el.real(both), el.imag(both)
    even, odd = _hyperbolic(turned)
    return even, odd * -1j


def _hyperbolic(a: Atom) -> tuple[Atom, Atom]:
    up, down = exponential(a), exponential(-a)
    return (up + down) * 0.5, (up - down) * 0.5


def _quotient(even: Atom, odd: Atom) -> Atom:
    require_finite(True, even, odd)
    return solve(even, odd, checked.regular_factors(even))


def _trigonometric(
    pair: Callable[[Atom], tuple[Atom, Atom]], choose: Callable[[Atom, Atom], Atom]
) -> Callable[[Any], Array]:
    return lambda A: new_array(choose(*pair(_square(A))))


for _pair, _names in ((_circular, "cosm sinm tanm"), (_hyperbolic, "coshm sinhm tanhm")):
    for _name, _choose in zip(_names.split(), (lambda c, s: c, lambda c, s: s, _quotient)):
        implements(getattr(scipy.linalg, _name))(_trigonometric(_pair, _choose))


def _is_usual(condition: Atom) -> bool:
    """A guarded condition that is nearly always true. A loop is kept for as long as it is."""
    if tracer().region is None:
        return tracer().decide(condition)
    return tracer().holds(condition, "the eigenvalues of a matrix are of the usual kind")


def _is_paired(t: Atom) -> Atom:
    """Which eigenvalues on the diagonal of a real Schur form are complex."""
    below = new_array(el.not_equal(triangle(t, lower=True, strict=True), 0))
    return atom(below.any(-1) | below.any(-2))


def _schur_for_cut(a: Atom) -> tuple[Atom, Atom]:
    """The Schur form, made complex if a real matrix has an eigenvalue on the negative axis."""
    t, u = schur(a)
    if not a.is_complex and not _is_usual(~any_of((diagonal(t) < 0) & ~_is_paired(t))):
        t, u = ComplexSchur().results(a)
    return t, u


def _is_regular(t: Atom) -> Atom:
    return all_of(el.not_equal(diagonal(t), 0) | _is_paired(t))


def _schur_for_logarithm(a: Atom) -> tuple[Atom, Atom]:
    require_finite(True, a)
    t, u = _schur_for_cut(a)
    if tracer().holds(_is_regular(t), "a matrix is not singular"):
        return t, u
    if not tracer().is_active(a):
        raise Unsupported("the matrix is singular")
    raise TraceError(
        "cannot differentiate the logarithm or a fractional power of this matrix",
        current.location,
        cause="it is singular",
        fix="add a small multiple of the identity to it",
    )


def _size(x: Atom, order: Any) -> Any:
    return np.linalg.norm(new_array(el.stop_gradient(x)), order, axis=(-2, -1))


@implements(scipy.linalg.sqrtm)
def _sqrtm(A: Any, disp: Any = True, blocksize: Any = None) -> Any:
    """Without `disp`, an estimate of the rounding error comes too. `blocksize` is only a hint."""
    t, u = _schur_for_cut(a := _square(A))
    root = from_basis(u, TriangularRoot()(t), u)
    if disp:
        return new_array(root)
    residual = matmul(root, root) - el.convert(a, root.dtype)
    return new_array(root), _size(residual, "fro") ** 2 / _size(a, "fro")


@implements(scipy.linalg.logm)
def _logm(A: Any, disp: Any = True) -> Any:
    t, u = _schur_for_logarithm(a := _square(A, float))
    logarithm = from_basis(u, triangular_logarithm(t), u)
    if disp:
        return new_array(logarithm)
    residual = exponential(el.stop_gradient(logarithm)) - el.convert(a, logarithm.dtype)
    return new_array(logarithm), _size(residual, 1) / _size(a, 1)


@implements(scipy.linalg.fractional_matrix_power)
def _fractional_matrix_power(A: Any, t: Any) -> Any:
    """exp(t log A). For a whole `t` SciPy multiplies, which allows any matrix, and any dtype."""
    a, power = _square(A, float), atom(t)
    if power.ndim or power.is_complex:
        raise Unsupported("the exponent is not a real number")
    power = el.convert(power, float)
    is_whole = el.equal(power, el.floor(power))
    if is_filled_with(is_whole, True):
        return _whole_power(A, a, power)
    form, _ = schur(a)
    if a.is_complex:
        is_plain = _is_regular(form)
    else:
        is_plain = all_of((diagonal(form) > 0) & ~_is_paired(form))
    keeps_dtype = _is_usual(is_plain)
    if not (keeps_dtype and as_array(A).dtype == a.dtype) and not _is_usual(~is_whole):
        return _whole_power(A, a, power)
    return new_array(el.convert(_power(a, power), a.dtype if keeps_dtype else complex))


def _power(a: Atom, power: Atom) -> Atom:
    t, u = _schur_for_logarithm(a)
    scaled = triangular_logarithm(t) * broadcast(el.convert(power, t.dtype), t.shape)
    return from_basis(u, exponential(scaled), u)


def _whole_power(given: Any, a: Atom, power: Atom) -> Any:
    """A product. If the exponent is differentiated, the logarithm must exist too."""
    whole = el.stop_gradient(power) if tracer().is_active(power) else power
    product = np.linalg.matrix_power(as_array(given), int(pin(whole)))
    if whole is power:
        return product
    rest = _power(a, power - whole)
    if rest.dtype != a.dtype or product.dtype.kind not in "fc":
        raise Unsupported("the result has another dtype at any exponent nearby")
    return product @ as_array(new_array(rest), product.dtype)


@implements(scipy.linalg.signm)
def _signm(A: Any) -> Array:
    """A (A²)^(-1/2). The square of a triangular matrix keeps its small eigenvalues."""
    a = _square(A)
    require_finite(True, a)
    t, u = schur(a)
    parts = new_array(el.absolute(el.real_part(diagonal(t))))
    sizes = abs(new_array(diagonal(t))).max(axis=-1, keepdims=True)
    margin = 1e3 * np.finfo(a.dtype).eps * sizes
    require(parts > margin, "no eigenvalue is on the imaginary axis")
    return new_array(from_basis(u, solve(TriangularRoot()(matmul(t, t)), t), u))
