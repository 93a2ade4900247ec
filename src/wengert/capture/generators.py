"""Generators, as suspended frames."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture.frames import RESULT, Frame
from wengert.capture.iteration import Iteration

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


class Generator(Iteration):
    python_type = types.GeneratorType

    def __init__(self, evaluator: Evaluator, frame: Frame) -> None:
        self.evaluator, self.frame = evaluator, frame

    def _resume(self, sent: Any, thrown: BaseException | None = None) -> Any:
        frame = self.frame
        if frame.suspended_at is None:
            raise thrown or StopIteration
        self.evaluator.heap.require_young(self, "it advances a generator that was made before it")
        frame.position, frame.suspended_at = frame.suspended_at, None
        frame.stack.append(sent)
        try:
            self.evaluator.enter(frame, thrown)
        except StopIteration as error:
            raise RuntimeError("generator raised StopIteration") from error
        if frame.suspended_at is None:
            raise StopIteration(frame.locals[RESULT])
        return frame.locals[RESULT]

    def __next__(self) -> Any:
        return self._resume(None)

    def send(self, value: Any) -> Any:
        return self._resume(value)

    def throw(self, kind: Any, value: Any = None, traceback: Any = None) -> Any:
        error = value if isinstance(value, BaseException) else kind
        return self._resume(None, error() if isinstance(error, type) else error)

    def close(self) -> None:
        try:
            self.throw(GeneratorExit())
        except (GeneratorExit, StopIteration):
            return
        raise RuntimeError("generator ignored GeneratorExit")

    def drain(self, consumer: Callable[[Any], None]) -> None:
        """Push every item to `consumer`. The frame never suspends, so its loops can be staged."""
        self.frame.consumer = consumer
        next(self, None)
