"""The code that runs before each call: it checks what the capture read, and fetches the inputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wengert.capture.bytecode import MISSING
from wengert.errors import Location
from wengert.ir import current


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

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"MISSING": MISSING}
        self._names: dict[int, str] = {}

    def constant(self, value: object) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = name = f"c{len(self._names)}"
            self.namespace[name] = value
        return self._names[id(value)]

    def assign(self, expression: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def function(self, parameters: str, body: list[str]) -> Callable[..., Any]:
        text = "\n    ".join([f"def generated({parameters}):", *body])
        exec(compile(text, "<wengert>", "exec"), self.namespace)
        return self.namespace.pop("generated")  # type: ignore[no-any-return]


class Prologue(Generated):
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
        self.lines.append(f"if {unless}: return {len(self.guards)}")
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

    def finish(self) -> Callable[..., Any]:
        """`(f, args, kwargs)` to `(inputs, objects)`, or to the number of the guard that failed."""
        tuples = (
            "(" + "".join(f"{name}, " for name in names) + ")"
            for names in (self.inputs, self.objects)
        )
        body = [*self.lines, f"return {', '.join(tuples)}"]
        guarded = ["try:", *("    " + line for line in body), "except Exception:", "    return 0"]
        return self.function("f, args, kwargs", guarded)
