"""Functions of NumPy and SciPy that no rule covers: their Python is followed, or they are run."""

from __future__ import annotations

import functools
import re
import types
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wengert.capture import calls, conversions, escape, kinds, labelled, masked, opaque
from wengert.capture.iteration import Iteration
from wengert.capture.lazy import is_harmless
from wengert.capture.opaque import Nature
from wengert.capture.regions import Restart
from wengert.capture.slots import plain_copy, refill, same_contents, snapshot
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library import registry
from wengert.library.families import family_of
from wengert.library.tracer import Unsupported
from wengert.library.values import Array

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

IMPURE_NAMES = re.compile(
    r"open(?!ing)|\binput\b|breakpoint|(?<!ope)(?<!integ)rand|rvs|load|save|dump"
    r"|genfromtxt|fromfile|tofile|memmap|^set(?!diff|xor)|\.io\."
)
_SEARCHES = re.compile(
    r"scipy\.(optimize\.(?!.*(rosen|Bounds|Constraint|Result))|sparse\.linalg\._(isolve|eigen|funm)"
    r"|integrate\._(cubature|tanhsinh)|differentiate)"
)
PURE_METHODS = ("__call__", "dot", "toarray", "copy")
_CALLBACKS = (types.FunctionType, types.MethodType, functools.partial)


class _Failure(NamedTuple):
    reason: str = ""


def is_mutator(thing: Any, name: str) -> bool:
    family = family_of(kinds.type_of(thing))
    return family is not None and name in family.mutators


def call(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str = ""
) -> Any:
    if (found := masked.call_in_module(ev, function, args, kwargs)) is not NotImplemented:
        return found
    if labelled.is_involved(ev, function, args, kwargs):
        if not isinstance(found := labelled.call(ev, function, args, kwargs), Unsupported):
            return found
    label = opaque.label_of(function)
    if isinstance(function, np.ufunc) and _takes_only_objects(function):
        # It is from `np.frompyfunc`, and hides a Python function that may read anything.
        return escape.call(ev, function, args, kwargs, opaque.refusal_for(label))
    if args and is_mutator(args[0], getattr(function, "__name__", "")):
        opaque.call(ev, function, args, kwargs, Nature.PURE)  # On a copy, for its error.
        raise opaque.refusal_for(label, reason or "it changes the object")
    is_impure = IMPURE_NAMES.search(f"{getattr(function, '__name__', '')} {label}")
    is_own_method = "." in getattr(function, "__qualname__", "") and ev.holds_own_objects(args[:1])
    is_own_setter = is_own_method and function.__name__.startswith("set")
    if is_impure and not (is_own_setter or label.endswith("default_rng")):
        return opaque.call(ev, function, args, kwargs, Nature.UNKNOWN)
    if (found := conversions.overridden(ev, function, args, kwargs)) is not NotImplemented:
        return found
    given = (*args, *kwargs.values())
    calls_back = any(isinstance(x, _CALLBACKS) for x in given)
    if kinds.package_of(function) == "numpy":
        has_objects = ev.holds_own_objects(given) or any(map(kinds.is_followed, given))
        is_worth_following = calls_back or has_objects or ev.is_any_active(given)
    else:
        is_worth_following = _is_worth_following_in_scipy(ev, function, given)
    if len(given) == 1 and isinstance(given[0], Iteration) and registry.rule_for(function):
        function(x for x in range(0))  # NumPy's objection is not in its Python.
    if failure := registry.failure_for(function):
        reason = failure  # The derivative of its Python need not be the one that its rule gives.
    elif is_worth_following:
        found = _try_interpreting(ev, function, args, kwargs, reason)
        if not isinstance(found, _Failure):
            return found
        reason = reason or found.reason
    may_change = _is_foreign_method(ev, function, args) and not registry.rule_for(function)
    nature = Nature.UNKNOWN if may_change else Nature.PURE
    return opaque.call(ev, function, args, kwargs, nature, label, reason)


def _is_foreign_method(ev: Evaluator, function: Any, args: Sequence[Any]) -> bool:
    """As in `PPoly.extend(spline, ...)`."""
    owners = kinds.type_of(args[0]).__mro__ if args and ev.is_foreign(args[0]) else ()
    name = getattr(function, "__name__", "")
    return name not in PURE_METHODS and any(vars(cls).get(name) is function for cls in owners)


def _is_worth_following_in_scipy(ev: Evaluator, function: Any, given: Sequence[Any]) -> bool:
    # The steps of a search have a derivative, but it is not that of what the search finds.
    if _SEARCHES.match(opaque.label_of(function)):
        return False
    # SciPy hands the user's callbacks to compiled code. Its own closures are only helpers.
    if any(isinstance(x, _CALLBACKS) and kinds.hides_python(x) for x in given):
        return False
    if ev.is_any_active(given):
        return True
    # A helper may take options out of a dict. A real call that does so is traced again each time.
    if ev.library_call is not None and any(type(x) is dict for x in given):
        return True
    # What SciPy makes for its own use, such as a helper object or the module of its arrays, would
    # be foreign if it were made at run time. Then all that is done with it would be opaque too.
    name = getattr(function, "__name__", "")
    makes_helper = isinstance(function, type) or name.endswith(("namespace", "dtype"))
    return name == "__new__" or (ev.library_call is not None and makes_helper)


def _takes_only_objects(ufunc: np.ufunc) -> bool:
    return ufunc.types == [f"{'O' * ufunc.nin}->{'O' * ufunc.nout}"]


def _try_interpreting(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str
) -> Any:
    """Follow a library's own Python. If that fails, the real call will say whether it should.

    The real call must then not repeat what was done before the failure.
    """
    location, label, is_outermost = current.location, opaque.label_of(function), not ev.library_call
    if is_outermost and (location, label) in ev.journal.unfollowed:
        return _Failure("its Python cannot be followed")
    leaves = list(ev.leaves(given := (*args, *kwargs.values())))
    containers = [(x, plain_copy(x)) for x in _containers_in(ev, given)]
    taint = ev.taint
    contents = {x.storage: x.storage.value for x in leaves if isinstance(x, Array)}
    scope, position, users_calls = current.scope, len(current.scope.ops), ev.users_calls
    try:
        return _interpret(ev, function, args, kwargs, reason)
    except Exception as error:
        is_elsewhere = isinstance(error, TraceError) and error.location not in (None, location)
        if is_elsewhere or hasattr(error, "_wengert_location"):
            raise  # From the user's own code, which the library called.
        problem = error.problem if isinstance(error, TraceError) else error
        failure, raised = _Failure(f"its Python cannot be followed: {problem}"), error
    for storage, value in contents.items():
        storage.value = value
    changed = [(x, before) for x, before in containers if not same_contents(x, snapshot(before))]
    is_published = bool(changed) and ev.taint is not taint  # Real objects have the changes too.
    for container, before in () if is_published else changed:
        refill(container, before)
    has_objects = ev.holds_own_objects([x for x in leaves if not isinstance(x, _CALLBACKS)])
    has_effects = is_published or has_objects or ev.users_calls > users_calls
    has_effects = has_effects or not is_harmless(scope.ops[position:])
    if has_effects and is_outermost and not (ev.has_escaped or ev.journal.has_effects_at(location)):
        ev.journal.unfollowed.add((location, label))
        raise Restart
    if is_published:
        raise raised
    return failure


def _containers_in(ev: Evaluator, things: Sequence[Any], depth: int = 4) -> Iterator[Any]:
    """Those that these are or hold, with the attributes of objects that the function made."""
    for x in things if depth else ():
        if type(x) in kinds.CONTAINERS and id(x) not in ev.heap.frozen:
            yield (contents := ev.heap.contents(x))
            yield from _containers_in(ev, snapshot(contents), depth - 1)
        elif isinstance(x, tuple):
            yield from _containers_in(ev, x, depth - 1)
        elif type(x).__dictoffset__ and not ev.is_old(x) and ev.holds_own_objects(x):
            yield from _containers_in(ev, [vars(x)], depth)


def _interpret(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str
) -> Any:
    is_dispatcher = type(function) is type(np.sum)
    inner = function.__wrapped__ if is_dispatcher else function
    if isinstance(inner, types.FunctionType) and calls.is_readable(inner):
        with ev.inside(opaque.label_of(function), reason):
            known = inner if inner is function else ev.heap.known(inner, "")
            return ev.interpret(known, args, kwargs)
    if isinstance(inner, type) and kinds.is_transparent(inner):
        return calls.construct(ev, inner, args, kwargs)
    return _Failure()
