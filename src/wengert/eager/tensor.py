"""`Tensor`: making one, and its place in the graph."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from wengert.eager.core import Core, new_tensor
from wengert.eager.dispatch import Dispatch
from wengert.eager.graph import Vertex
from wengert.eager.memory import Memory, Snapshot
from wengert.eager.modes import state
from wengert.operators.at_a_point import derivative_depth, stop_gradient


def numeric_array(data: Any, dtype: DTypeLike | None = None) -> Any:
    """A copy, in row-major order."""
    if isinstance(data, Core):
        data = stop_gradient(data._array())
    elif isinstance(data, np.ma.MaskedArray):
        raise TypeError("a tensor has no mask: fill the masked array first")
    array = np.array(data, dtype, order="C")
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a tensor holds numbers, and cannot be made of {type(data).__name__}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _refuse_in_function(action: str) -> None:
    if state().is_lifting:
        raise RuntimeError(f"cannot {action} inside an nn.Function: use wg.grad there")


class Tensor(Dispatch):
    """An array that remembers how it was computed, with PyTorch's names.

    It holds a copy of `data`, in the dtype that NumPy would give it.
    """

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = False, *, dtype: DTypeLike | None = None
    ) -> None:
        self._start(Memory(numeric_array(data, dtype)))
        if requires_grad:
            self.requires_grad_()

    @property
    def requires_grad(self) -> bool:
        return self._requires_grad()

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        if bool(requires_grad) == self._requires_grad():
            return self
        if not self.is_leaf:
            raise RuntimeError("only a leaf can stop requiring grad: detach() this tensor instead")
        if self.dtype.kind not in "fc":
            raise TypeError(f"a tensor of {self.dtype} has no gradient: make it of floats")
        _refuse_in_function("set requires_grad")
        self._base = None
        self._own_vertex().keeps_grad = bool(requires_grad)
        return self

    def _own_vertex(self) -> Vertex:
        if self._requires_grad():
            return self._place()
        if self._vertex is None or self._vertex.node is not None:
            self._vertex = Vertex(None, 0, False)
        return self._vertex

    @property
    def is_leaf(self) -> bool:
        """Whether it was made by the user, or needs no gradient."""
        if not self._requires_grad():
            return True
        return self._base is None and self._place().node is None

    @property
    def grad_fn(self) -> object:
        """The operation that made it, or None for a leaf."""
        return None if self.is_leaf else self._place().node

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has added up, for a leaf or after `retain_grad`."""
        return None if self._vertex is None else self._vertex.grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            grad = grad if isinstance(grad, Tensor) else Tensor(grad)
            if grad.shape != self.shape:
                raise ValueError(f"a gradient of shape {grad.shape} does not fit {self.shape}")
            self._own_vertex().grad = grad.to(self.dtype)
        elif self._vertex is not None:
            self._vertex.grad = None

    def zero_grad(self, set_to_none: bool = True) -> None:
        if set_to_none:
            self.grad = None
        elif (grad := self.grad) is not None:
            grad._memory.write(0, grad._steps, (...,))

    def retain_grad(self) -> None:
        """Keep the gradient of this tensor too, although it is no leaf."""
        if not self._requires_grad():
            raise RuntimeError("cannot retain the gradient of a tensor that does not require grad")
        self._place().keeps_grad = True

    def backward(self, gradient: Any = None, retain_graph: bool | None = None) -> None:
        """Add `Jᴴ gradient` to the `grad` of each leaf. A real number needs no `gradient`.

        The values that the graph kept are then freed, unless `retain_graph`.
        """
        _refuse_in_function("call backward")
        if not self._requires_grad():
            raise RuntimeError("this tensor does not depend on any tensor that requires grad")
        if gradient is None:
            if self.numel() != 1 or self.is_complex():
                raise RuntimeError(
                    f"backward() needs a gradient for a tensor of {self.dtype} with shape "
                    f"{self.shape}: only a real scalar has one by default"
                )
            seed = np.ones(self.shape, self.dtype)
        else:
            seed = np.array(gradient._value(state()) if isinstance(gradient, Core) else gradient)
            if seed.shape != self.shape:
                raise RuntimeError(f"the gradient has shape {seed.shape}, and not {self.shape}")
            seed = seed.astype(self.dtype, order="C", casting="same_kind")
        self._backward(seed, bool(retain_graph))

    def detach(self) -> Tensor:
        """A tensor over the same memory, outside the graph."""
        if derivative_depth():
            return new_tensor(Snapshot(stop_gradient(self._array())))
        alias = new_tensor(self._memory)
        alias._steps = self._steps
        return alias

    @property
    def data(self) -> Tensor:
        """As `detach`. Assigning gives the tensor other values, in memory of its own."""
        return self.detach()

    @data.setter
    def data(self, data: Any) -> None:
        if isinstance(data, Core) and data._memory is self._memory and data._steps is self._steps:
            return  # `t.data -= step` has written already.
        array = numeric_array(data)
        if array.shape == self.shape and array.dtype == self.dtype:
            vertex = self._place() if self._requires_grad() else self._vertex
        elif self.is_leaf and (array.dtype.kind in "fc" or not self._requires_grad()):
            vertex = Vertex(None, 0, self._requires_grad())  # An older graph has the old type.
        else:
            raise TypeError(f"data of {array.dtype} and shape {array.shape} does not fit here")
        self._start(Memory(array), vertex)

    def __reduce__(self) -> tuple[Any, ...]:
        """As a leaf."""
        members = getattr(self, "__dict__", None)
        return _restored, (type(self), self._array(), self._requires_grad(), self.grad), members

    def __copy__(self) -> Tensor:
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        """A leaf's copy is a new leaf, and that of any other tensor is a clone."""
        if not self.is_leaf or state().is_lifting:
            return self.clone()
        made = _restored(type(self), self._array(), self._requires_grad(), copy.copy(self.grad))
        if hasattr(self, "__dict__"):
            vars(made).update(copy.deepcopy(vars(self), memo))
        return made


def _restored(kind: type[Tensor], array: Any, requires_grad: bool, grad: Tensor | None) -> Tensor:
    made = object.__new__(kind)
    Tensor.__init__(made, array, requires_grad)
    made.grad = grad
    return made


Core._concrete = Tensor
