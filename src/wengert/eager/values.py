"""What a tensor holds: its type, its conversions, and the ways out to plain arrays and numbers."""

from __future__ import annotations

import builtins
import operator
import sys
import warnings
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wengert.capture.builtins import handles
from wengert.eager.core import Core, apply
from wengert.eager.memory import viewed
from wengert.eager.modes import state
from wengert.errors import Location, TraceError, callers_location
from wengert.ir import current

if TYPE_CHECKING:
    from wengert.eager.tensor import Tensor


def _converted(x: Any, dtype: DTypeLike) -> Any:
    return x.astype(dtype)


def _is_sparse_product() -> bool:
    """Whether `A @ x` has called `__array__`. SciPy leaves it to `x` only if that is no array."""
    caller = sys._getframe(2)
    is_scipy = str(caller.f_globals.get("__name__")).startswith("scipy.sparse._")
    return is_scipy and caller.f_code.co_name == "_matmul_dispatch"


handles(_is_sparse_product)(lambda ev: False)


def _refuse_conversion(at: Location | None = None) -> None:
    raise TraceError(
        "cannot turn a tensor that requires grad into a plain array",
        at or callers_location(),
        cause="backward() would miss all that is computed from the array",
        fix="wrap the code in wg.nn.Function, or call .numpy() if it needs no gradient",
    )


handles(_refuse_conversion)(lambda ev: _refuse_conversion(current.location))


class Values(Core):
    __slots__ = ()
    device = "cpu"

    @property
    def shape(self) -> tuple[builtins.int, ...]:
        return self._array().shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> builtins.int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array().dtype  # type: ignore[no-any-return]

    def dim(self) -> builtins.int:
        return self.ndim

    def size(self, dim: builtins.int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> builtins.int:
        return self._array().size  # type: ignore[no-any-return]

    def __len__(self) -> builtins.int:
        if not self.ndim:
            raise TypeError("len() of a tensor with no axes")
        return self.shape[0]

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.kind == "f"

    def is_complex(self) -> builtins.bool:
        return self.dtype.kind == "c"

    # To another dtype.

    def to(self, *targets: Any, dtype: DTypeLike | None = None, device: Any = None) -> Tensor:
        """In a dtype, or in that of a tensor. The only device is `"cpu"`."""
        dtype = wanted_dtype(targets, dtype, device)
        if dtype is None or dtype == self.dtype:
            return cast("Tensor", self)
        return apply(_converted, self, dtype=dtype)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return apply(_converted, self, dtype=np.dtype(dtype))

    def clone(self) -> Tensor:
        """A copy, through which gradients flow."""
        return self.astype(self.dtype)

    copy = clone

    def cpu(self) -> Tensor:
        return self.to()

    def float(self) -> Tensor:
        return self.to(np.float32)

    def double(self) -> Tensor:
        return self.to(np.float64)

    def int(self) -> Tensor:
        return self.to(np.int32)

    def long(self) -> Tensor:
        return self.to(np.int64)

    def bool(self) -> Tensor:
        return self.to(np.bool_)

    # Out of the graph.

    def numpy(self, *, force: builtins.bool = False) -> NDArray[Any]:
        """An array over the tensor's own memory. `backward` does not follow its uses."""
        now = state()
        if now.is_lifting and self._requires_grad():
            return self._value(now)  # type: ignore[no-any-return]
        return viewed(self._memory.exposed(), self._steps)  # type: ignore[no-any-return]

    def item(self) -> Any:
        if self.numel() != 1:
            raise ValueError(f"a tensor with {self.numel()} elements is not one number")
        return self._value(state()).item()

    def tolist(self) -> Any:
        return self._value(state()).tolist()

    def _would_lose_grad(self) -> builtins.bool:
        now = state()
        return now.is_enabled and not now.is_lifting and self._requires_grad()

    def __array__(self, dtype: DTypeLike | None = None, copy: Any = None) -> NDArray[Any]:
        if _is_sparse_product():
            return np.empty((), object)
        if self._would_lose_grad():
            _refuse_conversion()
        # In a function, exposing a tensor that a loop carries would unroll the loop.
        if copy or state().is_lifting or (dtype is not None and np.dtype(dtype) != self.dtype):
            return np.array(self._value(state()), dtype, copy=copy is None or copy)
        return self.numpy()

    def _number(self) -> Any:
        if self._would_lose_grad():  # As by `math.sin(t)`, or `array[0] = t`.
            warnings.warn(
                "a tensor that requires grad becomes a plain number, which backward() does not "
                "follow. Use .item() if that is meant",
                stacklevel=3,
            )
        return self.item()

    def __float__(self) -> builtins.float:
        return builtins.float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __index__(self) -> builtins.int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only an integer tensor with no axes can be used as an integer")
        return operator.index(self.item())

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self._array())

    def __dlpack__(self, **options: Any) -> Any:
        if self._requires_grad():
            raise BufferError("cannot export a tensor that requires grad: detach() it first")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array().__dlpack_device__()

    def __format__(self, specification: str) -> str:
        if not self.ndim:
            return format(self.item(), specification)
        if specification:
            raise TypeError("only a tensor with no axes can be formatted as a number")
        return repr(self)

    def __repr__(self) -> str:
        return _described(type(self).__name__, self._array(), self._requires_grad())


def _described(name: str, array: Any, requires_grad: bool) -> str:
    parts = [np.array2string(array, separator=", ", prefix=f"{name}(")]
    if not array.size and array.ndim != 1:
        parts.append(f"shape={array.shape}")
    if array.dtype not in (np.float64, np.complex128, np.int64, np.bool_):
        parts.append(f"dtype={array.dtype}")
    if requires_grad:
        parts.append("requires_grad=True")
    return f"{name}({', '.join(parts)})"


def wanted_dtype(targets: tuple[Any, ...], dtype: Any, device: Any) -> np.dtype[Any] | None:
    """The dtype among the arguments of a `to`."""
    for target in targets:
        if isinstance(target, str) and target.startswith(("cpu", "cuda", "mps")):
            device = target
        else:
            dtype = target.dtype if isinstance(target, Values) else target
    if device not in (None, "cpu"):
        raise ValueError(f"the only device is 'cpu', not {device!r}")
    return None if dtype is None else np.dtype(dtype)
