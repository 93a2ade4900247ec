"""Graph algorithms are plain loops over arrays of integers, which our own compiler runs."""

import functools
from collections.abc import Callable
from typing import Any

from wengert.capture.driver import Captures

_LEAST_COMPILED = 30_000  # Steps. Python does fewer in less time than compiling takes.


@functools.lru_cache(maxsize=32)
def _captures(kernel: Callable[..., Any]) -> Captures:
    return Captures("native", is_prepared=False)


def run(kernel: Callable[..., Any], *arguments: Any, steps: float) -> Any:
    """`kernel(*arguments)`, which takes about so many steps."""
    if steps < _LEAST_COMPILED:
        return kernel(*arguments)
    return _captures(kernel).call(kernel, arguments, {})
