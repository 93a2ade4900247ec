"""The errors and warnings that users see."""

import linecache
import sys
from types import FrameType
from typing import Any, NamedTuple


class Location(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def source(self) -> str:
        """The text of the line; empty for code typed on stdin."""
        return linecache.getline(self.file, self.line).strip()

    def describe(self) -> str:
        """The line as a traceback shows it."""
        heading = f'  File "{self.file}", line {self.line}, in {self.function}'
        return f"{heading}\n    {self.source}" if self.source else heading


def callers_location() -> Location | None:
    """The innermost line that is running outside wengert, NumPy and SciPy."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        frame = frame.f_back
    return None


_LIBRARIES = ("wengert", "numpy", "scipy")


class TraceError(TypeError):
    """A derivative cannot be followed. The message gives the line, the cause and the way out."""

    def __init__(
        self, problem: str, at: Location | None = None, cause: str = "", fix: str = ""
    ) -> None:
        self.problem, self.location, self.cause, self.fix = problem, at, cause, fix
        lines = [problem, at and at.describe(), cause and f"  Cause: {cause}"]
        super().__init__("\n".join(filter(None, [*lines, fix and f"  Fix: {fix}"])))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.location, self.cause, self.fix)


class SignatureError(TypeError):
    """A prepared function was called with another shape, dtype or structure."""


class RetraceWarning(RuntimeWarning):
    """A function keeps being traced again, so its calls are right but slow."""
