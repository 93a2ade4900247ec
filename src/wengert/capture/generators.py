"""Generators, as suspended frames."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture.bytecode import Instruction
from wengert.capture.forms import Mismatch
from wengert.capture.frames import RESULT, Frame
from wengert.capture.iteration import Iteration
from wengert.errors import Location, TraceError

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


def _always_runs(handler: list[Instruction]) -> bool:
    """Whether a handler is a `finally` or a `with`, and not an `except` that names its classes."""
    steps = (i.name for i in handler[1:])
    naming = ("load", "get_attribute", "build_tuple")
    first_test = next((name for name in steps if not name.startswith(naming)), None)
    return handler[0].name == "begin_except" and first_test != "match_exception"


class Generator(Iteration):
    python_type = types.GeneratorType

    def __init__(self, evaluator: Evaluator, frame: Frame) -> None:
        self.evaluator, self.frame = evaluator, frame
        if frame.code.has_except and evaluator.region is None:
            evaluator.generators.append(self)

    def refuse_if_abandoned(self) -> None:
        """Python closes a generator when the last reference goes, and the evaluator counts none."""
        code, at = self.frame.code, self.frame.suspended_at
        handler = None if at is None else code.handlers[at - 1]
        while at is not None and handler is not None:
            if _always_runs(code.instructions[handler.target :]):
                raise TraceError(
                    f"cannot follow the clean-up of the generator {code.raw.co_name}",
                    Location(code.raw.co_filename, code.instructions[at].line, code.raw.co_name),
                    cause="it is left unfinished inside a `finally` or `with` block",
                    fix="close it, with contextlib.closing or its `close` method",
                )
            handler = code.handlers[handler.target]

    def _resume(self, sent: Any, thrown: BaseException | None = None) -> Any:
        frame, evaluator = self.frame, self.evaluator
        if frame in evaluator.frames:
            raise ValueError("generator already executing")
        if frame.suspended_at is None:
            raise StopIteration if thrown is None else thrown
        evaluator.heap.require_young(self, "it advances a generator that was made before it")
        frame.position, frame.suspended_at = frame.suspended_at, None
        frame.stack.append(sent)
        handling = evaluator.handling
        try:
            evaluator.enter(frame, thrown)
        except StopIteration as error:
            raise RuntimeError("generator raised StopIteration") from error
        finally:
            evaluator.handling = handling  # It may have yielded inside an `except`.
        if frame.suspended_at is None:
            raise StopIteration(frame.locals[RESULT])
        return frame.locals[RESULT]

    def _latest(self, back: int) -> Instruction | None:
        """The instruction that lies `back` places before the one at which it will resume."""
        at = self.frame.suspended_at
        return None if at is None or at < back else self.frame.code.instructions[at - back]

    def __next__(self) -> Any:
        return self._resume(None)

    def send(self, value: Any) -> Any:
        latest = self._latest(1)
        if value is not None and latest and latest.name == "make_generator":
            raise TypeError("can't send non-None value to a just-started generator")
        return self._resume(value)

    def throw(self, kind: Any, value: Any = None, traceback: Any = None) -> Any:
        error = value if isinstance(value, BaseException) else kind
        if isinstance(error, type):
            error = self.evaluator.call(error, [] if value is None else [value])
        sending = self._latest(2)
        inner = self.frame.topmost() if sending and sending.name == "send" else None
        if sending is None or not isinstance(inner, Generator):
            return self._resume(None, error)
        # Inside `yield from`, the inner generator has the first chance to catch it.
        try:
            if not isinstance(error, GeneratorExit):
                return inner.throw(error)
            inner.close()
        except StopIteration as stop:
            self.frame.pop(sending.arg)
            self.frame.suspended_at = sending.target
            return self._resume(stop.value)
        except (TraceError, Mismatch):
            raise
        except Exception as raised:
            error = raised
        return self._resume(None, error)

    def close(self) -> None:
        try:
            self.throw(GeneratorExit())
        except (GeneratorExit, StopIteration):
            return
        raise RuntimeError("generator ignored GeneratorExit")

    def drain(self, consumer: Callable[[Any], None]) -> None:
        """Push every item to `consumer`. The frame never suspends, so its loops can be staged."""
        if self.frame.code.has_except:  # It would catch the consumer's errors.
            for item in self:
                consumer(item)
        else:
            self.frame.consumer = consumer
            next(self, None)
