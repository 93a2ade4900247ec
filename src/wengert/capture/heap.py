"""The mutable state of a capture.

Objects that the function made are real, and hold traced values. Objects from outside are never
changed: reads of them are guarded, and writes wait in an overlay until the end of the call. Inside
a region, changes to older state are logged, so that they can be merged or undone.
"""

from __future__ import annotations

import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.bytecode import MISSING
from wengert.capture.flow import is_assigned_in
from wengert.capture.guards import Prologue, Source
from wengert.capture.inputs import SETTLED, Inputs
from wengert.capture.regions import CannotStage, Region, Site, Slot
from wengert.capture.slots import (
    Overlay,
    members,
    plain_copy,
    plain_name,
    raw_get,
    raw_set,
    refill,
    same_contents,
    slots_of,
    snapshot,
)
from wengert.ir import INT, Const
from wengert.library.creation import laid_out
from wengert.library.numpy_matrix import as_matrix
from wengert.library.tracer import in_native_order
from wengert.library.values import Array, new_array
from wengert.library.views import Storage

if TYPE_CHECKING:
    from wengert.capture.session import Session


@dataclass(eq=False)
class Outside:
    """An object that existed before the call, and what the function has done to it."""

    real: Any
    source: Source
    first_read: dict[Any, Any] = field(default_factory=dict)
    overlay: Overlay = field(default_factory=Overlay)
    appended: list[Any] = field(default_factory=list)  # To a list that has not been read.
    mirror: Any = None  # A copy of a whole container, which replaces the three above.
    mirror_before: Any = None
    paths: dict[Any, str] = field(default_factory=dict)

    def writes(self) -> dict[Any, Any]:
        unread = object()
        return {k: v for k, v in self.overlay.items() if v is not self.first_read.get(k, unread)}

    @property
    def mirror_changed(self) -> bool:
        return self.mirror is not None and not same_contents(self.mirror, self.mirror_before)

    @property
    def is_written(self) -> bool:
        return bool(self.writes() or self.appended or self.mirror_changed)


class Heap:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.prologue = Prologue()
        self.inputs = Inputs(session, self.prologue)
        self.outside: dict[int, Outside] = {}
        self.frozen: dict[int, object] = {}  # Parts of libraries, read with no guard.
        self.merged: dict[int, Site] = {}  # Records that may or may not be one another.
        self._kept: list[object] = []
        self._converted: dict[int, tuple[object, Any]] = {}

    def adopt(self, value: Any, source: Source, name: str | None = None) -> Any:
        """What stands for a value from outside, with guards on all that is assumed of it.

        `name` is that of the variable, attribute or key that held it, if it could be reassigned.
        """
        prologue, kind = self.prologue, type(value)
        if kinds.is_number(value):
            return self.inputs.number(value, source, name)
        if kinds.is_numeric_array(value):
            return self.inputs.array(value, source, name)
        if self.session.taint and kind in (str, bytes) and (kind is bytes or name is None):
            handle = Const(self.session.journal.handle(value), INT)  # It may spell out a number.
            return kinds.Foreign(self.session.tainted(handle, is_bits=True), kind)
        if value is MISSING or value is None:
            prologue.require_same(source, value)
        elif kinds.is_value(value):
            prologue.require_equal(source, value)
        elif isinstance(value, kinds.VALUES):  # Of a subclass, which may have attributes too.
            self.outside.setdefault(id(value), Outside(value, prologue.require_same(source, value)))
        elif isinstance(value, tuple):
            return self._adopt_tuple(value, source, name)
        elif kind is types.MethodType and (
            isinstance(value.__func__, types.FunctionType) or hasattr(value.__func__, "__capture__")
        ):
            prologue.require_type(source, kind)
            function, receiver = (self.part(source, value, a) for a in ("__func__", "__self__"))
            return types.MethodType(function, receiver)
        elif isinstance(value, (*kinds.BUILTIN_METHODS, types.MethodType)):
            prologue.require_equal(source, value)
            if not isinstance(value.__self__, types.ModuleType | None):
                receiver = self.adopt(value.__self__, prologue.fixed(value.__self__, source.path))
                return value if receiver is value.__self__ else getattr(receiver, value.__name__)
        elif id(value) in self.outside:
            self._require_alias(source, self.outside[id(value)].source)
        else:
            self._register(value, source)
        return value

    def _adopt_tuple(self, value: tuple[Any, ...], source: Source, name: str | None) -> Any:
        self.prologue.require_type(source, type(value))
        self.prologue.require(source, f"len({source.name}) != {len(value)}", "has the same length")
        if kinds.has_attributes(value):
            self.part(source, value, "__dict__")
        if (table := self.inputs.table(value, source, name)) is not None:
            return kinds.with_items(value, table)
        items = [
            self.adopt(x, self.prologue.read(f"{source.name}[{k}]", f"{source.path}[{k}]"), name)
            for k, x in enumerate(value)
        ]
        return value if same_contents(value, items) else kinds.with_items(value, items)

    def _register(self, value: Any, source: Source) -> None:
        prologue = self.prologue
        is_function = isinstance(value, types.FunctionType)
        is_library = (
            is_function or isinstance(value, type | types.ModuleType)
        ) and kinds.is_frozen(value)
        if is_function and not (is_library and value.__closure__ is None):
            # By its code, so that a new closure or lambda of the same text needs no new capture.
            unless = f"{source.name}.__code__ is not {prologue.constant(value.__code__)}"
            prologue.require(source, unless, "has the same code")
            prologue.require_type(source, types.FunctionType)
        elif is_library or isinstance(value, kinds.SINGLETONS) or type(value) is object:
            source = prologue.require_same(source, value)
            if is_library or not isinstance(value, type | types.ModuleType):
                self.frozen[id(value)] = value
                return
        else:
            prologue.require_type(source, type(value))
        self.outside[id(value)] = Outside(value, source)

    def _require_alias(self, source: Source, earlier: Source) -> None:
        if source.name != earlier.name:
            self.prologue.require(
                source, f"{source.name} is not {earlier.name}", f"is {earlier.path}"
            )

    def part(self, source: Source, owner: Any, name: str) -> Any:
        """An attribute of an outside object that the function itself never reassigns."""
        value, path = getattr(owner, name), f"{source.path}.{name}"
        if name in ("__dict__", "function", "__func__"):
            path = source.path
        elif name == "__globals__":
            path = str(value.get("__name__", "globals"))
        if self.prologue.is_fixed(source) and name not in ("__defaults__", "__kwdefaults__"):
            return self.adopt(value, self.prologue.fixed(value, path))
        return self.adopt(value, self.prologue.read(f"{source.name}.{name}", path))

    def permanent(self, owner: Any, name: str) -> Any:
        """The same, of any object."""
        record = self.outside.get(id(owner))
        if record is None:
            return self._inherit(owner, getattr(owner, name))
        key = ("permanent", name)
        if key not in record.first_read:
            record.first_read[key] = self.part(record.source, record.real, name)
        return record.first_read[key]

    def before_change(self, thing: Any) -> None:
        if id(thing) in self.merged:
            reason = "an object that passes through it has another name, and is changed"
            self.session.restart_without(self.merged[id(thing)], reason)

    def pin_identity(self, thing: Any) -> None:
        self.before_change(thing)
        if record := self.outside.get(id(thing)):
            record.source = self.prologue.require_same(record.source, thing)

    def known(self, thing: Any, path: str) -> Any:
        """An object that the evaluator found for itself, such as a class or an imported module."""
        if id(thing) in self.outside or id(thing) in self.frozen or self.session.made_class(thing):
            return thing
        return self.adopt(thing, self.prologue.fixed(thing, path))

    def _inherit(self, owner: Any, value: Any) -> Any:
        if id(owner) in self.frozen and not isinstance(value, kinds.VALUES):
            if id(value) not in self.outside:
                self.frozen[id(value)] = value
            if isinstance(value, tuple):
                for item in value:
                    self._inherit(value, item)
        if type(value) is np.ndarray and kinds.is_numeric_array(value):
            return self._converted.setdefault(id(value), (value, constant_array(value)))[1]
        return value

    def load(self, owner: Any, key: Any, name: str | None = None) -> Any:
        record = self.outside.get(id(owner))
        if record is None:
            return self._inherit(owner, raw_get(owner, key))
        if record.mirror is not None and not isinstance(key, types.MemberDescriptorType):
            return raw_get(record.mirror, key)
        if key not in record.overlay:
            record.overlay[key] = record.first_read[key] = self._read(record, key, name)
        return record.overlay[key]

    def _read(self, record: Outside, key: Any, name: str | None) -> Any:
        owner, holder, constant = record.real, record.source.name, self.prologue.constant
        label = name or getattr(key, "__name__", None)
        path = (
            f"{record.source.path}.{label}".lstrip(".")
            if label
            else f"{record.source.path}[{_spelt(key)}]"
        )
        if type(owner) is dict:
            expression = f"{holder}.get({constant(key)}, MISSING)"
        elif isinstance(owner, type):
            expression = f"{constant(vars(owner))}.get({constant(key)}, MISSING)"
        elif type(owner) is list:
            expression = f"{holder}[{key}]"
        elif (slot := plain_name(owner, key)) and raw_get(owner, key) is not MISSING:
            expression = f"{holder}.{slot}"  # If it is unset, the error is a miss.
        else:
            expression = f"{constant(raw_get)}({holder}, {constant(key)})"
        source = self.prologue.read(expression, path)
        record.paths[key] = path
        is_global = isinstance(owner, type) or (type(owner) is dict and "__builtins__" in owner)
        value = raw_get(owner, key)
        if is_global and label and _holds_numbers(value):
            if not (self.session.assigns(label) or is_assigned_in(owner, label)):
                label = SETTLED
        return self.adopt(value, source, label or "[]")

    def store(self, owner: Any, key: Any, value: Any) -> None:
        region = self.session.region
        if record := self.outside.get(id(owner)):
            if region is not None:
                self.load(owner, key, key if isinstance(key, str) else None)
            by_mirror = record.mirror is not None and not isinstance(
                key, types.MemberDescriptorType
            )
            owner = record.mirror if by_mirror else record.overlay
        self.reassign(Slot(owner, key), value)

    def reassign(self, slot: Slot, value: Any) -> None:
        """Write to a slot of one of the function's own objects, an overlay or a mirror."""
        region = self.session.region
        self.before_change(slot.owner)
        if region is not None and id(slot.owner) not in region.born:
            region.slots.setdefault(slot, raw_get(slot.owner, slot.key))
        self.restore(slot, value)

    def contents(self, container: Any) -> Any:
        """The container to read in place of this one, which may be from outside."""
        record = self.outside.get(id(container))
        if record is not None and record.mirror is None:
            self._make_mirror(record)
        found = container if record is None else record.mirror
        self.note_read(container)
        return found

    def note_read(self, container: Any) -> None:
        region = self.session.region
        if region is not None and (outer := region.younger_than(container)):
            outer.containers_read.add(id(container))

    def _make_mirror(self, record: Outside) -> None:
        real, source = record.real, record.source
        for region in self.session.regions():
            if any(slot.owner is record.overlay for slot in region.slots):
                raise CannotStage(region.outermost, f"it changes {source.path} and reads all of it")
        found, mirror = members(real), plain_copy(real)
        listed = self.prologue.read(
            f"{self.prologue.constant(members)}({source.name})", source.path
        )
        if isinstance(real, dict | set):
            unless = f"{listed.name} != {self.prologue.constant(found)}"
            self.prologue.require(source, unless, "has the same keys")
            for key in found:
                if not isinstance(key, kinds.VALUES):
                    self.known(key, source.path)
            if isinstance(real, dict):
                refill(mirror, {key: self._first(record, key) for key in found})
        else:
            refill(mirror, self._adopt_tuple(found, listed, "[]"))
        record.mirror_before = snapshot(mirror)
        for key, value in record.writes().items():
            raw_set(mirror, key, value)
        if record.appended:
            refill(mirror, [*mirror, *record.appended])
        record.mirror, record.overlay, record.appended = mirror, Overlay(), []

    def _first(self, record: Outside, key: Any) -> Any:
        if key not in record.first_read:
            record.first_read[key] = self._read(record, key, None)
        return record.first_read[key]

    def mutable(self, container: Any) -> Any:
        """The container to change as a whole, in place of this one."""
        self.before_change(container)
        self.require_young(container, f"it changes a {type(container).__name__} made before it")
        return self.contents(container)

    def append(self, target: list[Any], item: Any) -> None:
        """Append with no guard on what the list already holds."""
        self.before_change(target)
        record = self.outside.get(id(target))
        if record is not None:
            target = record.appended if record.mirror is None else record.mirror
        list.append(target, item)

    def require_young(self, thing: Any, reason: str) -> None:
        region = self.session.region
        if region is not None and (culprit := region.younger_than(thing)):
            raise CannotStage(culprit, reason)

    def born(self, thing: Any) -> Any:
        """Note that an object is new, so that the current region may change it freely."""
        if self.session.region is not None:
            self.session.region.born[id(thing)] = thing
        return thing

    def new_instance(self, thing: Any) -> Any:
        if type(thing).__dictoffset__:
            self.born(thing.__dict__)
        return self.born(thing)

    def keep(self, thing: Any) -> Any:
        """Keep an object's id from being reused during the capture."""
        self._kept.append(thing)
        return thing

    def from_end(self, items: list[Any], index: int) -> Any:
        """`items[index]` for a negative index, with no guard on the rest of the list."""
        record = self.outside.get(id(items))
        if (
            record is None
            or record.mirror is not None
            or -index > len(items) + len(record.appended)
        ):
            return self.contents(items)[index]
        self.note_read(items)
        earlier = index + len(record.appended)
        return record.appended[index] if earlier >= 0 else self.load(items, earlier)

    def length(self, items: list[Any]) -> int:
        """`len` of a list, with no guard on what it holds."""
        record = self.outside.get(id(items))
        if record is None or record.mirror is not None:
            return len(self.contents(items))
        self.note_read(items)
        source = self.prologue.read(f"len({record.source.name})", f"len({record.source.path})")
        return self.adopt(len(record.real), source) + len(record.appended)  # type: ignore[no-any-return]

    def resolved(self, value: Any, depth: int = 0) -> Any:
        """A value that code other than the evaluator can read, with no outside container in it."""
        kind = type(value)
        if depth < 32 and (kind is list or isinstance(value, tuple)):
            items = [
                self.resolved(x, depth + 1)
                for x in (self.contents(value) if kind is list else value)
            ]
            return items if kind is list else kinds.with_items(value, items)
        return value

    def undo(self, region: Region) -> None:
        for slot, value in region.slots.items():
            self.restore(slot, value)
        for storage, atom in region.storages.items():
            storage.value = atom

    def restore(self, slot: Slot, value: Any) -> None:
        if isinstance(slot.owner, Overlay):
            slot.owner[slot.key] = value  # A deletion is kept, as MISSING.
        else:
            raw_set(slot.owner, slot.key, value)

    def hand_over(self, made: Any, real: Any) -> None:
        """From now on, an object that the function made stands for this outside copy of it."""
        source = self.prologue.fixed(real, f"a {type(real).__name__} that compiled code was given")
        if isinstance(made, Storage):
            self.inputs.hand_over(made, real, source)
            return
        record = self.outside[id(made)] = self.outside[id(real)] = Outside(real, source)
        record.overlay.update((key, raw_get(made, key)) for key in slots_of(made))
        if isinstance(made, kinds.CONTAINERS):
            record.mirror = plain_copy(made)
        if hasattr(made, "__dict__"):
            record.first_read["permanent", "__dict__"] = made.__dict__
            self.hand_over(made.__dict__, real.__dict__)
        self.keep(made)

    def written(self) -> Iterator[Outside]:
        return (record for record in dict.fromkeys(self.outside.values()) if record.is_written)

    def guard_distinctness(self) -> None:
        """A write to one object must not be a write to another that was read."""
        for kind in {type(record.real) for record in self.written()}:
            group = [r.source for r in self.outside.values() if type(r.real) is kind]
            if len(group) > 1 and not all(map(self.prologue.is_fixed, group)):
                identities = ", ".join(f"id({source.name})" for source in group)
                unless = f"len({{{identities}}}) != {len(group)}"
                self.prologue.require(group[0], unless, f"is no other {kind.__name__} in use")


def _spelt(key: Any) -> str:
    """An object's own `repr` may have effects, and may change from one capture to the next."""
    return repr(key) if isinstance(key, (*kinds.VALUES, tuple, type)) else object.__repr__(key)


def _holds_numbers(value: Any) -> bool:
    return kinds.is_number(value) or (type(value) is tuple and all(map(kinds.is_number, value)))


def constant_array(value: Any) -> Array:
    """A traced array with the contents and the memory order of a real one."""
    if type(value) is np.matrix:
        return as_matrix(constant_array(np.asarray(value)))
    known = Const(value, in_native_order(value.dtype))
    if value.flags.c_contiguous or value.ndim < 2:
        return new_array(known)
    return laid_out(known, "F") if value.flags.f_contiguous else new_array(known, lambda: value)
