"""A tensor's state, and the three things done with it: apply a function, take a view, and write."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from wengert.capture.builtins import handles
from wengert.eager import programs
from wengert.eager.graph import Node, Vertex, check_new_nans, gradients, origin
from wengert.eager.lifting import lift
from wengert.eager.memory import Memory, Step, replaced, viewed
from wengert.eager.modes import State, state
from wengert.eager.programs import ACTIVE, STABLE
from wengert.locks import brief_lock
from wengert.operators.at_a_point import derivative_depth, stop_gradient

if TYPE_CHECKING:
    from wengert.eager.tensor import Tensor

Function = Callable[..., Any]


class Core:
    """A view has a `_base` unless it is detached. Its vertex is made when an operation needs it."""

    __slots__ = ("__weakref__", "_base", "_memory", "_seen", "_steps", "_vertex")
    __record__ = __is_tensor__ = True  # For capture, which cannot import this class.
    _concrete: ClassVar[type[Tensor]]

    _memory: Memory
    _steps: tuple[Step, ...]  # From all of the memory to this tensor.
    _base: Core | None
    _vertex: Vertex | None
    _seen: Vertex | None  # The base's vertex, when that of this view was made.

    def _start(self, memory: Memory, vertex: Vertex | None = None) -> None:
        self._memory, self._steps, self._vertex = memory, (), vertex
        self._base = self._seen = None

    def _array(self) -> Any:
        """The values, for reading, as no derivative would see them."""
        return viewed(self._memory.array, self._steps) if self._steps else self._memory.array

    def _requires_grad(self) -> bool:
        vertex = (self if self._base is None else self._base)._vertex
        return vertex is not None and (vertex.node is not None or vertex.keeps_grad)

    def _value(self, now: State) -> Any:
        """The values, for computing with."""
        if not now.is_enabled:
            is_stopped = now.disabled_at and now.disabled_at == derivative_depth()
            if is_stopped:
                return stop_gradient(self._array())
        if now.is_lifting and self._requires_grad():
            base = self if self._base is None else self._base
            whole = lift(base._vertex, base._memory, base._array)
            return viewed(whole, self._steps[len(base._steps) :])
        return self._array()

    def _place(self) -> Vertex:
        """The vertex of a tensor that requires grad."""
        base = self._base
        if base is not None and self._seen is not base._vertex:
            steps, flags = self._steps[len(base._steps) :], (ACTIVE | STABLE, 0)
            key = self._array().shape, *[function for function, _ in steps]
            found = programs.linearise(viewed, (base._array(), steps), {}, flags, key, False)
            node = Node(found[1], found[2], (cast(Vertex, base._vertex),))
            self._follow(node, 0)
            self._seen = base._vertex
        return cast(Vertex, self._vertex)

    def _follow(self, node: Node | None, index: int) -> None:
        """Become a result of this node. A gradient that was retained still is."""
        earlier = self._vertex
        self._vertex = Vertex(node, index, earlier is not None and earlier.keeps_grad)

    def _view(self, function: Callable[[Any, Any], Any], argument: Any) -> Tensor:
        function(self._array(), argument)  # Any error belongs here.
        now = state()
        if not now.is_enabled and now.disabled_at and now.disabled_at == derivative_depth():
            return cast("Tensor", self).detach()._view_of(function, argument, False)
        return self._view_of(function, argument, now.is_enabled)

    def _view_of(self, function: Function, argument: Any, is_attached: bool) -> Tensor:
        view = new_tensor(self._memory)
        view._steps = (*self._steps, (function, argument))
        if is_attached:
            view._base = self if self._base is None else self._base
        return view

    def _write(self, value: Any, index: tuple[Any, ...] = (...,)) -> None:
        """`self[index] = value`."""
        now, base = state(), self if self._base is None else self._base
        is_tensor = isinstance(value, Core)
        is_needed = self._requires_grad() or (is_tensor and value._requires_grad())
        if now.is_enabled and self._requires_grad() and cast(Vertex, base._vertex).node is None:
            raise RuntimeError(
                "a leaf tensor that requires grad, or a view of one, cannot be changed in place: "
                "do it under no_grad(), or change a clone"
            )
        if not (is_needed and now.is_enabled and not now.is_lifting):
            self._memory.write(value._value(now) if is_tensor else value, self._steps, index)
            return
        steps = self._steps[len(base._steps) :]
        key = replaced, self._array().shape, *[function for function, _ in steps]
        (made,) = results(replaced, (base, value, steps, index), {}, key)
        if base._steps:
            self._memory.write(made._array(), base._steps, (...,))
        else:
            self._memory.replace(made._array())
        if made._vertex is not None:
            base._follow(made._vertex.node, 0)

    def _backward(self, seed: Any, retains: bool) -> None:
        for vertex, array in gradients(self._place(), self._array(), seed, retains):
            _exclusively(_accumulate, vertex, array)


def new_tensor(memory: Memory, vertex: Vertex | None = None) -> Tensor:
    tensor = object.__new__(Core._concrete)
    tensor._start(memory, vertex)
    return tensor


def _accumulate(vertex: Vertex, array: Any) -> None:
    grad = vertex.grad
    if grad is None:
        vertex.grad = new_tensor(Memory(array))
    elif grad._steps:
        grad._memory.write(grad._array() + array, grad._steps, (...,))
    else:
        grad._memory.replace(np.asarray(grad._array() + array))


_lock = brief_lock()


def _exclusively(function: Function, *args: Any) -> None:
    """Threads may share a leaf, and must not lose each other's gradients."""
    with _lock:
        function(*args)


handles(_exclusively)(lambda ev, function, *args: ev.call(function, args))


def _plainly(function: Function, operands: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The results by NumPy itself, in row-major memory that no mutable operand shares."""
    with np.errstate(all="ignore"):
        result = function(*operands, **options)
    found = []
    for y in result if isinstance(result, tuple) else (result,):
        if isinstance(y, np.ndarray | np.generic | float | complex):
            y = np.asarray(y, order="C")
            for x in operands:
                if y is x or (y.base is not None and _may_share_memory(x, y)):
                    y = y.copy()
        found.append(y)
    return found


def _may_share_memory(x: Any, y: Any) -> bool:
    return isinstance(x, np.ndarray) and np.may_share_memory(x, y)


handles(_plainly)(lambda ev, *args: ev.call(programs.compiled, [*args, None]))


def results(
    function: Function,
    operands: tuple[Any, ...],
    options: dict[str, Any],
    key: Hashable,
    compiles: bool = False,
    lifts: bool = False,
    records: bool = True,
) -> list[Any]:
    """`function(*operands, **options)`, with arrays in place of tensors, and the other way round.

    It returns an array or a tuple, and writes to no tensor's array. `key` is the same for calls
    that should share their programs. If no derivative is needed, NumPy runs it, unless it
    `compiles`. If it `lifts`, it may use tensors that are not operands.
    """
    now = state()
    records = records and now.is_enabled and not now.is_lifting
    arrays, flags, parents = [], [], []
    for x in operands:
        flag = 0
        if isinstance(x, Core):
            flag = 0 if x._memory.is_exposed else STABLE
            if records and x._requires_grad():
                flag |= ACTIVE
                parents.append(x._place())
            x = x._value(now)
        arrays.append(x)
        flags.append(flag)
    node = None
    if parents or (records and lifts):
        found, adjoint, residuals, lifted = programs.linearise(
            function, tuple(arrays), options, tuple(flags), key
        )
        node = Node(adjoint, residuals, (*parents, *lifted)) if parents or lifted else None
    elif compiles:
        found = programs.compiled(function, tuple(arrays), options, key)
    else:
        found = _plainly(function, tuple(arrays), options)
    if (line := origin()) is not None:
        check_new_nans(arrays, found, "this line", line)
    made, index = [], 0
    for y in found:
        if isinstance(y, np.ndarray) and y.dtype.kind in "biufc":
            vertex = None
            if node is not None and y.dtype.kind in "fc":
                vertex, index = Vertex(node, index, False), index + 1
            y = new_tensor(Memory(y), vertex)
        made.append(y)
    return made


def apply(function: Function, /, *operands: Any, **options: Hashable) -> Tensor:
    """The one result of a NumPy function of tensors. Each set of options has its own programs."""
    made: Tensor = results(function, operands, options, (function, *options.values()))[0]
    return made


def apply_fused(function: Function, /, *operands: Any, **options: Hashable) -> list[Tensor]:
    """All the results of a function that is worth compiling even if no derivative is needed."""
    return results(function, operands, options, (function, *options.values()), compiles=True)


def apply_constant(function: Function, /, *operands: Any, **options: Any) -> Tensor:
    """The result of a function that has no derivative, such as a comparison."""
    made: Tensor = results(function, operands, options, None, records=False)[0]
    return made
