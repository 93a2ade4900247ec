"""Choosing a back end: interpret a program until that has cost more than compiling it would."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

from wengert.backends import cost
from wengert.backends.nan_finder import NanFinder
from wengert.backends.reference import Interpreted
from wengert.ir import Block
from wengert.locks import LOADING

Backend = Literal["native", "numpy", "auto", "nans"]
Runner = Callable[..., Sequence[Any]]


class Executable:
    """A program and its current way to `run`, which may change from one call to the next."""

    def __init__(self, program: Block, backend: Backend, hidden: int = 0) -> None:
        """The search for NaNs looks at the last `hidden` results, and does not return them."""
        self.program = program
        self.is_native = False
        self.run: Runner
        self._budget = cost.compiling_seconds(program) if backend == "auto" else 0.0
        if backend == "nans":
            self.run = NanFinder(program, hidden)
        elif backend == "native" or (backend == "auto" and cost.is_worth_compiling(program)):
            self.compile()
        else:
            self._interpreted = Interpreted(program)
            self.run = self._run_timed if backend == "auto" else self._interpreted

    def compile(self) -> None:
        with LOADING:
            from wengert.backends import native  # LLVM takes a tenth of a second to load.

            compiled = native.compile_program(self.program)
        self.run, self.is_native = compiled or Interpreted(self.program), compiled is not None

    def _run_timed(self, *inputs: Any) -> Sequence[Any]:
        if self._budget < 0:  # Only now, since the call that used it up might have been the last.
            self.compile()
            return self.run(*inputs)
        start = time.perf_counter()
        results = self._interpreted(*inputs)
        self._budget -= time.perf_counter() - start
        return results


def run_once(program: Block, inputs: Sequence[Any]) -> Sequence[Any]:
    return Executable(program, "native" if cost.is_worth_compiling(program) else "numpy").run(
        *inputs
    )
