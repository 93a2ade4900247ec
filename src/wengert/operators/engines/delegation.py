"""An operator that hands its work to an engine. Its function is called, and never traced."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from wengert.capture import escape
from wengert.capture.evaluator import Evaluator
from wengert.errors import TraceError
from wengert.ir import current
from wengert.operators.base import Operator, Recipe
from wengert.operators.engines.base import Engine

EngineName = Literal["wengert", "finite_diff", "complex_step", "jax", "torch"]
_CLASSES = {
    "finite_diff": ("differences", "FiniteDifferences"),
    "complex_step": ("complex_step", "ComplexStep"),
    "jax": ("in_jax", "Jax"),
    "torch": ("in_torch", "Torch"),
}


def require(package: str, user: str) -> None:
    try:
        importlib.import_module(package)
    except ImportError as error:
        message = f"{user} needs the package {package}: install it with `pip install {package}`"
        raise ImportError(message, name=package) from error


def _engine_named(name: str) -> type[Engine]:
    if not isinstance(name, str) or name not in _CLASSES:
        known = ", ".join(map(repr, ["wengert", *_CLASSES]))
        raise ValueError(f"engine must be one of {known}, not {name!r}")
    if name in ("jax", "torch"):
        require(name, f"engine={name!r}")
    module, kind = _CLASSES[name]
    found: type[Engine] = getattr(importlib.import_module(f".{module}", __package__), kind)
    return found


class Delegable(Recipe):
    """An operator that any engine can compute."""

    def by_engine(
        self, engine: Engine, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        raise NotImplementedError

    def using(self, engine: str) -> Recipe:
        is_own = isinstance(engine, str) and engine == "wengert"
        return self if is_own else Delegated(self, _engine_named(engine))

    def of(self, function: Callable[..., Any], engine: str) -> Operator:
        recipe = self.using(engine)
        return (Operator if recipe is self else Untraced)(recipe, function)


@dataclass(frozen=True)
class Plain(Delegable):
    """The function is the engine's own already, as `pull` and `push` are."""

    def by_engine(
        self, engine: Engine, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        return function(*args, **kwargs)


@dataclass(frozen=True)
class Delegated(Recipe):
    recipe: Delegable
    engine: type[Engine]

    @property
    def takes_direction(self) -> bool:  # type: ignore[override]
        return self.recipe.takes_direction

    def differentiated(self, count: int) -> Collection[int]:
        return self.recipe.differentiated(count)

    def run(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return self.recipe.by_engine(self.engine(), function, args, kwargs)

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Traced code has called it. The function may read or write anything, as compiled code."""
        refusal = TraceError(
            f"cannot differentiate the result of engine={self.engine.name!r}",
            current.location,
            cause="wengert does not trace what another engine computes",
            fix="use one engine for both derivatives, or engine='finite_diff' for the outer one",
        )
        return escape.call(ev, self.run, [function, tuple(args), kwargs], {}, refusal)


class Untraced(Operator):
    recipe: Delegated

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.recipe.run(self.function, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Untraced, (self.recipe, self.function)
