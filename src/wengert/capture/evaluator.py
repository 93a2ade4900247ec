"""The evaluator: it runs Python on traced values, and the program falls out."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from wengert.capture import (
    attributes,
    calls,
    containers,
    control,  # noqa: F401  (It adds to the handlers.)
    following,
    forms,
    kinds,
    loops,
)
from wengert.capture.attached import Attachment
from wengert.capture.bytecode import MISSING
from wengert.capture.frames import RESULT, Frame, frame_for
from wengert.capture.generators import Generator
from wengert.capture.heap import Outside, constant_array
from wengert.capture.hints import Hints
from wengert.capture.instructions import HANDLERS
from wengert.capture.journal import Journal
from wengert.capture.session import Mode, Session
from wengert.errors import Location, TraceError
from wengert.ir import Atom, current
from wengert.library.operands import dynamic_atom
from wengert.library.values import Method, Traced

DEEPEST_CALL = 1000


class Evaluator(Session):
    def __init__(self, hints: Hints, mode: Mode, journal: Journal, is_preparing: bool) -> None:
        super().__init__(hints, mode, journal, is_preparing)
        self.frames: list[Frame] = []
        self.users_calls = 0  # How many frames of the user's code have been entered.
        self.generators: list[Generator] = []  # Those that may have something to clean up.
        self.handling: BaseException | None = None
        self.world: dict[str, Any] = {"token": 0}  # Orders and taints what objects may remember.
        self.called: set[Hashable] = set()  # The kinds of function, as `attached` has them.
        self.attachments: dict[Hashable, Attachment] = {}  # Those that the function itself made.
        self.open_rules: dict[Hashable, int] = {}  # How many derivatives remain inside each.
        self.is_vouched = False  # A user's rule answers for the code that is running.
        self.looked_into: set[int] = set()  # Library objects whose fields a rule has read,
        self.touched: set[int] = set()  # and those that an opaque call may have changed.
        self.lent: dict[int, Outside] = {}  # Outside objects that opaque calls are given.
        self.has_foreign_views = False  # Such as a masked array over a traced one.
        # The outermost library function that is being interpreted, and why its rule gave up.
        self.library_call: tuple[str, str] | None = None

    # Running code.

    def call(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any] | None = None,
        discards: bool = False,
    ) -> Any:
        return calls.dispatch(self, function, args, kwargs or {}, discards)

    def call_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return calls.by_rule(self, function, args, kwargs)

    def without_rule(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str
    ) -> Any:
        return following.call(self, function, args, kwargs, reason)

    def as_key(self, thing: Any) -> Any:
        return containers.as_key(self, thing)

    def field(self, thing: Any, name: str) -> Any:
        is_visible = self.is_foreign(thing) and kinds.is_transparent(type(thing))
        if not is_visible or isinstance(thing, kinds.Foreign) or id(thing) in self.touched:
            return self.heap.resolved(attributes.get(self, thing, name))
        self.looked_into.add(id(thing))
        return self.heap.resolved(attributes.get_plainly(self, thing, name))

    def fields(self, thing: Any) -> Callable[[str], Any] | None:
        if self.is_foreign(thing):
            return None
        members = self.heap.permanent(thing, "__dict__")
        return lambda name: None if (x := self.heap.load(members, name, name)) is MISSING else x

    def set_fields(self, thing: Any, fields: dict[str, Any]) -> None:
        members = self.heap.permanent(thing, "__dict__")
        for name, value in fields.items():
            if value is not None or self.heap.load(members, name, name) is not MISSING:
                self.heap.store(members, name, MISSING if value is None else value)

    def new_object(self, cls: type, /, **fields: Any) -> Any:
        made = self.heap.new_instance(kinds.compiled_base(cls).__new__(cls))  # type: ignore[call-overload]
        for name, value in fields.items():
            attributes.assign_plainly(self, made, name, value)
        return made

    def before_touching(self, things: Sequence[Any]) -> None:
        """An opaque call may change these, and guards see only what they held before the call."""
        for thing in filter(self.is_foreign, things):
            if id(thing) in self.looked_into:
                self.heap.require_young(thing, f"it may change a {type(thing).__name__} in use")
            self.touched.add(id(thing))

    def interpret(
        self, function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        is_top_level = function.__closure__ is None and "<" not in function.__qualname__
        if is_top_level and kinds.is_frozen(function):
            self.heap.known(function, function.__name__)
        elif not self.is_old(function) and not self.is_old(function.__globals__):
            self._know_module(function.__globals__)
        frame = frame_for(self.heap, function, args, kwargs)
        self.enter(frame)
        if not self.frames and not isinstance(frame.locals[RESULT], Generator):
            for generator in self.generators:
                generator.refuse_if_abandoned()
        return frame.locals[RESULT]

    def _know_module(self, members: dict[str, Any]) -> None:
        """Compiled code has made a function, as `dataclass` does. Its globals may be a module's."""
        module = sys.modules.get(members.get("__name__", ""))
        if module is not None and vars(module) is members:
            self.heap.permanent(self.heap.known(module, ""), "__dict__")

    def enter(self, frame: Frame, thrown: BaseException | None = None) -> None:
        """Run a frame until it returns or yields."""
        if len(self.frames) > DEEPEST_CALL:
            raise RecursionError("maximum recursion depth exceeded")
        location = current.location
        self.frames.append(frame)
        self.users_calls += frame.is_users
        try:
            if thrown is not None:
                self._handle(frame, frame.position - 1, thrown)
            self.run(frame)
        finally:
            self.frames.pop()
            current.location = location

    def run(self, frame: Frame, until: int | None = None) -> None:
        """Run to a position, to the end of the trip that is being staged, or to a return."""
        code = frame.code
        while (position := frame.position) != until and position != code.exit:
            if frame.trip is not None and frame.trip.is_over(position):
                return
            is_while = position in code.loops and code.instructions[position].name != "for_iter"
            if not (is_while and loops.try_while(self, frame)):
                self.step(frame)

    def locate(self, frame: Frame) -> Location | None:
        if frame.is_users:
            line, raw = frame.code.instructions[frame.position].line, frame.code.raw
            here = current.location
            if here is None or here.line != line or here.function is not raw.co_name:
                current.location = Location(raw.co_filename, line, raw.co_name)
        return current.location

    def step(self, frame: Frame) -> None:
        position = frame.position
        instruction = frame.code.instructions[position]
        self.locate(frame)
        frame.position += 1
        try:
            HANDLERS[instruction.name](self, frame, instruction)
        except (TraceError, forms.Mismatch):
            raise
        except (Exception, GeneratorExit, SystemExit) as error:
            if frame.is_users and not hasattr(error, "_wengert_location"):
                error._wengert_location = current.location  # type: ignore[union-attr]
            if error.__context__ is None and instruction.name != "reraise":
                self._chain(error)
            self._handle(frame, position, error)

    def _chain(self, error: BaseException) -> None:
        """Make the exception that is being handled the context of a new one, with no cycle."""
        earlier = self.handling
        while earlier is not None and earlier is not error:
            earlier = earlier.__context__
        if earlier is None:
            error.__context__ = self.handling

    def _handle(self, frame: Frame, position: int, error: BaseException) -> None:
        handler = frame.code.handlers[position]
        if handler is None or (self.region is not None and self.region.frame is frame):
            raise error
        del frame.stack[handler.depth :]
        frame.stack += [position, error] if handler.pushes_offset else [error]
        frame.position = handler.target

    @contextmanager
    def inside(self, label: str, reason: str) -> Iterator[None]:
        outer, self.library_call = self.library_call, self.library_call or (label, reason)
        try:
            yield
        finally:
            self.library_call = outer

    def adopt_class(self, cls: type) -> type:
        """Note that the function itself has made a class."""
        self.classes[id(cls)] = self.heap.born(cls)
        return cls

    def before_changing(self, thing: Any) -> None:
        """A library's own state has no overlay, so a traced value would stay in it for good."""
        if id(thing) in self.heap.frozen:
            raise TraceError(
                f"cannot follow a change to a library's own {type(thing).__name__}",
                current.location,
                cause="wengert takes NumPy, SciPy and Python's own modules to be constant",
                fix="make the change before the function is called",
            )

    def before_advancing(self, iterator: Any) -> None:
        self.heap.require_young(iterator, "it advances an iterator that was made before it")

    # Questions about the running code.

    def module_name(self) -> Any:
        return self.frames[-1].globals.get("__name__") if self.frames else None

    def could_be_caught(self) -> bool:
        return any(
            frame.code.has_except and frame.code.handlers[frame.position - 1]
            for frame in self.frames
        )

    def assigns(self, name: str) -> bool:
        return bool(self.frames) and name in self.frames[-1].code.assigned_names

    def world_token(self) -> Atom:
        return dynamic_atom(self.world["token"])

    # Questions about values.

    def is_old(self, thing: Any) -> bool:
        return id(thing) in self.heap.outside or id(thing) in self.heap.frozen

    def is_foreign(self, thing: Any) -> bool:
        """Whether only Python can work on this object, at run time."""
        kind = type(thing)
        if issubclass(kind, kinds.Foreign):
            return True
        if id(thing) not in self.heap.outside or isinstance(thing, kinds.KNOWN_CALLABLES):
            return False
        if isinstance(thing, kinds.VALUES):
            return False
        return not kinds.is_transparent(kind) or kinds.is_numerical(kind)

    def is_plain(self, value: Any) -> bool:
        """Whether real code can be given this value now: a constant that it cannot change."""
        if isinstance(value, slice):
            value = (value.start, value.stop, value.step)
        if isinstance(value, tuple) or (type(value) is list and id(value) not in self.heap.outside):
            return all(map(self.is_plain, value))
        is_library_function = callable(value) and id(value) in self.heap.frozen
        return is_library_function or isinstance(value, (*kinds.VALUES, type))

    def leaves(self, value: Any, depth: int = 0) -> Iterator[Any]:
        """What nested tuples, lists, dicts and slices hold."""
        if depth < 8 and (isinstance(value, tuple) or type(value) in (list, dict)):
            items = self.heap.contents(value)
            for item in items.values() if isinstance(items, dict) else items:
                yield from self.leaves(item, depth + 1)
        elif isinstance(value, kinds.Composite):
            yield from value.exported()[1]
        elif isinstance(value, slice):
            yield from (value.start, value.stop, value.step)
        else:
            yield value

    def holds_own_objects(self, value: Any) -> bool:
        """Whether a value holds an instance that only the evaluator can see into."""
        simple = (Traced, Method, *kinds.VALUES, *kinds.SINGLETONS)
        return any(
            not (isinstance(x, simple) or self.is_foreign(x) or id(x) in self.heap.frozen)
            for x in self.leaves(value)
        )

    def is_any_active(self, value: Any) -> bool:
        traced = (x for x in self.leaves(value) if isinstance(x, Traced))
        return any(self.is_active(x.atom) for x in traced) or self.holds_own_objects(value)

    def wrapped(self, value: Any, deep: bool = True) -> Any:
        """What real code returned, with its arrays as traced constants."""
        if kinds.is_numeric_array(value):
            return constant_array(value)
        if deep and (isinstance(value, tuple) or type(value) is list):
            items = [self.wrapped(item) for item in value]
            if type(value) is list:
                return self.heap.born(items)
            is_unchanged = all(a is b for a, b in zip(items, value))
            return value if is_unchanged else kinds.with_items(value, items)
        if isinstance(value, kinds.ARRAY_LIKES):  # Of strings, say, or masked.
            return self.heap.known(value, "an array")
        return value

    def as_constant(self, value: Any) -> Any:
        """The same, or NotImplemented if the value holds an object that could change."""
        is_constant = all(
            kinds.is_numeric_array(x) or isinstance(x, (*kinds.VALUES, *kinds.SINGLETONS))
            for x in self.leaves(value)
        )
        return self.wrapped(value) if is_constant and type(value) is not dict else NotImplemented
