"""Operators, elementwise functions and products of tensors, and their in-place forms."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import sparse, special

from wengert.eager import randomness
from wengert.eager.core import Core, apply, apply_constant
from wengert.eager.values import Values

if TYPE_CHECKING:
    from wengert.eager.tensor import Tensor

Function = Callable[..., Any]
Operator = Callable[[Any, Any], "Tensor"]
Generator = np.random.Generator | None
_NUMBERS = (float, int, complex)
_LARGEST_FIXED_POWER = 16


def operand(x: Any) -> Any:
    """A tensor, an array or a Python number; or NotImplemented."""
    if isinstance(x, np.generic):
        return x.item()  # As in PyTorch, a number does not widen a tensor's dtype.
    if isinstance(x, (Core, *_NUMBERS)) or type(x) is np.ndarray:
        return x
    if isinstance(x, list | tuple | np.memmap):
        return np.asarray(x)
    return NotImplemented


def required(x: Any) -> Any:
    if (found := operand(x)) is NotImplemented:
        raise TypeError(f"expected a tensor, an array or a number, not {type(x).__name__}")
    return found


def _scaled(x: Any, alpha: Any) -> Any:
    return required(x) if alpha is None else required(x) * alpha


def _yields(x: Any, y: Any) -> bool:
    """Whether PyTorch gives `x` the dtype of `y`, where NumPy might widen both."""
    kind = y.dtype.kind
    is_lesser = x.dtype.kind in "biu" or (x.dtype.kind in ("f", kind) and not x.ndim and y.ndim)
    return kind in "fc" and bool(is_lesser)


def promoted(a: Any, b: Any) -> tuple[Any, Any]:
    if isinstance(a, _NUMBERS) or isinstance(b, _NUMBERS) or a.dtype == b.dtype:
        return a, b
    if _yields(a, b):
        return a.astype(b.dtype), b
    return (a, b.astype(a.dtype)) if _yields(b, a) else (a, b)


def _unary(function: Function, run: Function = apply) -> Callable[[Any], Tensor]:
    def method(self: Any) -> Any:
        return run(function, self)

    return method


def _binary(function: Function, run: Function = apply) -> Callable[[Any, Any], Tensor]:
    def method(self: Any, other: Any) -> Any:
        return run(function, *promoted(self, required(other)))

    return method


def _operators(function: Function, run: Function = apply) -> tuple[Operator, Operator]:
    def direct(self: Any, other: Any) -> Any:
        other = operand(other)
        return other if other is NotImplemented else run(function, *promoted(self, other))

    def reflected(self: Any, other: Any) -> Any:
        other = operand(other)
        return other if other is NotImplemented else run(function, *promoted(other, self))

    return direct, reflected


def _in_place(compute: Function) -> Callable[..., Tensor]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        value = compute(self, *args, **kwargs)
        return value if value is NotImplemented else self._overwrite(value)

    return method


def _power(x: Any, exponent: int) -> Any:
    return x**exponent


def _relu(x: Any) -> Any:
    return np.where(x <= 0, 0, x)


def _rsqrt(x: Any) -> Any:
    return 1 / np.sqrt(x)


def _reciprocal(x: Any) -> Any:
    return 1 / x


def _clamped(x: Any, low: Any, high: Any) -> Any:
    """At a bound the slope is 1, as in PyTorch, where `np.clip` shares it."""
    if low is not None:
        x = np.where(x < low, low, x)
    return x if high is None else np.where(x > high, high, x)


def _checked_product(name: str, a: Any, b: Any, ranks: tuple[int, int]) -> Tensor:
    b = required(b)
    if (a.ndim, np.ndim(b)) != ranks or (ranks[1] == 3 and len(a) != len(b)):
        raise ValueError(
            f"{name} takes tensors with {ranks[0]} and {ranks[1]} axes, and broadcasts nothing: "
            f"it was given shapes {a.shape} and {np.shape(b)}"
        )
    return apply(operator.matmul, *promoted(a, b))


class Arithmetic(Values):
    __slots__ = ()

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod)
    _times, _rtimes = _operators(operator.mul)
    _to_the, __rpow__ = _operators(operator.pow)
    _matmul, _rmatmul = _operators(operator.matmul)
    __and__, __rand__ = _operators(operator.and_, apply_constant)
    __or__, __ror__ = _operators(operator.or_, apply_constant)
    __xor__, __rxor__ = _operators(operator.xor, apply_constant)
    __lt__, __gt__ = _operators(operator.lt, apply_constant)
    __le__, __ge__ = _operators(operator.le, apply_constant)
    __eq__: Any = _operators(operator.eq, apply_constant)[0]
    __ne__: Any = _operators(operator.ne, apply_constant)[0]
    __hash__ = object.__hash__
    __neg__ = neg = _unary(np.negative)
    __pos__ = _unary(np.positive)
    __abs__ = abs = _unary(np.absolute)
    __invert__ = _unary(np.invert, apply_constant)

    def __mul__(self, other: Any) -> Tensor:
        return self @ other if isinstance(other, sparse.spmatrix) else self._times(other)

    def __rmul__(self, other: Any) -> Tensor:
        return (
            self.__rmatmul__(other) if isinstance(other, sparse.spmatrix) else self._rtimes(other)
        )

    def __pow__(self, other: Any) -> Tensor:
        if isinstance(other, int) and -_LARGEST_FIXED_POWER <= other <= _LARGEST_FIXED_POWER:
            return apply(_power, self, exponent=other)
        return self._to_the(other)

    def __matmul__(self, other: Any) -> Tensor:
        if isinstance(other, sparse.sparray | sparse.spmatrix):
            return apply(operator.matmul, self, other)
        return self._matmul(other)

    def __rmatmul__(self, other: Any) -> Tensor:
        if isinstance(other, sparse.sparray | sparse.spmatrix):
            return apply(operator.matmul, other, self)
        return self._rmatmul(other)

    exp, expm1, exp2 = _unary(np.exp), _unary(np.expm1), _unary(np.exp2)
    log, log1p = _unary(np.log), _unary(np.log1p)
    log2, log10 = _unary(np.log2), _unary(np.log10)
    sqrt, rsqrt = _unary(np.sqrt), _unary(_rsqrt)
    square, reciprocal = _unary(np.square), _unary(_reciprocal)
    sin, cos, tan = _unary(np.sin), _unary(np.cos), _unary(np.tan)
    sinh, cosh, tanh = _unary(np.sinh), _unary(np.cosh), _unary(np.tanh)
    asin = arcsin = _unary(np.arcsin)
    acos = arccos = _unary(np.arccos)
    atan = arctan = _unary(np.arctan)
    asinh = arcsinh = _unary(np.arcsinh)
    acosh = arccosh = _unary(np.arccosh)
    atanh = arctanh = _unary(np.arctanh)
    sign, floor, ceil, round = _unary(np.sign), _unary(np.floor), _unary(np.ceil), _unary(np.round)
    conj, angle = _unary(np.conjugate), _unary(np.angle)
    sigmoid, relu = _unary(special.expit), _unary(_relu)
    erf, lgamma = _unary(special.erf), _unary(special.gammaln)
    isnan, isinf = _unary(np.isnan, apply_constant), _unary(np.isinf, apply_constant)
    isfinite = _unary(np.isfinite, apply_constant)

    mul, div = _binary(operator.mul), _binary(operator.truediv)
    maximum, minimum = _binary(np.maximum), _binary(np.minimum)
    atan2 = arctan2 = _binary(np.arctan2)
    outer = _binary(np.outer)
    eq, ne = _binary(operator.eq, apply_constant), _binary(operator.ne, apply_constant)
    lt, le = _binary(operator.lt, apply_constant), _binary(operator.le, apply_constant)
    gt, ge = _binary(operator.gt, apply_constant), _binary(operator.ge, apply_constant)

    def add(self, other: Any, *, alpha: Any = None) -> Tensor:
        return cast("Tensor", self + _scaled(other, alpha))

    def sub(self, other: Any, *, alpha: Any = None) -> Tensor:
        return cast("Tensor", self - _scaled(other, alpha))

    def pow(self, exponent: Any) -> Tensor:
        return cast("Tensor", self ** required(exponent))

    def clamp(self, min: Any = None, max: Any = None) -> Tensor:
        if min is None and max is None:
            raise ValueError("clamp needs a min or a max")
        return apply(_clamped, self, *[x if x is None else required(x) for x in (min, max)])

    clip = clamp

    def where(self, condition: Any, other: Any) -> Tensor:
        return apply(np.where, required(condition), *promoted(self, required(other)))

    def masked_fill(self, mask: Any, value: Any) -> Tensor:
        return apply(np.where, required(mask), *promoted(required(value), self))

    def matmul(self, other: Any) -> Tensor:
        return cast("Tensor", self @ other)

    def dot(self, other: Any) -> Tensor:
        return _checked_product("dot", self, other, (1, 1))

    def mv(self, vec: Any) -> Tensor:
        return _checked_product("mv", self, vec, (2, 1))

    def mm(self, mat2: Any) -> Tensor:
        return _checked_product("mm", self, mat2, (2, 2))

    def bmm(self, mat2: Any) -> Tensor:
        return _checked_product("bmm", self, mat2, (3, 3))

    # In place.

    def _overwrite(self, value: Any) -> Tensor:
        if value.shape != self.shape:
            raise ValueError(f"a result of shape {value.shape} does not fit shape {self.shape}")
        if not np.can_cast(value.dtype, self.dtype, "same_kind"):
            raise TypeError(f"a result of {value.dtype} does not fit a tensor of {self.dtype}")
        return self.copy_(value)

    def copy_(self, src: Any) -> Tensor:
        self._write(required(src))
        return cast("Tensor", self)

    fill_ = copy_

    def zero_(self) -> Tensor:
        return self.copy_(0)

    def uniform_(
        self, from_: float = 0.0, to: float = 1.0, *, generator: Generator = None
    ) -> Tensor:
        return self.copy_(randomness.uniform(self, from_, to, generator))

    def normal_(
        self, mean: float = 0.0, std: float = 1.0, *, generator: Generator = None
    ) -> Tensor:
        return self.copy_(randomness.normal(self, mean, std, generator))

    __iadd__, __isub__, __imul__ = _in_place(__add__), _in_place(__sub__), _in_place(__mul__)
    __itruediv__, __ipow__ = _in_place(__truediv__), _in_place(__pow__)
    __ifloordiv__, __imod__ = _in_place(__floordiv__), _in_place(__mod__)
    __iand__, __ior__, __ixor__ = _in_place(__and__), _in_place(__or__), _in_place(__xor__)
    add_, sub_, mul_, div_ = _in_place(add), _in_place(sub), _in_place(mul), _in_place(div)
    pow_, neg_, abs_, sqrt_ = _in_place(pow), _in_place(neg), _in_place(abs), _in_place(sqrt)
    exp_, log_, tanh_, relu_ = _in_place(exp), _in_place(log), _in_place(tanh), _in_place(relu)
    sigmoid_, masked_fill_ = _in_place(sigmoid), _in_place(masked_fill)
    clamp_ = clip_ = _in_place(clamp)
