"""What several values have in common, so that one value of the program can stand for any."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import kinds, records
from wengert.capture.bytecode import MISSING
from wengert.capture.frames import DEAD
from wengert.capture.outcomes import HANDLE
from wengert.capture.regions import Region, Site
from wengert.ir import ArrayType, Atom, Var
from wengert.library.numpy_matrix import NumpyMatrix, in_class
from wengert.library.operands import common_dtype, dynamic_atom, is_python_number
from wengert.library.values import Array, Scalar, new_array, new_scalar
from wengert.library.views import Storage
from wengert.primitives.structure import empty

if TYPE_CHECKING:
    from wengert.capture.session import Session


_DEEPEST = 5  # Records within records. They may hold themselves.


class Mismatch(Exception):
    """Values that no one value of the program can stand for."""


@dataclass(frozen=True)
class Form:
    """A leaf (with a `type`), a tuple or record (with `items`), or one constant `value`."""

    kind: type | None = None
    type: ArrayType | None = None
    items: tuple[Form, ...] | None = None
    keys: tuple[Any, ...] = ()
    value: Any = field(default=None, compare=False)

    def leaves(self, value: Any) -> list[tuple[Form, Any]]:
        if self.items is None:
            return [(self, value)] if self.type else []
        return [leaf for item, part in self._paired(value) for leaf in item.leaves(part)]

    def _paired(self, value: Any) -> Iterator[tuple[Form, Any]]:
        parts = records.parts_of(value) or dict.fromkeys(self.keys, DEAD)
        return zip(self.items or (), parts.values())

    def records(self, value: Any) -> list[Any]:
        """The mutable objects in a value that this form takes apart."""
        if self.items is None or value is DEAD:
            return []
        inner = [record for item, part in self._paired(value) for record in item.records(part)]
        return inner if isinstance(value, tuple) else [value, *inner]

    def atom(self, value: Any) -> Atom:
        assert self.type is not None
        if value is DEAD:
            return empty(*self.type)
        return (
            value.handle
            if isinstance(value, kinds.Foreign)
            else dynamic_atom(value, self.type.dtype)
        )

    def leaf(self, atom: Atom) -> Any:
        assert self.kind is not None
        if self.kind in (np.ndarray, np.matrix):
            return in_class(self.kind, new_array(atom))
        if self.kind is str:
            return kinds.Foreign(atom, str)
        return new_scalar(atom, python=not issubclass(self.kind, np.generic))

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.items is None:
            return next(leaves) if self.type else self.value
        assert self.kind is not None
        return records.assemble(
            self.kind, {key: item.build(leaves) for key, item in zip(self.keys, self.items)}
        )


def is_numeric(value: Any) -> bool:
    return isinstance(value, Scalar) or kinds.is_number(value)


def _is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is Scalar and type(b) is Scalar:
        return a.value is b.value and a.python == b.python
    is_value = isinstance(a, kinds.VALUES) and not isinstance(a, slice)
    return is_value and type(a) is type(b) and repr(a) == repr(b) and bool(a == b)


def unify(session: Session, values: Sequence[Any], before: Any = DEAD, depth: int = 0) -> Form:
    """The form of the values that one slot may hold. It held `before` ahead of the region."""
    live = [value for value in values if value is not DEAD]
    if not live:
        return Form(value=DEAD)
    first = live[0]
    if all(_is_same(first, value) for value in live):
        is_older = id(first) in session.heap.outside or id(first) in session.heap.frozen
        is_constant = isinstance(first, kinds.VALUES) and not isinstance(first, slice)
        if (
            len(live) == len(values)
            or is_constant
            or is_older
            or first is before
            or first is MISSING
        ):
            return Form(value=first)
    parts = [None if id(v) in session.heap.outside else records.parts_of(v) for v in live]
    layouts = {(type(v), None if found is None else tuple(found)) for v, found in zip(live, parts)}
    if len(layouts) == 1 and parts[0] is not None and depth < _DEEPEST:
        dead = [DEAD] * (len(values) - len(live))
        columns = ([*(found[key] for found in parts if found), *dead] for key in parts[0])
        items = tuple(unify(session, column, depth=depth + 1) for column in columns)
        return Form(type(first), None, items, tuple(parts[0]))
    return leaf_form(session, live)


def freeze_records(
    session: Session, form: Form, values: Sequence[Any], site: Site, regions: Sequence[Region] = ()
) -> None:
    """These values have been merged by their parts. A change to one takes the staging back."""
    changed = {id(slot.owner) for region in regions for slot in region.slots}
    for record in (record for value in values for record in form.records(value)):
        for holder in (record, getattr(record, "__dict__", record)):
            if id(holder) in changed:
                raise Mismatch("it changes an object that it also passes on")
            session.heap.merged[id(session.heap.keep(holder))] = site


def leaf_form(session: Session, values: Sequence[Any]) -> Form:
    if all(map(is_numeric, values)):
        return _number_form(session, values)
    if all(isinstance(v, Array) for v in values):
        types = {ArrayType(v.extents, v.dtype) for v in values}
        classes = {np.matrix if isinstance(v, NumpyMatrix) else np.ndarray for v in values}
        if len(classes) > 1:
            raise Mismatch("holds an array or an np.matrix")
        if len(types) == 1:
            return Form(classes.pop(), types.pop())
        raise Mismatch("holds arrays of different shapes or dtypes")
    if all(isinstance(v, kinds.Foreign) and v.python_type is str for v in values):
        return Form(str, HANDLE)
    names = sorted(
        {"nothing" if v is MISSING else getattr(v, "python_type", type(v)).__name__ for v in values}
    )
    raise Mismatch(
        f"holds {' or '.join(names)}" if len(names) > 1 else f"holds different {names[0]} objects"
    )


def _number_form(session: Session, values: Sequence[Any]) -> Form:
    kinds_ = {v.python_type if isinstance(v, Scalar) else type(v) for v in values}
    dtype = common_dtype(*values)
    if len(kinds_) == 1:
        return Form(kinds_.pop(), ArrayType((), dtype))
    # `total = 0` and then `total += x[i]`: the number stands in for a wider type. That is sound
    # unless the function asks for types, in which case it is captured again without this.
    is_exact = all(
        (dtype.itemsize >= 8 or v.dtype == dtype)
        if isinstance(v, Scalar)
        else np.asarray(v).astype(dtype).item() == v
        for v in values
    )
    has_booleans = bool(kinds_ & {bool, np.bool_}) and dtype.kind != "b"
    if has_booleans or session.hints.exact_types or session.mode.guarded or not is_exact:
        raise Mismatch("holds numbers of different types")
    session.has_widened = True
    is_python = all(map(is_python_number, values))
    return Form(type(dtype.type(0).item()) if is_python else dtype.type, ArrayType((), dtype))


def require_outer_extents(types: Sequence[ArrayType], regions: Sequence[Region]) -> None:
    extents = {n for t in types for n in t.shape if isinstance(n, Var)}
    for region in regions if extents else ():
        if extents & region.params or any(
            extents.intersection(op.results) for op in region.scope.ops
        ):
            raise Mismatch("holds an array whose length is decided inside")


def entangle(session: Session, storage: Storage, site: Site, read_too: bool = False) -> None:
    """This memory may or may not be another array's too. A write takes the staging back."""

    def take_back() -> None:
        session.restart_without(
            site, "an array that passes through it has another name, and is written"
        )

    storage.on_write = take_back
    if read_too:
        storage.on_read = take_back


def is_own(array: Array, region: Region) -> bool:
    """Whether an array is all of some memory that the region allocated and does not share."""
    array.storage.settle()
    storage = array.storage
    covers = array.view.is_whole and (
        array.view.base is storage or array.view.base.type.size == storage.type.size
    )
    return covers and storage.region is region and storage.on_write is None and array.writeable
