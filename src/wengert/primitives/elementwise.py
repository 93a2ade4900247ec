"""Elementwise primitives: arithmetic, comparison and conversion.

Operands have one shape and one dtype; the library has broadcast and promoted them.
"""

from collections.abc import Callable, Sequence
from dataclasses import field
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wengert.ir import BOOL, ArrayType, Atom, Const, Cotangents, Op, Primitive, Var, parametrised
from wengert.primitives.structure import (
    broadcast,
    full,
    is_filled_with,
    or_zeros,
    producer,
    uniform_value,
    with_batch_axis,
)

Partial = Callable[..., Atom]
"""`(t, y, *operands)` to what the tangent `t` of one operand adds to that of the result `y`."""

ELEMENTWISE: dict[str, "Elementwise"] = {}


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


class Elementwise(Primitive):
    """A function of scalars, applied to each element. A Python number stands for a constant."""

    first_number = 0  # The operands before this one are conditions.

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *partials: Partial | None,
        dtype: Callable[[np.dtype[Any]], np.dtype[Any]] = lambda operand: operand,
        costly: bool = False,
    ) -> None:
        self.label, self.function, self.partials = name, function, partials
        self.result_dtype = dtype
        self.costly = costly  # Dearer to compute again than to keep in memory.
        self.differentiable = bool(partials)
        ELEMENTWISE[name] = Atom.operators[name] = self

    @property
    def name(self) -> str:
        return self.label

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.label,)

    def __call__(self, *operands: Atom | complex) -> Atom:
        like = next(x for x in reversed(operands) if isinstance(x, Atom))
        return super().__call__(
            *(x if isinstance(x, Atom) else full(like.shape, x, like.dtype) for x in operands)
        )

    def result_type(self, *operands: Atom) -> ArrayType:
        last = operands[-1].type
        if any(x.type != last for x in operands[self.first_number : -1]):
            raise AssertionError(f"{self.name} of unlike types {[x.type for x in operands]}")
        return ArrayType(last.shape, self.result_dtype(last.dtype))

    def evaluate(self, *values: Any) -> Any:
        return self.function(*values)

    def simplify(self, *operands: Any, **_: Any) -> Atom | None:
        return _once_if_uniform(self, operands)

    def jvp(self, op: Op, *tangents: Any, **_: Any) -> Atom | None:
        terms = [
            partial(t, op.result, *op.operands)
            for partial, t in zip(self.partials, tangents)
            if partial is not None and t is not None
        ]
        return reduce(add, terms) if terms else None

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return self(*with_batch_axis(operands, batched, size))

    def for_back_end(self, *operands: Any, **_: Any) -> Sequence[Atom] | None:
        if self in (identity, stop_gradient, gate):
            return operands[:1]
        return (multiply(*operands),) if self is scale else None


def _named(name: str) -> Elementwise:
    return ELEMENTWISE[name]


def _once_if_uniform(primitive: Primitive, operands: Sequence[Atom]) -> Atom | None:
    scalars = []
    for x in operands:
        if (scalar := uniform_value(x)) is None:
            return None
        scalars.append(scalar)
    return broadcast(primitive(*scalars), operands[0].shape)


class Linear(Elementwise):
    """Linear over the reals in all operands together."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *adjoints: Callable[[Atom], Atom],
        dtype: Callable[[np.dtype[Any]], np.dtype[Any]] = lambda operand: operand,
    ) -> None:
        super().__init__(name, function, dtype=dtype)
        self.adjoints = adjoints
        self.differentiable = True

    def jvp(self, op: Op, *tangents: Any, **_: Any) -> Atom:
        return self(*map(or_zeros, tangents, op.operands))

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        for x, adjoint in zip(op.operands, self.adjoints):
            if into.wants(x):
                into.add(x, lambda adjoint=adjoint: adjoint(cotangent))  # type: ignore[misc]


class _Additive(Linear):
    def simplify(self, a: Atom, b: Atom) -> Atom | None:
        # For floats, -0.0 + 0.0 is not -0.0.
        if is_filled_with(b, 0) and not a.is_inexact:
            return a
        if self is add and is_filled_with(a, 0) and not a.is_inexact:
            return b
        return super().simplify(a, b)

    def jvp(self, op: Op, da: Atom | None, db: Atom | None) -> Atom:
        if da is None:
            assert db is not None
            return self.adjoints[1](db)
        return da if db is None else self(da, db)


class _Multiply(Elementwise):
    def simplify(self, a: Atom, b: Atom) -> Atom | None:
        if not a.is_complex:  # (inf + 0j) * 1 is not inf + 0j.
            if is_filled_with(b, 1):
                return a
            if is_filled_with(a, 1):
                return b
        return super().simplify(a, b)

    def jvp(self, op: Op, da: Atom | None, db: Atom | None) -> Atom:
        a, b = op.operands
        if db is None:
            assert da is not None
            return scale(da, b)
        if da is None:
            return scale(db, a)
        return da * (a + a) if a is b and da is db else da * b + db * a

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        a, b = op.operands
        into.add(a, lambda: self(cotangent, b))
        into.add(b, lambda: self(cotangent, a))


class _LinearInFirst(Elementwise):
    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: self(cotangent, op.operands[1]))


class _Divide(_LinearInFirst):
    def jvp(self, op: Op, da: Atom | None, db: Atom | None) -> Atom:
        a, b = op.operands
        if db is None:
            assert da is not None
            return da / b
        # Not -a db / b², which overflows long before the quotient does.
        if _is_exponential(b, _DEPTH):  # Then db is as large as b, and y / b would underflow.
            slope = _relative(db, b) * op.result
            change = gate(-slope, a) if da is None else _relative(da, b) - slope
            return unless_overflowed(change, b, op.result)
        slope = db * (op.result / b)
        return gate(-slope, a) if da is None else da / b - slope


class _Select(Elementwise):
    first_number = 1
    moves_data = True

    def simplify(self, condition: Atom, a: Atom, b: Atom) -> Atom | None:
        if a is b or is_filled_with(condition, True):
            return a
        return b if is_filled_with(condition, False) else super().simplify(condition, a, b)

    def jvp(self, op: Op, _: None, da: Atom | None, db: Atom | None) -> Atom:
        return self(op.operands[0], or_zeros(da, op.result), or_zeros(db, op.result))

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        condition, a, b = op.operands
        into.add(a, lambda: self(condition, cotangent, 0))
        into.add(b, lambda: self(condition, 0, cotangent))


class _Connective(Elementwise):
    def simplify(self, a: Atom, b: Atom) -> Atom | None:
        if a.dtype == BOOL:
            neutral = self is bitwise_and
            for known, other in ((a, b), (b, a)):
                if is_filled_with(known, neutral):
                    return other
                if is_filled_with(known, not neutral):
                    return known
        return super().simplify(a, b)


class _Marker(Linear):
    """A new variable with the same value, which stays until the final simplification."""

    foldable = False

    def simplify(self, x: Atom) -> None:
        return None

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return dx


@parametrised
class Convert(Primitive):
    """Change of dtype. Complex numbers convert only to complex numbers."""

    dtype: np.dtype[Any] = field(repr=False)

    @property
    def differentiable(self) -> bool:  # type: ignore[override]
        return self.dtype.kind in "fc"

    def result_type(self, x: Atom) -> ArrayType:
        return ArrayType(x.shape, self.dtype)

    def evaluate(self, x: Any) -> Any:
        return x.astype(self.dtype)

    def simplify(self, x: Atom) -> Atom | None:
        return x if x.dtype == self.dtype else _once_if_uniform(self, [x])

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return self(dx)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: convert(cotangent, op.operands[0].dtype))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return self(*operands)


def convert(x: Atom, dtype: DTypeLike) -> Atom:
    """`x.astype(dtype)`."""
    target = np.dtype(dtype)
    if x.dtype == target:
        return x
    if target.kind == "b":
        return not_equal(x, 0)
    return Convert(target)(real(x) if x.is_complex and target.kind != "c" else x)


def real_part(x: Atom) -> Atom:
    if parts := producer(x, make_complex):
        return parts.operands[0]
    return real(x) if x.is_complex else x


def conjugate(x: Atom) -> Atom:
    return conj(x) if x.is_complex else x


def unless_overflowed(t: Atom, x: Atom, y: Atom) -> Atom:
    """The tangent of a function `y` that may vanish as `x` grows, such as `1 / x` or `exp(x)`.

    Where `x` is infinite only since an exponential has overflowed, as in `1 + exp(z)`, the function
    is constant nearby. At a pole, as in `1 + 1 / z`, it is not, and `0 * inf` must stay NaN.
    """
    if x.is_complex or not _is_exponential(x, _DEPTH):
        return t
    # No comparisons: a solver would take them for discontinuities.
    return gate(t, convert(isfinite(x) | ~(isfinite(y) & _is_regular(x, _DEPTH)), t.dtype))


def _relative(t: Atom, x: Atom) -> Atom:
    """`t / x`. The tangent of an exponential overflows before it does, so that is divided first."""
    if op := producer(t, scale):
        return scale(_relative(op.operands[0], x), op.operands[1])
    if (op := producer(t, multiply)) and (source := _growth(op.operands[1], 1)):
        if source.primitive.name in _EXPONENTIALS:
            return op.operands[0] * (op.operands[1] / x)
    return t / x


_DEPTH = 4  # How far back to look for an exponential.
_EXPONENTIALS = ("exp", "exp2", "expm1", "cosh", "sinh", "power")
_POLYNOMIALS = ("add", "subtract", "negative", "multiply")


def _growth(x: Atom, depth: int) -> Op | None:
    op = x.op if isinstance(x, Var) and depth else None
    return op if op and op.primitive.name in _EXPONENTIALS + _POLYNOMIALS else None


def _is_exponential(x: Atom, depth: int) -> bool:
    if (op := _growth(x, depth)) is None:
        return False
    last = op.operands[-1]
    if op.primitive.name in _EXPONENTIALS and not isinstance(uniform_value(last) or last, Const):
        return True
    return any(_is_exponential(y, depth - 1) for y in op.operands)


def _is_regular(x: Atom, depth: int) -> Atom:
    """Where `x` would be finite in exact arithmetic."""
    if (op := _growth(x, depth)) is None or not _is_exponential(x, depth):
        return isfinite(x)
    flags = [_is_regular(y, depth - 1) for y in op.operands]
    if op.primitive.name == "power":
        flags.append(isfinite(1 / op.operands[0]))
    return reduce(bitwise_and, flags)


def _same(x: Any) -> Any:
    return x


def _predicate(ufunc: np.ufunc) -> Elementwise:
    return Elementwise(ufunc.__name__, ufunc, dtype=lambda _: BOOL)


def _stepwise(ufunc: np.ufunc) -> Elementwise:
    return Elementwise(ufunc.__name__, ufunc)


def _join(re: Any, im: Any) -> Any:
    z = np.empty(np.shape(re), np.result_type(re, np.complex64))  # re + 1j * im mishandles inf.
    z.real, z.imag = re, im
    return z


def _abs_partial(t: Atom, y: Atom, x: Atom) -> Atom:
    if not x.is_complex:
        return select(equal(x, 0), 0, t * sign(x))
    at_zero = equal(y, 0)
    size = select(at_zero, 1, y)  # Part by part: complex division overflows on a subnormal size.
    return select(at_zero, 0, real(t) * (real(x) / size) + imag(t) * (imag(x) / size))


def _unless_beaten(t: Atom, beaten: Atom, tied: Atom) -> Atom:
    return select(beaten, 0, t * select(tied, 0.5, full(t.shape, 1, t.dtype)))


def _remainder_partial(t: Atom, y: Atom, a: Atom, b: Atom) -> Atom:
    return -(t * rint((a - y) / b))


add = _Additive("add", np.add, _same, _same)
subtract = _Additive("subtract", np.subtract, _same, lambda w: -w)
negative = Linear("negative", np.negative, lambda w: -w)
multiply = _Multiply("multiply", np.multiply, None, None)
divide = _Divide("divide", np.divide, None, None)
select = _Select("select", np.where, None, None, None)

# A product whose second factor is constant, and a tangent that a constant zero would discard.
# They differ from `multiply` and the identity only in transforms.strong_zeros.
scale = _Multiply("scale", np.multiply, None, None)
gate: Elementwise = _LinearInFirst("gate", lambda t, _: t, lambda dt, y, t, c: gate(dt, c), None)

identity = _Marker("identity", _same, _same)
stop_gradient = Elementwise("stop_gradient", _same)

conj: Elementwise = Linear("conj", np.conj, lambda w: conj(w))
real = Linear("real", np.real, lambda w: make_complex(w, 0), dtype=real_dtype)
imag = Linear("imag", np.imag, lambda w: make_complex(0, -w), dtype=real_dtype)
make_complex: Elementwise = Linear(
    "complex", _join, real, lambda w: -imag(w), dtype=lambda d: np.result_type(d, np.complex64)
)

absolute = Elementwise("absolute", np.absolute, _abs_partial, dtype=real_dtype)
maximum = Elementwise(
    "maximum",
    np.maximum,
    lambda t, y, a, b: _unless_beaten(t, a < b, equal(a, b)),
    lambda t, y, a, b: _unless_beaten(t, b < a, equal(a, b)),
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    lambda t, y, a, b: _unless_beaten(t, b < a, equal(a, b)),
    lambda t, y, a, b: _unless_beaten(t, a < b, equal(a, b)),
)
remainder = Elementwise(
    "remainder", np.remainder, lambda t, y, a, b: t, _remainder_partial, costly=True
)
fmod = Elementwise("fmod", np.fmod, lambda t, y, a, b: t, _remainder_partial, costly=True)
copysign = Elementwise("copysign", np.copysign, lambda t, y, a, b: t * (sign(a) * sign(y)), None)
nextafter = Elementwise("nextafter", np.nextafter, lambda t, y, a, b: t, None, costly=True)

sign: Elementwise = _stepwise(np.sign)  # Of real numbers only.
floor = _stepwise(np.floor)
ceil = _stepwise(np.ceil)
trunc = _stepwise(np.trunc)
rint = _stepwise(np.rint)
floor_divide = _stepwise(np.floor_divide)
invert = _stepwise(np.invert)
bitwise_and = _Connective("bitwise_and", np.bitwise_and)
bitwise_or = _Connective("bitwise_or", np.bitwise_or)
bitwise_xor = _stepwise(np.bitwise_xor)
left_shift = _stepwise(np.left_shift)
right_shift = _stepwise(np.right_shift)

equal: Elementwise = _predicate(np.equal)
not_equal = _predicate(np.not_equal)
less = _predicate(np.less)
less_equal = _predicate(np.less_equal)
signbit = _predicate(np.signbit)
isfinite = _predicate(np.isfinite)


def isnan(x: Atom) -> Atom:
    return not_equal(x, x)


def isinf(x: Atom) -> Atom:
    if x.is_complex:
        return isinf(real(x)) | isinf(imag(x))
    return equal(absolute(x), np.inf) if x.is_inexact else full(x.shape, False, BOOL)


TRUE, FALSE = Const(True), Const(False)
