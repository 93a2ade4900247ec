"""Eigenvalues and eigenvectors of a real matrix, whose dtype is real if all their entries are.

That takes a guard, and a guard on a value unrolls the loop around it. But most loops go on to take
`.real`, `.imag` or `abs`, which are the same either way. So the guard waits until it matters.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.ir import Atom, Shape
from wengert.library import attributes, ufuncs  # noqa: F401  (their rules are wrapped below)
from wengert.library.registry import ATTRIBUTES, RULES
from wengert.library.tracer import tracer
from wengert.library.values import Array, new_array
from wengert.library.views import Storage, View
from wengert.primitives import elementwise as el
from wengert.primitives.reductions import all_of


def real_if_all_are(w: Atom, *arrays: Atom) -> list[Array]:
    """The arrays, of a real dtype if no eigenvalue in `w` has an imaginary part."""
    is_real = all_of(el.equal(el.imag(w), 0))
    if tracer().region is not None:
        return [_Undecided(new_array(x), is_real) for x in arrays]
    return list(map(new_array, map(el.real, arrays) if tracer().decide(is_real) else arrays))


class _Undecided(Array):
    def __init__(self, whole: Array, is_real: Atom) -> None:
        self.whole, self.is_real, self.writeable = whole, is_real, True
        self.real_part: Array = attributes.real(whole)
        self.session: Any = tracer()
        self.region = self.session.region

    @property
    def view(self) -> View:  # type: ignore[override]
        if not self.region.scope.is_open:  # It is too late for a guard.
            self.session.restart_without(self.region.site, "a dtype depends on eigenvalues")
        return (self.real_part if tracer().decide(self.is_real) else self.whole).view

    @property
    def extents(self) -> Shape:
        return self.whole.extents

    @property
    def storage(self) -> Storage:
        return self.whole.storage


def _either_way(rule: Callable[..., Any]) -> Callable[..., Any]:
    def as_complex(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and isinstance(args[0], _Undecided):
            return rule(args[0].whole)
        return rule(*args, **kwargs)

    return as_complex


RULES.update({f: _either_way(RULES[f]) for f in (np.real, np.imag, np.absolute)})
ATTRIBUTES.update({name: _either_way(ATTRIBUTES[name]) for name in ("real", "imag")})
