"""Numbers and arrays from outside, which become parameters of the program."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from wengert.capture import kinds
from wengert.capture.guards import Prologue, Source
from wengert.capture.regions import Restart
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Const, Var, current
from wengert.library.numpy_matrix import in_class
from wengert.library.values import Array, Entry, Scalar, new_array
from wengert.library.views import Storage, View, hollow
from wengert.primitives.buffers import Gather, Scatter
from wengert.primitives.structure import reshape

if TYPE_CHECKING:
    from wengert.capture.session import Session


SETTLED = "<global>"  # In place of the name of a global number that no code assigns.
_FEWEST_IN_TABLE = 32  # A shorter sequence may hold sizes or keys, which are better as constants.


class OutsideArray(NamedTuple):
    real: Any
    source: Source
    traced: Array
    first: Atom

    @property
    def is_written(self) -> bool:
        return self.traced.storage.value is not self.first


class Inputs:
    def __init__(self, session: Session, prologue: Prologue) -> None:
        self.session, self.prologue = session, prologue
        self.params: list[Var] = []
        self.examples: list[Any] = []
        self.sources: dict[Atom, Source] = {}
        self._constants: dict[Atom, Any] = {}
        self.arrays: dict[int, OutsideArray] = {}
        self.by_storage: dict[Storage, OutsideArray] = {}
        self.state: dict[Atom, str] = {}  # Those read from a place that could be reassigned.
        self.outputs: set[Storage] = set()  # Given as `out=`: a run that stops may have written.
        self.baked: set[str] = set()  # The paths of numbers that were taken as constants.
        self._layouts_guarded: set[int] = set()

    def _param(self, value: Any, source: Source, name: str | None) -> Atom:
        example = np.asarray(value)
        param = Var(ArrayType(example.shape, example.dtype.newbyteorder("=")))
        if type(value) is np.matrix:
            as_plain = f"{self.prologue.constant(np.asarray)}({source.name})"
            source = self.prologue.read(as_plain, source.path)
        if not example.dtype.isnative:
            self.session.swapped.add(param.dtype)
            source = self.prologue.read(
                f"{source.name}.astype({self.prologue.constant(param.dtype)})", source.path
            )
        self.params.append(param)
        self.sources[param] = source
        self.examples.append(example.astype(param.dtype, copy=self.session.hints.escapes))
        self.prologue.inputs.append(source.name)
        self.session.values.known[param] = self.examples[-1]
        if name is not None and name is not SETTLED:
            self.state[param] = name
        return self.session.tainted(param)

    def constant(self, param: Atom) -> Any:
        """The value of an input. Its guard precedes the program, so it can be had anywhere."""
        if param not in self._constants:
            example, source = np.asarray(self.session.values.known[param]), self.sources[param]
            contents, constant = example.tobytes(), self.prologue.constant
            self._constants[param] = np.frombuffer(contents, example.dtype).reshape(example.shape)
            given = f"{constant(np.ascontiguousarray)}({source.name})"
            unless = f"not {constant(contents)}.startswith({given})"  # It makes no new array.
            self.prologue.require(source, unless, "has the same contents")
        return self._constants[param]

    def number(self, value: Any, source: Source, name: str | None) -> Any:
        """Integers shape a program and globals seldom change: both are constants until they do."""
        session, is_inexact = self.session, isinstance(value, float | complex | np.inexact)
        settled = name is SETTLED and value == value != 0 and session.taint is None
        if not isinstance(value, bool | np.bool_):
            session.hints.note_number(source.path, value)
        is_input = source.path in session.hints.changing or (is_inexact and not settled)
        if not is_input or (self.prologue.is_fixed(source) and session.taint is None):
            self.prologue.require_equal(source, value)
            self.baked.add(source.path)
            return value
        self.prologue.require_type(source, type(value))
        if type(value) is int:
            self.prologue.require(source, f"not -2**63 <= {source.name} < 2**63", "fits 64 bits")
        param = self._param(value, source, name)
        return Scalar(param, python=not isinstance(value, np.generic))

    def table(self, items: tuple[Any, ...], source: Source, name: str | None) -> list[Any] | None:
        """Many like numbers, or tuples of them, as the entries of one input for each column."""
        found = _as_table(items) if len(items) >= _FEWEST_IN_TABLE else None
        if found is None:
            return None
        (row_type, *types), arrays = found
        prologue = self.prologue
        table = prologue.read(f"{prologue.constant(_as_table)}({source.name})", source.path)
        unless = f"{table.name} is None or {table.name}[0] != {prologue.constant(found[0])}"
        prologue.require(source, unless, "holds numbers of the same types")
        columns = []
        for k, (kind, array) in enumerate(zip(types, arrays)):
            storage = Storage(
                self._param(array, prologue.read(f"{table.name}[1][{k}]", source.path), name)
            )
            is_python = not issubclass(kind, np.generic)
            columns.append([Entry(storage, row, is_python) for row in range(len(items))])
        if row_type is types[0]:
            return columns[0]
        return [kinds.rebuilt_tuple(row_type, row) for row in zip(*columns)]

    def array(self, value: Any, source: Source, name: str | None) -> Array:
        prologue, x = self.prologue, source.name
        if earlier := self.arrays.get(id(value)):
            prologue.require(
                source, f"{x} is not {earlier.source.name}", f"is {earlier.source.path}"
            )
            return earlier.traced
        kind, dtype = prologue.constant(type(value)), prologue.constant(value.dtype)
        unless = f"type({x}) is not {kind} or {x}.shape != {value.shape} or "
        unless += f"({x}.dtype is not {dtype} and {x}.dtype != {dtype})"
        prologue.require(source, unless, f"is an array of {value.dtype} and shape {value.shape}")
        if self.session.hints.overlapping and isinstance(value.base, np.ndarray):
            traced = in_class(type(value), self._view_of_base(value, source, name))
            self.arrays[id(value)] = OutsideArray(value, source, traced, traced.storage.value)
            return traced
        layout = hollow(value.shape, value.strides, value.dtype)
        traced = in_class(type(value), new_array(self._param(value, source, name)))
        storage = traced.storage
        storage.find_layout = None if value.flags.c_contiguous else lambda: layout
        storage.region, storage.writeable = None, value.flags.writeable
        self.arrays[id(value)] = self.by_storage[storage] = OutsideArray(
            value, source, traced, storage.value
        )
        return traced

    def _view_of_base(self, value: Any, source: Source, name: str | None) -> Array:
        """An array as entries picked from the one that owns its memory."""
        base, prologue = value.base, self.prologue
        if base.dtype != value.dtype or not base.flags.forc:
            raise TraceError(
                f"cannot follow writes to {source.path}",
                current.location,
                cause="it shares memory with another array, under another dtype or an odd layout",
                fix="give the function separate arrays",
            )
        owner = self.array(base, prologue.read(f"{source.name}.base", f"{source.path}.base"), name)
        unless = f"{prologue.constant(_placement)}({source.name}) != {_placement(value)}"
        prologue.require(source, unless, "is the same view")
        offset, strides, _ = _placement(value)
        in_memory = (
            np.arange(base.size).reshape(base.shape).ravel("C" if base.flags.c_contiguous else "F")
        )
        numbers = offset + sum(
            np.ix_(*(np.arange(n) * s for n, s in zip(value.shape, strides))), start=0
        )
        picks = Const(in_memory[np.asarray(numbers) // value.itemsize])
        layout = hollow(value.shape, value.strides, value.dtype)

        def write(old: Atom, new: Atom) -> Atom:
            return reshape(Scatter(0)(reshape(old, (base.size,)), new, picks), old.shape)

        return owner.derived(
            lambda x: Gather(0)(reshape(x, (base.size,)), picks), write, lambda _: layout
        )

    def hand_over(self, storage: Storage, real: Any, source: Source) -> None:
        outside = OutsideArray(real, source, Array(View.of(storage)), storage.value)
        self.arrays[id(real)] = self.by_storage[storage] = outside

    def guard_layout(self, storage: Storage) -> None:
        """The strides of inputs may change between calls, unless aliasing depends on them."""
        itself = self.by_storage.get(storage)
        inherited = len(storage.type.shape) > 1 and itself is None
        for outside in self.by_storage.values() if inherited else [itself] if itself else []:
            if id(outside.real) not in self._layouts_guarded and (
                outside is itself or outside.real.ndim > 1
            ):
                self._layouts_guarded.add(id(outside.real))
                unless = f"{outside.source.name}.strides != {outside.real.strides}"
                self.prologue.require(outside.source, unless, "has the same strides")

    def written(self) -> list[OutsideArray]:
        return [outside for outside in self.by_storage.values() if outside.is_written]

    def guard_writes(self) -> None:
        """Each array that is written must be writeable, and share memory with no other input."""
        prologue, everything = self.prologue, list(self.by_storage.values())
        for written in self.written():
            others = [other for other in everything if other is not written]
            if any(_overlap(written.real, other.real) for other in others):
                if self.session.hints.overlapping or self.session.has_escaped:
                    raise TraceError(
                        f"cannot follow writes to {written.source.path}",
                        cause="it shares memory with another array that the function uses",
                        fix="give the function separate arrays",
                    )
                self.session.hints.overlapping = True
                raise Restart
            x = written.source.name
            prologue.require(written.source, f"not {x}.flags.writeable", "is writeable")
            for other in others:
                unless = f"{prologue.constant(_overlap)}({x}, {other.source.name})"
                prologue.require(written.source, unless, f"does not overlap {other.source.path}")


def _as_table(items: tuple[Any, ...]) -> tuple[list[type], list[Any]] | None:
    """The type of the items and of each column, and the columns as arrays."""
    are_rows = isinstance(items[0], tuple)
    if len(set(map(type, items))) > 1 or (are_rows and len(set(map(len, items))) > 1):
        return None
    if kinds.has_attributes(items[0]):
        return None
    columns = list(zip(*items)) if are_rows else [items]
    if not columns or any(len(set(map(type, c))) > 1 or not kinds.is_number(c[0]) for c in columns):
        return None
    arrays = [np.array(column) for column in columns]
    if any(array.dtype != np.asarray(c[0]).dtype for array, c in zip(arrays, columns)):
        return None  # An integer does not fit 64 bits.
    return [type(items[0]), *(type(column[0]) for column in columns)], arrays


def _overlap(a: Any, b: Any) -> bool:
    return bool(np.may_share_memory(a, b) and np.shares_memory(a, b))


def _placement(view: Any) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    return view.ctypes.data - byte_bounds(view.base)[0], view.strides, view.base.strides
