"""From traced values back to plain ones: generated code that runs on the program's results."""

from __future__ import annotations

import collections
import functools
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.bytecode import MISSING
from wengert.capture.guards import Generated, Source
from wengert.capture.heap import Heap, Outside
from wengert.capture.iteration import Iteration, Range
from wengert.capture.journal import current_journal
from wengert.capture.slots import plain_name, raw_get, raw_set, refill, slots_of
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, current
from wengert.library.families import Family, family_of
from wengert.library.numpy_matrix import NumpyMatrix
from wengert.library.operands import fixed, fixed_extent
from wengert.library.values import Array, Method, Scalar
from wengert.library.views import Derived, Storage, View

_NOT_MADE = (Array, tuple, kinds.Composite, types.FunctionType, functools.partial)


class Exporter(Generated):
    """Writes a function of `(values, objects)`: the `atoms` computed, and outside objects.

    With `lend`, the values are borrowed memory that must be copied, and outside containers are
    copied too, as they would look by now. With `guards_layouts`, a row-major input must stay so.
    """

    def __init__(self, heap: Heap, lend: bool = False, guards_layouts: bool = False) -> None:
        super().__init__()
        self.heap, self.lend, self.guards_layouts = heap, lend, guards_layouts
        self.atoms: list[Atom] = []
        self.arrays: list[tuple[Array, str]] = []
        self.containers: list[str] = []  # The variables of those that are lent as copies.
        self.has_objects = False  # Something was exported whose identity or state matters.
        self.has_foreign = False
        self.foreign: list[Outside] = []  # Those of them that are from outside.
        self._destinations: dict[int, str] = {}
        self._memo: dict[int, tuple[object, str]] = {}

    def finish(self, result: str) -> Callable[..., Any]:
        return self.function("values, objects", [*self.lines, f"return {result}"])

    def made(self) -> list[tuple[Any, str]]:
        """The mutable things of the function's own that were copied, and their variables."""
        return [
            (thing, name)
            for thing, name in self._memo.values()
            if not isinstance(thing, _NOT_MADE)
            and not (isinstance(thing, Storage) and thing in self.heap.inputs.by_storage)
        ]

    def _value(self, atom: Atom) -> str:
        self.atoms.append(atom if self.lend else fixed(atom))
        return f"values[{len(self.atoms) - 1}]"

    def _object(self, source: Source, real: object) -> str:
        prologue = self.heap.prologue
        if prologue.is_fixed(source):
            return self.constant(real)
        if source.name not in prologue.objects:
            prologue.objects.append(source.name)
            self.heap.session.journal.objects = [*self.heap.session.journal.objects, real]
        return f"objects[{prologue.objects.index(source.name)}]"

    def _named(self, thing: object, expression: str) -> str:
        self._memo[id(thing)] = (thing, name := self.assign(expression))
        return name

    def expression(self, value: Any, aliased: bool = False) -> str:
        """With `aliased`, a view is a view of the plain array that stands for its memory."""
        if id(value) in self._memo:
            return self._memo[id(value)][1]
        if isinstance(value, Scalar):
            return self._value(value.atom) + (".item()" if value.python else "[()]")
        if isinstance(value, Array):
            return self._array(value, aliased)
        if isinstance(value, kinds.Composite):
            make, parts = value.exported()
            return self._named(value, f"{self.constant(make)}(*{self.expression(parts, aliased)})")
        if isinstance(value, kinds.Foreign):
            self.has_foreign |= not issubclass(value.python_type, kinds.VALUES)
            return f"{self.constant(current_journal)}().handles[{self._value(value.handle)}]"
        if isinstance(value, Range):
            return f"range(*{self.expression((value.start, value.stop, value.step))})"
        if isinstance(value, tuple | slice):
            parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
            items = "".join(f"{self.expression(x, aliased)}, " for x in parts)
            if type(value) in (tuple, slice):
                return f"{'slice' * isinstance(value, slice)}({items})"
            made = f"{self.constant(kinds.rebuilt_tuple)}({self.constant(type(value))}, ({items}))"
            if kinds.has_attributes(value):
                made, members = self._named(value, made), self.expression(vars(value), aliased)
                self.lines.append(f"object.__setattr__({made}, '__dict__', {members})")
            return made
        if (
            isinstance(value, (Method, *kinds.VALUES))
            or id(value) in self.heap.frozen
            or value is MISSING
        ):
            return self.constant(value)
        if isinstance(value, types.MethodType):
            pair = self.expression((value.__func__, value.__self__), aliased)
            return f"{self.constant(types.MethodType)}(*{pair})"
        if isinstance(value, kinds.BUILTIN_METHODS) and not isinstance(
            value.__self__, types.ModuleType | None
        ):
            return f"{self.expression(value.__self__, aliased)}.{value.__name__}"
        if isinstance(value, (*kinds.SINGLETONS, *kinds.BUILTIN_METHODS)):
            return self.constant(value)
        if (family := family_of(type(value))) and self._is_copied(value, family):
            make, parts = family.exported(value)
            return self._named(value, f"{self.constant(make)}(*{self.expression(parts)})")
        if self.lend and type(value) in kinds.CONTAINERS:
            self.containers.append(name := self._rebuilt(value, aliased))
            return name
        if record := self.heap.outside.get(id(value)):
            is_foreign = not kinds.is_transparent(type(value)) or kinds.is_numerical(type(value))
            self.has_foreign |= is_foreign
            self.foreign += [record] * is_foreign
            self.has_objects |= not is_foreign or kinds.hides_python(value)
            return self._object(record.source, record.real)
        return self._rebuilt(value, aliased)

    def _is_copied(self, value: Any, family: Family) -> bool:
        return id(value) not in self.heap.outside or (self.lend and family.is_visible(type(value)))

    def _is_column_major(self, array: Array) -> bool:
        """Code that is given a pointer, or may work in place, can tell."""
        if array.ndim < 2 or (array.view.is_row_major and not self.guards_layouts):
            return False
        return bool(array.view.layout().flags.fnc)

    def _array(self, array: Array, aliased: bool) -> str:
        storage = array.storage
        is_whole = array.view.is_whole and array.view.base is storage
        view = f".view({self.constant(np.matrix)})" if isinstance(array, NumpyMatrix) else ""
        if self.lend:
            order = "F" if self._is_column_major(array) else "C"
            copy = f"{self.constant(np.array)}({self._value(array.atom)}, order={order!r})"
            name = self._named(array, copy + view)
            self.arrays.append((array, name))
            return name
        if not (aliased or is_whole):
            return self._named(array, self._value(array.atom) + view)
        if not is_whole:
            storage.settle()
            storage = array.storage
        outside = self.heap.inputs.by_storage.get(storage)
        if id(storage) not in self._memo:
            self._named(
                storage,
                self._object(outside.source, outside.real)
                if outside
                else self._value(storage.get()),
            )
        base = self._memo[id(storage)][1]
        if outside and type(outside.real) is np.matrix:
            if is_whole and view:
                return base
            base = f"{self.constant(np.asarray)}({base})"
        elif is_whole and not view:
            return base
        window = base if is_whole else f"{self.constant(real_view(array.view))}({base})"
        return self._named(array, window + view)

    def _rebuilt(self, value: Any, aliased: bool) -> str:
        """A new object like one that the function made. It may hold itself, so is named first."""
        kind, constant = type(value), self.constant

        def export(x: Any) -> str:
            return self.expression(x, aliased)

        self.has_objects |= kind not in kinds.CONTAINERS
        if kind is types.FunctionType:
            cells = "".join(f"{export(cell)}, " for cell in value.__closure__ or ())
            made = f"{constant(value.__code__)}, {constant(value.__globals__)}, {value.__name__!r}"
            name = self._named(
                value, f"{constant(kind)}({made}, {export(value.__defaults__)}, ({cells}))"
            )
            self.lines.append(f"{name}.__kwdefaults__ = {export(value.__kwdefaults__)}")
        elif kind is functools.partial:
            parts = f"{export(value.func)}, *{export(value.args)}, **{export(value.keywords)}"
            name = self._named(value, f"{constant(kind)}({parts})")
        elif kinds.is_transparent(kind) and not isinstance(value, Iteration):
            base = next(cls for cls in kind.__mro__ if kinds.is_compiled(cls))
            name = self._named(value, f"{constant(base)}.__new__({constant(kind)})")
            self._fill(name, value, export)
        elif (
            kinds.is_frozen(kind)
            and not isinstance(value, Iteration)
            and not hasattr(kind, "__next__")
        ):
            return constant(value)
        else:
            raise TraceError(
                "cannot pass an iterator out of a traced function",
                current.location,
                cause="it would go on running after the trace has ended",
                fix="make a list of it first",
            )
        for key, x in getattr(value, "__dict__", {}).items():
            self.lines.append(f"{name}.__dict__[{key!r}] = {export(x)}")
        return name

    def _fill(self, name: str, value: Any, export: Callable[[Any], str]) -> None:
        if isinstance(value, collections.deque):
            self.lines.append(f"{name}.__init__((), {value.maxlen})")
        if isinstance(value, kinds.CONTAINERS):
            self._refill(name, self.heap.contents(value), export)
        if isinstance(value, BaseException):
            self.lines.append(f"{name}.args = {export(value.args)}")
        for slot in slots_of(value):
            self._set(value, name, slot, export(raw_get(value, slot)))

    def _set(self, owner: Any, name: str, key: Any, expression: str) -> None:
        is_deleted = expression == self.constant(MISSING)
        if not is_deleted and (slot := plain_name(owner, key)):
            line = f"{name}.{slot} = {expression}"
        elif not is_deleted and type(owner) is dict:
            line = f"{name}[{self.constant(key)}] = {expression}"
        else:
            line = f"{self.constant(raw_set)}({name}, {self.constant(key)}, {expression})"
        self.lines.append(line)

    def _refill(self, name: str, contents: Any, export: Callable[[Any], str]) -> None:
        if isinstance(contents, dict):
            items = "{" + ", ".join(f"{export(k)}: {export(v)}" for k, v in contents.items()) + "}"
        else:
            items = "[" + ", ".join(map(export, contents)) + "]"
        self.lines.append(f"{self.constant(refill)}({name}, {items})")

    def flush(self) -> None:
        """Write the code that makes the function's changes to the outside world."""
        export = functools.partial(self.expression, aliased=True)
        for record in self.heap.written():
            name = self._object(record.source, record.real)
            for key, value in record.writes().items():
                self._set(record.real, name, key, export(value))
            if record.appended:
                self.lines.append(
                    f"list.extend({name}, [{', '.join(map(export, record.appended))}])"
                )
            if record.mirror_changed:
                self._refill(name, record.mirror, export)
        for outside in self.heap.inputs.written():
            value = self._value(outside.traced.storage.get())
            target, storage = self._object(outside.source, outside.real), outside.traced.storage
            self.lines.append(f"if {value} is not {target}: {target}[...] = {value}")
            is_direct = storage in self.heap.inputs.outputs and outside.real.dtype.isnative
            spare = f"{self.constant(_Spare(self.atoms[-1].type))}.array"
            self._destinations[len(self.atoms) - 1] = target if is_direct else spare

    def destinations(self) -> str:
        """A tuple of the arrays that the program may compute its results in, or nothing."""
        found = (self._destinations.get(k, "None") for k in range(len(self.atoms)))
        return f"({', '.join(found)},)" if self._destinations else ""

    def keep_identity(self, traced: Any, source: Source, real: Any) -> None:
        """A tuple from outside is traced as a copy, and is itself again if it is returned."""
        self._named(traced, self._object(source, real))


class _Spare(threading.local):
    """Where a write to an outside array waits until the program has run to its end."""

    def __init__(self, type: ArrayType) -> None:
        self.array = np.empty(tuple(map(fixed_extent, type.shape)), type.dtype)


def real_view(view: View) -> Callable[[Any], Any]:
    """The function that makes this view of a real array that stands for its storage."""
    base = view.base
    starts, shape = list(map(fixed_extent, view.starts)), list(map(fixed_extent, view.shape))
    is_derived = isinstance(base, Derived) and base.copy is None
    inner = real_view(base.parent) if isinstance(base, Derived) and is_derived else None

    def apply(real: Any) -> Any:
        if inner is not None:
            real = base.relayout(inner(real))  # type: ignore[union-attr]
        corner = real[(*(slice(start, None) for start in starts), ...)]
        strides = [0 if a.source is None else real.strides[a.source] * a.step for a in view.axes]
        if real.flags.c_contiguous and 0 not in shape:
            return np.ndarray(
                shape, real.dtype, real, corner.ctypes.data - real.ctypes.data, strides
            )
        return np.lib.stride_tricks.as_strided(corner, shape, strides)

    return apply
