"""The code that runs before each call: it checks what the capture read, and fetches the inputs."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from wengert.capture.bytecode import MISSING
from wengert.errors import Location
from wengert.ir import Bailout, current


class Source(NamedTuple):
    """How to find an outside object again."""

    name: str  # Its variable in the generated code.
    path: str  # The same for the user, and the same from one capture to the next.


class Guard(NamedTuple):
    path: str
    claim: str
    location: Location | None


class Generated:
    """A Python function under construction. Objects get into its text through `constant`."""

    prefix = ""  # Of its names, so that two pieces can be joined in one function.

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"MISSING": MISSING}
        self._names: dict[int, str] = {}

    def constant(self, value: object) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = name = f"{self.prefix}c{len(self._names)}"
            self.namespace[name] = value
        return self._names[id(value)]

    def assign(self, expression: str) -> str:
        name = f"{self.prefix}v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def function(self, parameters: str, body: list[str]) -> Callable[..., Any]:
        text = "\n    ".join([f"def generated({parameters}):", *body])
        exec(compile(text, "<wengert>", "exec"), self.namespace)
        return self.namespace.pop("generated")  # type: ignore[no-any-return]


class Missed(NamedTuple):
    """What a quick call returns when its program does not serve."""

    bailout: Bailout | None = None


class Prologue(Generated):
    prefix = "g"

    def __init__(self) -> None:
        super().__init__()
        self.guards: list[Guard] = []
        self.inputs: list[str] = []
        self.objects: list[str] = []  # Outside objects that the program calls or writes to.

    def fixed(self, value: object, path: str) -> Source:
        return Source(self.constant(value), path)

    def is_fixed(self, source: Source) -> bool:
        return source.name in self.namespace

    def read(self, expression: str, path: str) -> Source:
        return Source(self.assign(expression), path)

    def require(self, source: Source, unless: str, claim: str) -> None:
        """Refuse a call in which the expression `unless` is true."""
        self.lines.append(f"if {unless}:")
        self.guards.append(Guard(source.path, claim, current.location))

    def require_same(self, source: Source, value: object) -> Source:
        if not self.is_fixed(source):
            self.require(
                source, f"{source.name} is not {self.constant(value)}", "is the same object"
            )
        return self.fixed(value, source.path)

    def require_equal(self, source: Source, value: object) -> None:
        if not self.is_fixed(source):
            x, known, kind = source.name, self.constant(value), self.constant(type(value))
            unless = f"{x} is not {known} and (type({x}) is not {kind} or {x} != {known})"
            self.require(source, unless, f"is {value!r:.60}")

    def require_type(self, source: Source, kind: type) -> None:
        if not self.is_fixed(source):
            unless = f"type({source.name}) is not {self.constant(kind)}"
            self.require(source, unless, f"is a {kind.__name__}")

    def _checks(self, on_miss: str | None) -> list[str]:
        """The reads and the tests. A miss returns `on_miss`, or else the number of its guard."""
        numbers = itertools.count()
        lines = [
            f"    {line} return {on_miss or next(numbers)}" if line[-1] == ":" else f"    {line}"
            for line in self.lines
        ]
        return ["try:", *lines, "except Exception:", f"    return {on_miss or 0}"]

    def finish(self) -> Callable[..., Any]:
        """`(f, args, kwargs)` to `(inputs, objects)`, or to the number of the guard that failed."""
        found = f"return {_tuple(self.inputs)}, {_tuple(self.objects)}"
        return self.function("f, args, kwargs", [*self._checks(None), found])

    def joined(
        self, executable: object, epilogue: Generated, result: str, destinations: str
    ) -> Callable[..., Any]:
        """`(f, args, kwargs)` to the result, or to `Missed`: a whole call in one Python frame."""
        self.namespace |= epilogue.namespace
        arguments = ", ".join([*self.inputs, destinations])
        body = [
            *self._checks(self.constant(Missed())),
            f"objects = {_tuple(self.objects)}",
            "try:",
            f"    values = {self.constant(executable)}.run({arguments})",
            f"except {self.constant(Bailout)} as bailout:",
            f"    return {self.constant(Missed)}(bailout)",
            *epilogue.lines,
            f"return {result}",
        ]
        return self.function("f, args, kwargs", body)


def _tuple(names: list[str]) -> str:
    return "(" + "".join(f"{name}, " for name in names) + ")"
