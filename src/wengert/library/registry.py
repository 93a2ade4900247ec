"""Which functions have rules, and calling them.

A rule takes the arguments of the function that it stands for, any of them traced. If it fails,
for an option that it lacks or for bad input, the real function is called. That raises NumPy's own
error, or else gives a value which has no derivative. So an option is never ignored.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from wengert.errors import TraceError
from wengert.library.tracer import Unsupported, tracer
from wengert.locks import LOADING
from wengert.optional import await_imports

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
ALWAYS: set[Any] = set()  # Functions whose rules run even if no argument is traced.
ATTRIBUTES: dict[str, Callable[[Any], Any]] = {}  # Of arrays and NumPy scalars.
_LATE: list[tuple[str, Callable[[], object]]] = []
_FAILURES: dict[str, str] = {}  # Modules for which some rules did not load, and why.


def implements(*functions: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update((function, rule) for function in functions)
        return rule

    return register


def interpreted(*functions: Any) -> Callable[[Rule], Rule]:
    """Like `implements`, for a rule that is traced as the user's code is, loops and branches too.

    It must be plain NumPy, and call nothing of wengert's but other such functions.
    """

    def register(rule: Rule) -> Rule:
        implements(*functions)(lambda *args, **kwargs: tracer().call(rule, args, kwargs))
        return rule

    return register


def attribute(*names: str) -> Callable[[Rule], Rule]:
    def register(getter: Rule) -> Rule:
        ATTRIBUTES.update((name, getter) for name in names)
        return getter

    return register


def after_import(module: str, load: Callable[[], object] | str) -> None:
    """Load rules once the user has imported a module, so that wengert need not import it.

    `load` is a function to call, or the name of a module to import.
    """
    _LATE.append(
        (module, partial(importlib.import_module, load) if isinstance(load, str) else load)
    )


def load_ready() -> None:
    while ready := [entry for entry in _LATE if entry[0] in sys.modules]:
        await_imports(ready[0][0].partition(".")[0])
        with LOADING:
            if ready[0] in _LATE:
                _load(*ready[0])
                _LATE.remove(ready[0])


def _load(module: str, load: Callable[[], object]) -> None:
    """All of the rules or none: they rely on one another, and a new SciPy may lack a name."""
    rules, always = dict(RULES), set(ALWAYS)
    try:
        load()
    except (MemoryError, RecursionError):
        raise  # The next attempt may succeed.
    except Exception as error:
        _FAILURES[module] = f"the rules for {module} do not load with this release: {error!r}"
        ALWAYS.intersection_update(always)
        RULES.update(rules)
        for function in RULES.keys() - rules.keys():
            del RULES[function]


def failure_for(function: Any) -> str:
    """Why a function may have lost its rule, or nothing."""
    if not _FAILURES or rule_for(function):
        return ""
    home, name = f"{getattr(function, '__module__', '')}.", getattr(function, "__name__", "")
    for module, reason in _FAILURES.items():
        if home.startswith(f"{module}.") or vars(sys.modules[module]).get(name) is function:
            return reason
    return ""


def rule_for(function: Any) -> Callable[..., Any] | None:
    load_ready()
    try:
        return RULES.get(function)
    except TypeError:  # Not hashable.
        return None


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    rule = rule_for(function)
    if rule is None:
        return tracer().without_rule(function, args, kwargs, "")
    try:
        return rule(*args, **kwargs)
    except TraceError:
        raise
    except (Unsupported, TypeError, ValueError, LookupError, ArithmeticError) as error:
        reason = str(error) or "its rule does not cover these arguments"
    return tracer().without_rule(function, args, kwargs, reason)
