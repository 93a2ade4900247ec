"""Fourier transforms of real signals, and the cosine and sine transforms."""

from dataclasses import replace
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Const, Cotangents, Op, parametrised
from wengert.primitives.buffers import static
from wengert.primitives.elementwise import conj
from wengert.primitives.reductions import AlongAxis
from wengert.primitives.structure import broadcast


def weighted(x: Atom, weights: Any, axis: int) -> Atom:
    """`x` times known numbers, one for each position along an axis."""
    return x * broadcast(Const(weights, x.dtype), x.shape, [axis])


def _copies(n: int) -> Any:
    """Each frequency of a real signal but 0 and n/2 also stands for its mirror image."""
    return np.where(2 * np.arange(n // 2 + 1) % n, 2, 1)


def _with_length(x: Atom, axis: int, n: int, dtype: np.dtype[Any]) -> ArrayType:
    return ArrayType((*x.shape[:axis], n, *x.shape[axis + 1 :]), dtype)


class RealFourier(AlongAxis):
    """The unscaled transform of a real signal, at the frequencies that are not negative."""

    def result_type(self, x: Atom) -> ArrayType:
        n = static(x.shape[self.axis])
        return _with_length(x, self.axis, n // 2 + 1, np.result_type(x.dtype, np.complex64))

    def evaluate(self, x: Any) -> Any:
        return np.fft.rfft(x, axis=self.axis)

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return self(dx)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        (x,), axis = op.operands, self.axis
        n = static(x.shape[axis])
        into.add(x, lambda: RealSignal(axis, n)(weighted(conj(cotangent), 1 / _copies(n), axis)))


@parametrised
class RealSignal(AlongAxis):
    """`n` times the inverse of `RealFourier`. It ignores the imaginary parts at 0 and n/2."""

    n: int

    def result_type(self, z: Atom) -> ArrayType:
        assert z.shape[self.axis] == self.n // 2 + 1
        return _with_length(z, self.axis, self.n, np.finfo(z.dtype).dtype)

    def evaluate(self, z: Any) -> Any:
        return np.fft.irfft(z, self.n, self.axis, "forward")

    def jvp(self, op: Op, dz: Atom) -> Atom:
        return self(dz)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        axis, copies = self.axis, _copies(self.n)
        into.add(op.operands[0], lambda: weighted(conj(RealFourier(axis)(cotangent)), copies, axis))


INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


@parametrised
class Trigonometric(AlongAxis):
    """An orthonormal cosine or sine transform of real numbers. Its transpose is its inverse."""

    is_sine: bool
    type: int

    def evaluate(self, x: Any) -> Any:
        from scipy.fft import dct, dst

        return (dst if self.is_sine else dct)(x, self.type, axis=self.axis, norm="ortho")  # type: ignore[call-overload]

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return self(dx)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: replace(self, type=INVERSE_TYPE[self.type])(cotangent))
