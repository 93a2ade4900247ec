"""Generators, as suspended frames."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture.bytecode import Instruction
from wengert.capture.forms import Mismatch
from wengert.capture.frames import RESULT, Frame
from wengert.capture.iteration import Iteration
from wengert.errors import TraceError

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


class Generator(Iteration):
    python_type = types.GeneratorType

    def __init__(self, evaluator: Evaluator, frame: Frame) -> None:
        self.evaluator, self.frame = evaluator, frame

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
