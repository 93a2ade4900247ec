"""`checkpoint`: trading the memory of the reverse pass for a second evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wengert.capture.evaluator import Evaluator
from wengert.ir import current
from wengert.operators.base import Operator, Recipe, constructs
from wengert.transforms.checkpoint import recomputed


@dataclass(frozen=True)
class _Checkpoint(Recipe):
    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        start = len(current.scope.ops)
        result = ev.call(function, args, kwargs)
        recomputed(ev.take_since(start))
        return result


@constructs
def checkpoint(f: Callable[..., Any]) -> Operator:
    """`f`, which the reverse pass runs again instead of keeping its intermediate values."""
    return Operator(_Checkpoint(), f)
