"""Eigenvalues and eigenvectors of a real matrix, whose dtype is real if all their entries are.

That takes a guard, which unrolls the loop around it and cannot be had in a solver's callback. But
most code only picks among them and then takes `.real`, `.imag` or `abs`, which are the same either
way. So the guard waits until it matters.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.ir import Atom, Shape
from wengert.library import (  # noqa: F401  (their rules are wrapped below)
    arithmetic,
    attributes,
    indexing,
    pointwise,
    reductions,
    sorting,
    ufuncs,
)
from wengert.library.registry import ATTRIBUTES, RULES
from wengert.library.tracer import tracer
from wengert.library.values import Array, Method, Scalar, new_array
from wengert.library.views import Storage, View
from wengert.primitives import elementwise as el
from wengert.primitives.reductions import all_of


def real_if_all_are(w: Atom, *arrays: Atom) -> list[Array]:
    """The arrays, of a real dtype if no eigenvalue in `w` has an imaginary part."""
    is_real = all_of(el.equal(el.imag(w), 0))
    if tracer().region is not None:
        return [_UndecidedArray(new_array(x), is_real) for x in arrays]
    return list(map(new_array, map(el.real, arrays) if tracer().decide(is_real) else arrays))


class _Undecided:
    def __init__(self, whole: Any, is_real: Atom) -> None:
        self.whole, self.is_real, self.real_part = whole, is_real, attributes.real(whole)
        self.session: Any = tracer()
        self.region = self.session.region

    def decided(self) -> Any:
        if not self.region.scope.is_open:  # It is too late for a guard.
            self.session.restart_without(self.region.site, "a dtype depends on eigenvalues")
        return self.real_part if tracer().decide(self.is_real) else self.whole


class _UndecidedArray(_Undecided, Array):
    writeable = True

    @property
    def view(self) -> View:  # type: ignore[override]
        return self.decided().view  # type: ignore[no-any-return]

    @property
    def extents(self) -> Shape:
        return self.whole.extents  # type: ignore[no-any-return]

    @property
    def storage(self) -> Storage:
        return self.whole.storage  # type: ignore[no-any-return]


class _UndecidedScalar(_Undecided, Scalar):
    python = False

    @property
    def value(self) -> Atom:  # type: ignore[override]
        return self.decided().value  # type: ignore[no-any-return]


def _either_way(rule: Callable[..., Any], picks: bool = False) -> Callable[..., Any]:
    """A rule that gives the same for both dtypes. If it `picks` entries, they are undecided too."""

    def as_complex(*args: Any, **kwargs: Any) -> Any:
        if not args or not isinstance(first := args[0], _Undecided) or kwargs:
            return rule(*args, **kwargs)
        found = rule(first.whole, *args[1:])
        if not picks:
            return found
        kind = _UndecidedArray if isinstance(found, Array) else _UndecidedScalar
        return kind(found, first.is_real)

    return as_complex


# Complex numbers are ordered by their real parts first.
_ALIKE = (
    np.real, np.imag, np.absolute, abs, np.isreal, np.iscomplex, np.argsort, Method("argsort"),
    operator.lt, operator.le, operator.gt, operator.ge,
)  # fmt: skip
_PICKING = (operator.getitem, np.sort, np.max, np.min, Method("max"), Method("min"))
RULES.update({f: _either_way(RULES[f]) for f in _ALIKE})
RULES.update({f: _either_way(RULES[f], picks=True) for f in _PICKING})
ATTRIBUTES.update({name: _either_way(ATTRIBUTES[name]) for name in ("real", "imag")})
