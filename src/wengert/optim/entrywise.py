"""Optimisers that update each entry by itself, by one NumPy function of a parameter's arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from wengert.capture.builtins import handles
from wengert.eager import programs
from wengert.eager.core import new_tensor
from wengert.eager.memory import Memory
from wengert.eager.modes import enable_grad
from wengert.eager.tensor import Tensor
from wengert.library.values import concrete
from wengert.optim.optimizer import Group, Optimizer, real_number, require_keys

Formula = Callable[..., tuple[Any, ...]]
"""From a parameter, its gradient, its buffers and some numbers, to the new parameter and buffers.

The arrays are real. A buffer or a number that is not in use is None.
"""

_UNSUPPORTED = ("capturable", "differentiable", "foreach", "fused")


class Entrywise(Optimizer):
    """In `state`, a count of steps is a float: a jitted step needs no more than one guard on it."""

    _amounts: ClassVar[tuple[str, ...]]  # The options that are numbers, and cannot be negative.
    _counts_steps: ClassVar[bool] = True

    def __init__(self, params: Iterable[Any], defaults: Group, others: dict[str, Any]) -> None:
        for name in others:
            if name not in _UNSUPPORTED:
                raise TypeError(f"{type(self).__name__} has no option {name!r}")
        super().__init__(params, self._checked(defaults | others))

    def _buffers(self, group: Group) -> list[str]:
        """The names of the arrays that are kept for each parameter of the group."""
        raise NotImplementedError

    def _step_group(self, group: Group, parameters: list[Tensor]) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            self._step_group(group, [p for p in group["params"] if p.grad is not None])
        return loss

    def _advanced(self, parameter: Tensor, names: list[str], start: float = 0.0) -> dict[str, Any]:
        """The parameter's state, with these buffers in it, and one more step counted."""
        state: dict[str, Any] = self.state[parameter]
        state["step"] = state.get("step", 0.0) + 1
        for name in names:
            if name not in state:
                state[name] = filled_like(parameter, start)
        return state

    def _checked(self, group: Group, is_resumed: bool = False) -> Group:
        for name in _UNSUPPORTED:
            refuse_option(name, group.pop(name, None))
        for name in self._amounts:
            value = group[name] = real_number(group[name], name)
            # A schedule that ends at 0 can round to just below it.
            if not value >= 0 and not (is_resumed and name == "lr" and value < 0):
                raise ValueError(f"invalid {name}: {value}. It must be 0 or more")
        return group

    def _exported(self, state: dict[str, Any]) -> dict[str, Any]:
        copied = super()._exported(state)
        return copied | {"step": Tensor(float(state["step"]))} if "step" in state else copied

    def _imported(
        self, saved: Mapping[str, Any], parameter: Tensor, group: Group, where: str
    ) -> dict[str, Any]:
        names = self._buffers(group)
        require_keys(saved, ["step"] * self._counts_steps + names, where)
        state = super()._imported(saved, parameter, group, where)
        if self._counts_steps:
            count = real_number(np.asarray(state["step"]), f"{where}['step']")
            if count < 0 or not count.is_integer():
                raise ValueError(f"{where}['step'] is {count}, which is no count of steps")
            state["step"] = count
        for name in names:
            array = np.asarray(state[name])
            if not np.can_cast(array.dtype, parameter.dtype, "same_kind"):
                raise TypeError(
                    f"{where}[{name!r}] holds {array.dtype}, and its parameter {parameter.dtype}"
                )
            if array.shape != parameter.shape:
                raise ValueError(
                    f"{where}[{name!r}] has shape {array.shape}, "
                    f"and its parameter has shape {parameter.shape}"
                )
            state[name] = Tensor(array, dtype=parameter.dtype)
        return state


def refuse_option(name: str, value: Any) -> None:
    if value:
        raise NotImplementedError(
            f"{name}={value!r} is not supported: leave it out. wg.jit fuses a whole training step"
        )


def unless_zero(number: Any) -> float | None:
    """None in place of 0, for a term that is then left out."""
    return float(number) if settled(float(number) != 0) else None


def settled(value: Any) -> Any:
    """The value itself. In a program it is a guarded constant, so only its own case is compiled."""
    return value


handles(settled)(lambda ev, value: concrete(value))


def filled_like(parameter: Tensor, value: float) -> Tensor:
    fill = complex(value, value) if parameter.is_complex() else value
    return new_tensor(Memory(np.full(parameter.shape, fill, parameter.dtype)))


def store(tensor: Tensor, array: Any) -> None:
    """Give a tensor the values of a like array, which nothing will write to."""
    if tensor._steps:
        tensor._memory.write(array, tensor._steps, (...,))
    else:
        tensor._memory.replace(array)


def update(formula: Formula, parameter: Any, buffers: list[Any], numbers: tuple[Any, ...]) -> None:
    arrays = [None if x is None else x._array() for x in (parameter, parameter.grad, *buffers)]
    found = programs.compiled(_applied, (formula, numbers, *arrays), {}, formula)
    for tensor, array in zip((parameter, *buffers), found):
        if tensor is not None:
            store(tensor, array)


def _applied(formula: Formula, numbers: tuple[Any, ...], *arrays: Any) -> tuple[Any, ...]:
    """A complex entry is two real ones."""
    parameter = arrays[0]
    for x in arrays:
        if x is not None and (x.shape != parameter.shape or x.dtype != parameter.dtype):
            raise ValueError(
                f"a parameter is now of {parameter.dtype} and shape {parameter.shape}, and its "
                f"gradient or state of {x.dtype} and shape {x.shape}: make a new optimiser"
            )
    if parameter.dtype.kind != "c":
        return formula(*arrays, *numbers)
    reals = formula(*[None if x is None else x.real for x in arrays], *numbers)
    imaginaries = formula(*[None if x is None else x.imag for x in arrays], *numbers)
    return tuple([_joined(re, im, parameter.dtype) for re, im in zip(reals, imaginaries)])


def _joined(real: Any, imaginary: Any, dtype: Any) -> Any:
    if real is None:
        return None
    made = np.empty(np.shape(real), dtype)
    made.real, made.imag = real, imaginary
    return made
