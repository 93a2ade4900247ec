"""Determinants, whose derivatives of every order hold at singular matrices too."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Cotangents, Op, build, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import Gather, flip, static
from wengert.primitives.control import branch
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.reductions import Product, all_of
from wengert.primitives.solves import Factors, inverse, solve_by_lu
from wengert.primitives.stacked import Given, Stacked
from wengert.primitives.structure import Sum, full, positions
from wengert.primitives.triangles import diagonal, identity_like, to_each_entry


def _signed(factors: Factors, pivots: Atom) -> Atom:
    """Each swap of rows changes a sign."""
    swaps = factors.swaps
    return el.select(el.equal(swaps, positions(swaps.shape, swaps.ndim - 1)), pivots, -pivots)


def _paired(da: Atom, slopes: Atom) -> Atom:
    return Sum((da.ndim - 2, da.ndim - 1))(da * slopes)


def _is_normal(x: Atom) -> Atom:
    """Whether a number has neither overflowed nor lost digits to underflow."""
    return el.isfinite(x) & (el.absolute(x) >= float(np.finfo(x.dtype).tiny))


def _polar(factors: Factors) -> tuple[Atom, Atom]:
    pivots = diagonal(factors.packed)
    sizes, last = el.absolute(pivots), pivots.ndim - 1
    if pivots.is_complex:
        signs = pivots / el.convert(el.select(el.equal(sizes, 0), 1, sizes), pivots.dtype)
    else:  # NumPy takes a NaN to be positive.
        signs = el.select(el.isnan(pivots), 1, el.sign(pivots))
    # Adding 0 clears the sign that a zero would take from the other pivots.
    sign = Product(last)(_signed(factors, signs)) + 0
    return sign, el.convert(Sum((last,))(tr.log(sizes)), pivots.dtype)


def determinant(a: Atom, factors: Factors) -> Atom:
    value = Product(a.ndim - 2)(_signed(factors, diagonal(factors.packed))) + 0
    if static(a.shape[-1]) > 3:  # A partial product may leave the range that the whole is in.
        sign, logarithm = _polar(factors)
        size = el.convert(tr.exp(el.real_part(logarithm)), a.dtype)
        value = el.select(_is_normal(value), value, sign * size + 0)
    return Determinant()(value, a, *factors)


def sign_and_logarithm(a: Atom, factors: Factors) -> tuple[Atom, Atom]:
    """`det(a)` as a number of size 1 or 0, and the logarithm of its size."""
    sign, logarithm = _polar(factors)
    logarithm = LogDeterminant()(logarithm, a, *factors)
    if a.is_complex:
        sign = sign * tr.exp(el.make_complex(0, el.imag(logarithm)))
    return sign, el.real_part(logarithm)


@parametrised
class LogDeterminant(Given):
    """`(value, a, *Factors)`. Its imaginary part is the change in the angle, and so is 0."""

    def jvp(self, op: Op, _: None, da: Atom, *__: None) -> Atom:
        a, *factors = op.operands[1:]
        return _paired(da, matrix_transpose(inverse(a, Factors(*factors))))


@parametrised
class Determinant(Given):
    """`(value, a, *Factors)`. Its gradient is the matrix of cofactors."""

    def jvp(self, op: Op, _: None, da: Atom, *__: None) -> Atom:
        value, a, packed, swaps = op.operands
        if static(a.shape[-1]) <= 3:
            return _paired(da, _small_cofactors(a))
        # However small a pivot is, it cancels between the two factors, unless it is 0.
        quick = matrix_transpose(solve_by_lu(packed, swaps, identity_like(a)))
        quick = quick * to_each_entry(value, a)
        is_regular = all_of(_is_normal(value)) & all_of(el.isfinite(quick))
        careful = build((), lambda: [Cofactors()(el.stop_gradient(a))])
        (cofactors,) = branch(is_regular, build((), lambda: [quick]), careful)
        return _paired(da, KnownCofactors()(cofactors, a))


def _small_cofactors(a: Atom) -> Atom:
    n, axis = static(a.shape[-1]), a.ndim - 2
    if n < 2:
        return full(a.shape, 1, a.dtype)
    if n == 2:
        opposite = flip(flip(a, axis), axis + 1)
        return (identity_like(a) * 2 - 1) * opposite

    def rolled(down: int, across: int) -> Atom:
        steps = (el.remainder(positions((3, 3), k) + by, 3) for k, by in enumerate((down, across)))
        return Gather(axis)(a, *steps)

    return rolled(1, 1) * rolled(2, 2) - rolled(1, 2) * rolled(2, 1)


@parametrised
class KnownCofactors(Given):
    """`(cofactors, a)`. Differentiating det(A) A⁻ᵀ would cancel terms that grow without bound."""

    def jvp(self, op: Op, _: None, da: Atom) -> Atom:
        return Cofactors()(op.operands[1], da)


@parametrised
class Cofactors(Stacked):
    """`(a, *directions)`: the derivative of the cofactors along each direction in turn.

    Paired with one more matrix, it is a derivative of the determinant, and symmetric in them all.
    """

    def result_type(self, a: Atom, *directions: Atom) -> ArrayType:
        return a.type

    def evaluate(self, a: Any, *directions: Any) -> Any:
        is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
        found = np.where(is_finite, _cofactors(np.where(is_finite, a, 0), directions), np.nan)
        return (found if a.dtype.kind == "c" else found.real).astype(a.dtype)

    def jvp(self, op: Op, da: Atom | None, *tangents: Atom | None) -> Atom:
        a, *directions = op.operands
        terms = [] if da is None else [self(a, da, *directions)]
        for k, tangent in enumerate(tangents):
            if tangent is not None:
                terms.append(self(a, tangent, *directions[:k], *directions[k + 1 :]))
        return reduce(el.add, terms)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        a, *directions = op.operands
        (linear,) = filter(into.wants, directions)
        into.add(linear, lambda: self(a, *(cotangent if x is linear else x for x in directions)))


def _cofactors(a: Any, directions: Sequence[Any]) -> Any:
    n = a.shape[-1]
    if len(directions) > 1:
        # A polynomial's coefficient is a mean over the roots of unity, with no truncation error.
        *others, last = directions
        sizes = (abs(x).max((-2, -1), keepdims=True) for x in (a, last))
        radius = np.divide(*(np.where(size == 0, 1, size) for size in sizes))
        steps = [radius * np.exp(2j * np.pi * k / n) for k in range(n)]
        return sum(_cofactors(a + np.nan_to_num(t * last), others) / t for t in steps) / n
    # In the singular bases the matrix is diagonal, and a cofactor is a product of what is left.
    u, s, vh = np.linalg.svd(a)
    eye = np.eye(n, dtype=bool)
    if not directions:
        inner = eye * np.where(eye, 1, s[..., None, :]).prod(-1)[..., None]
    else:
        e = u.conj().mT @ directions[0] @ vh.conj().mT
        left = np.where(eye, 0, _products_of_others(np.where(eye, 1, s[..., None, :])))
        inner = eye * (left @ np.diagonal(e, 0, -2, -1)[..., None]) - left * e.mT
    return (np.linalg.det(u) * np.linalg.det(vh))[..., None, None] * (u.conj() @ inner @ vh.conj())


def _products_of_others(x: Any) -> Any:
    def before(x: Any) -> Any:
        return np.concatenate([np.ones_like(x[..., :1]), np.cumprod(x[..., :-1], -1)], -1)

    return before(x) * before(x[..., ::-1])[..., ::-1]
