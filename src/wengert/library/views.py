"""Arrays that alias, over immutable values.

A `Storage` holds the current value of some memory. An array is a window on a base, which is a
storage or is `Derived` from another array. Reading composes these forwards, and writing backwards.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from wengert.ir import ArrayType, Atom, Extent, Shape, as_atom, as_extent, current
from wengert.library.tracer import tracer
from wengert.primitives.buffers import Read, Write
from wengert.primitives.structure import Transpose, broadcast, reshape

Layout = NDArray[Any]
"""An array that has the strides which NumPy's would have. Its memory must not be touched."""


def hollow(shape: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]) -> Layout:
    return as_strided(np.zeros(1, dtype), shape, strides)


def typical(shape: Shape) -> tuple[int, ...]:
    """A static shape that has the layout of one with run-time extents."""
    return tuple(n if isinstance(n, int) else 2 for n in shape)


class Storage:
    """Memory that NumPy would have allocated, or that the function was given."""

    def __init__(self, value: Atom, layout: Callable[[], Layout] | None = None) -> None:
        self.value = value
        self.type = value.type
        self.find_layout = layout  # None for row-major.
        self.region = tracer().region
        self.writeable = True
        self.owner: Any = None  # The array that is the `base` of all views of this memory.
        self.guarded_shape: tuple[int, ...] | None = None  # Set if run-time extents are pinned.
        self.undecided: list[Derived] = []
        # Set by capture, where it could not follow how this memory is shared.
        self.on_read: Callable[[], None] | None = None
        self.on_write: Callable[[], None] | None = None

    @property
    def storage(self) -> Storage:
        return self

    @property
    def is_row_major(self) -> bool:
        return self.find_layout is None

    def get(self) -> Atom:
        if self.on_read:
            self.on_read()
        return self.value

    def set(self, value: Atom) -> None:
        assert value.type == self.type
        if self.on_write:
            self.on_write()
        tracer().before_write(self)
        self.value = value

    def settle(self) -> None:
        """Find out which reshapes of this memory were copies. Until a write, it cannot matter."""
        # Deciding asks for layouts, which settle too. They must not take a child before its parent.
        pending, self.undecided = self.undecided, []
        for derived in pending:
            derived.decide()

    def layout(self) -> Layout:
        tracer().depends_on_layout(self)
        shape = self.guarded_shape or typical(self.type.shape)
        if self.find_layout is None:
            return np.empty(shape, self.type.dtype)
        found = self.find_layout()
        self.find_layout = lambda: found
        return found if found.shape == shape else np.empty_like(found, shape=shape)


class Derived:
    """A reinterpretation of a view that is no window on it, such as a reshape or a real part.

    `write(old, new)` gives the view's value after this one has become `new`. `relayout` does the
    same as `read` to a real array, and raises ValueError where NumPy would make a copy.
    """

    def __init__(
        self,
        parent: View,
        read: Callable[[Atom], Atom],
        write: Callable[[Atom, Atom], Atom],
        relayout: Callable[[Layout], Layout],
        may_copy: bool = False,
    ) -> None:
        self.parent, self.read, self.write, self.relayout = parent, read, write, relayout
        self.first = read(parent.get())
        self.type: ArrayType = self.first.type
        self.region = tracer().region
        self.copy: Storage | None = None
        self._cache = (parent.storage.value, self.first, current.scope)
        if may_copy:
            parent.storage.undecided.append(self)

    @property
    def storage(self) -> Storage:
        return self.copy or self.parent.storage

    @property
    def is_row_major(self) -> bool:
        return self.copy is not None or self.parent.is_row_major

    def decide(self) -> None:
        try:
            self.relayout(self.parent.layout())
        except ValueError:
            self.copy = Storage(self.first)
            self.copy.region = self.region

    def get(self) -> Atom:
        if self.copy:
            return self.copy.get()
        source, value, scope = self._cache
        if self.storage.get() is not source or not scope.is_open:
            value = self.read(self.parent.get())
            self._cache = (self.storage.value, value, current.scope)
        return value

    def set(self, value: Atom) -> None:
        if self.copy:
            self.copy.set(value)
        else:
            self.parent.set(self.write(self.parent.get(), value))

    def layout(self) -> Layout:
        self.storage.settle()
        return self.copy.layout() if self.copy else self.relayout(self.parent.layout())


class Axis(NamedTuple):
    source: int | None  # The axis of the base, or None for one that repeats.
    step: int
    length: Extent


class View(NamedTuple):
    """A strided window: where it starts along each axis of the base, and its own axes."""

    base: Storage | Derived
    starts: tuple[Extent, ...]
    axes: tuple[Axis, ...]

    @staticmethod
    def of(base: Storage | Derived) -> View:
        shape = base.type.shape
        return View(base, (0,) * len(shape), tuple(Axis(k, 1, n) for k, n in enumerate(shape)))

    @property
    def storage(self) -> Storage:
        return self.base.storage

    @property
    def shape(self) -> Shape:
        return tuple(axis.length for axis in self.axes)

    @property
    def is_whole(self) -> bool:
        return self[1:] == View.of(self.base)[1:]

    @property
    def is_row_major(self) -> bool:
        """True if the axes are surely in row-major order, with gaps or without."""
        return self.base.is_row_major and self._order() == tuple(range(len(self._order())))

    def moved(self, axis: Axis, by: int | Atom) -> View:
        """The view with its start `by` entries further along an axis."""
        if axis.source is None:
            return self
        start = self.starts[axis.source]
        if isinstance(start, int) and isinstance(by, int):
            start += by * axis.step
        else:
            start = as_extent(as_atom(start) + as_atom(by) * axis.step)
        k = axis.source
        return self._replace(starts=(*self.starts[:k], start, *self.starts[k + 1 :]))

    def _order(self) -> tuple[int, ...]:
        sources = [axis.source for axis in self.axes if axis.source is not None]
        return tuple(map(sorted(sources).index, sources))

    def _window(self) -> tuple[tuple[int, ...], list[Extent]]:
        by_source = {axis.source: axis for axis in self.axes}
        kept = [by_source.get(k) for k in range(len(self.starts))]
        return tuple(a.step if a else 0 for a in kept), [a.length for a in kept if a]

    def get(self) -> Atom:
        value = self.base.get()
        if self.is_whole:
            return value
        steps, lengths = self._window()
        value = Read(steps)(value, *map(as_atom, (*self.starts, *lengths)))
        value = Transpose(self._order())(value)
        real = [k for k, axis in enumerate(self.axes) if axis.source is not None]
        if all(axis.length == 1 for axis in self.axes if axis.source is None):
            return reshape(value, self.shape)
        return broadcast(value, self.shape, real)

    def set(self, value: Atom) -> None:
        self.storage.settle()
        for axis in self.axes:  # A slice of a new axis has one entry or none.
            if axis.source is None and axis.length != 1:
                if tracer().decide(as_atom(axis.length) < 1):
                    return
        if not self.is_whole:
            value = reshape(value, [axis.length for axis in self.axes if axis.source is not None])
            value = Transpose(self._order()).inverse(value)
            value = Write(self._window()[0])(self.base.get(), value, *map(as_atom, self.starts))
        self.base.set(value)

    def layout(self) -> Layout:
        base = self.base.layout()
        strides = [0 if a.source is None else base.strides[a.source] * a.step for a in self.axes]
        return hollow(typical(self.shape), strides, base.dtype)
