"""Schur forms, and the equations that they make triangular.

A function of a matrix does not depend on the basis: f(A) = U f(Uᴴ A U) Uᴴ for every unitary U. So U
is held constant, and T = Uᴴ A U carries the whole derivative. The value of T is triangular, and its
tangent is full. Nothing is divided by a difference of eigenvalues, so they may be repeated.

Here a real matrix counts as triangular if it has 2 × 2 blocks for its pairs of complex eigenvalues.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Cotangents, Op, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.linear_maps import matmul
from wengert.primitives.solves import Factors, inverse
from wengert.primitives.stacked import Stacked, each_matrix, routine
from wengert.primitives.triangles import conjugate_transpose as adjoint
from wengert.primitives.triangles import identity_like


@parametrised
class Schur(Stacked):
    """`a` to `(t, u)`, with a = u t uᴴ. Only for results that are the same in any basis `u`."""

    def result_dtype(self, given: np.dtype[Any]) -> np.dtype[Any]:
        return given

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        (a,) = operands
        return [ArrayType(a.shape, self.result_dtype(a.dtype))] * 2

    def evaluate_all(self, a: Any) -> Sequence[Any]:
        import scipy.linalg

        dtype = self.result_dtype(a.dtype)

        def one(a: Any) -> Sequence[Any]:
            try:
                t, u = scipy.linalg.schur(a)
                return (t, u) if dtype == a.dtype else scipy.linalg.rsf2csf(t, u)
            except ValueError:  # It is not finite, or the iteration did not converge.
                return np.nan, np.nan

        return each_matrix(one, [a], [(a.shape[-2:], dtype)] * 2)

    def jvp_all(self, op: Op, *tangents: Any) -> Sequence[Atom | None]:
        u = op.results[1]
        return matmul(adjoint(u), matmul(el.convert(tangents[0], u.dtype), u)), None


class ComplexSchur(Schur):
    """For a real matrix. Its real eigenvalues stay exactly real, and so on one side of a cut."""

    def result_dtype(self, given: np.dtype[Any]) -> np.dtype[Any]:
        return np.result_type(given, np.complex64)


schur = Schur().results


@parametrised
class TriangularSylvester(Stacked):
    """The x with a x + x b = c, for triangular `a` and `b`. Either may stand for its adjoint.

    If eigenvalues of the two cancel to within rounding, x is NaN.
    """

    adjoint_a: bool = False
    adjoint_b: bool = False

    def result_type(self, a: Atom, b: Atom, c: Atom) -> ArrayType:
        assert a.dtype == b.dtype == c.dtype and c.shape[-2:] == (a.shape[-1], b.shape[-1])
        return c.type

    def evaluate(self, a: Any, b: Any, c: Any) -> Any:
        def one(a: Any, b: Any, c: Any) -> Sequence[Any]:
            x, is_singular = _trsyl(a, b, c, "NC"[self.adjoint_a], "NC"[self.adjoint_b])
            return (np.nan if is_singular else x,)

        return each_matrix(one, [a, b, c], [(c.shape[-2:], c.dtype)])[0]

    def jvp(self, op: Op, da: Atom | None, db: Atom | None, dc: Atom | None) -> Atom:
        a, b, _ = op.operands
        terms = [] if dc is None else [dc]
        if da is not None:
            terms.append(-matmul(adjoint(da) if self.adjoint_a else da, op.result))
        if db is not None:
            terms.append(-matmul(op.result, adjoint(db) if self.adjoint_b else db))
        return self(a, b, sum(terms[1:], terms[0]))

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        a, b, c = op.operands
        opposite = replace(self, adjoint_a=not self.adjoint_a, adjoint_b=not self.adjoint_b)
        into.add(c, lambda: el.conjugate(opposite(a, b, el.conjugate(cotangent))))


@parametrised
class TriangularRoot(Stacked):
    """The principal square root of a triangular matrix."""

    def result_type(self, t: Atom) -> ArrayType:
        return t.type

    def evaluate(self, t: Any) -> Any:
        return each_matrix(lambda t: (_root(t),), [t], [(t.shape[-2:], t.dtype)])[0]

    def jvp(self, op: Op, dt: Atom) -> Atom:
        return TriangularSylvester()(op.result, op.result, dt)


def _trsyl(a: Any, b: Any, c: Any, *flags: str) -> tuple[Any, int]:
    x, scale, is_singular = routine("trsyl", c.dtype)(a, b, c, *flags)
    return x / scale, is_singular


def _root(t: Any) -> Any:
    """Each diagonal block has its own root, and the columns above it a Sylvester equation."""
    root, start = np.zeros_like(t), 0
    while start < len(t):
        is_pair = start + 1 < len(t) and bool(abs(t[start + 1, start]) > 0)
        block, before = slice(start, start + 1 + is_pair), slice(start)
        root[block, block] = _root_of_pair(t[block, block]) if is_pair else np.sqrt(t[start, start])
        if start:
            corners = root[before, before], root[block, block]
            root[before, block], _ = _trsyl(*corners, t[before, block])
        start = block.stop
    return root


def _root_of_pair(block: Any) -> Any:
    """The root of θ I + N, where N² = -μ² I, is α I + N / 2α, where α = Re √(θ + iμ)."""
    theta, mu = block[0, 0], np.sqrt(abs(block[0, 1])) * np.sqrt(abs(block[1, 0]))
    alpha = np.sqrt(theta + 1j * mu).real
    return np.where(np.eye(2, dtype=bool), alpha, block / (2 * alpha))


def sylvester(a: Atom, b: Atom, c: Atom) -> Atom:
    """The x with a x + x b = c."""
    (s, u), (t, v) = schur(a), schur(b)
    return from_basis(u, TriangularSylvester()(s, t, from_basis(adjoint(u), c, adjoint(v))), v)


def lyapunov(a: Atom, c: Atom) -> Atom:
    """The x with a x + x aᴴ = c."""
    t, u = schur(a)
    inner = TriangularSylvester(adjoint_b=True)(t, t, from_basis(adjoint(u), c, adjoint(u)))
    return from_basis(u, inner, u)


def from_basis(u: Atom, x: Atom, v: Atom) -> Atom:
    """u x vᴴ."""
    return matmul(matmul(u, x), adjoint(v))


def discrete_lyapunov(a: Atom, q: Atom, factors: Factors | None = None) -> Atom:
    """The x with x = a x aᴴ + q. The map to (a - I) / (a + I) makes the equation continuous."""
    eye = identity_like(a)
    m = inverse(a + eye, factors)
    return lyapunov(matmul(m, a - eye), -2 * from_basis(m, q, m))
