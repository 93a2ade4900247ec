"""What is summed over the shards: the user's function, or something derived from it.

A term is a small description, which travels. Its `function` maps a tuple of arrays and a shard to a
tuple of arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wengert.operators.derivatives import grad, pullback, pushforward
from wengert.operators.mapping import vmap

Arrays = tuple[Any, ...]
Function = Callable[[Arrays, Any], Arrays]
Positions = tuple[int, ...]


class Term:
    def function(self, own: Function) -> Function:
        """`own` is the user's."""
        raise NotImplementedError

    def only(self, wanted: Positions) -> Term:
        """A term with just these results, which are in order. It takes no derivative for others."""
        return Some(self, wanted)


@dataclass(frozen=True)
class Value(Term):
    def function(self, own: Function) -> Function:
        return own

    def __str__(self) -> str:
        return "value"


@dataclass(frozen=True)
class Some(Term):
    inner: Term
    wanted: Positions

    def function(self, own: Function) -> Function:
        inner, wanted = self.inner.function(own), self.wanted
        return lambda arrays, shard: _picked(inner(arrays, shard), wanted)

    def only(self, wanted: Positions) -> Term:
        return self.inner.only(_picked(self.wanted, wanted))

    def __str__(self) -> str:
        return f"{self.inner}{list(self.wanted)}"


@dataclass(frozen=True)
class WithGradient(Term):
    """The `count` values, and then the gradient of the first by some operands."""

    count: int
    by: Positions

    def function(self, own: Function) -> Function:
        inner, by = _varying(own, self.by), self.by

        def first_and_all(varied: Arrays, arrays: Arrays, shard: Any) -> tuple[Any, Arrays]:
            values = inner(varied, arrays, shard)
            return values[0], values

        gradient = grad(first_and_all, has_aux=True)

        def both(arrays: Arrays, shard: Any) -> Arrays:
            slopes, values = gradient(_picked(arrays, by), arrays, shard)
            return (*values, *slopes)

        return both

    def only(self, wanted: Positions) -> Term:
        values = tuple(k for k in wanted if k < self.count)
        by = tuple(self.by[k - self.count] for k in wanted[len(values) :])
        if not by:
            return Value() if len(values) == self.count else Some(Value(), values)
        narrowed, slopes = replace(self, by=by), range(self.count, self.count + len(by))
        return narrowed if len(values) == self.count else Some(narrowed, (*values, *slopes))

    def __str__(self) -> str:
        return "value_and_grad"


@dataclass(frozen=True)
class Product(Term):
    """It takes the `count` operands of `inner`, and then a direction."""

    inner: Term
    count: int
    by: Positions

    def _applied(self, operator: Any, own: Function) -> Function:
        product, count, by = (
            operator(_varying(self.inner.function(own), self.by)),
            self.count,
            self.by,
        )
        return lambda arrays, shard: product(
            _picked(arrays, by), arrays[count:], arrays[:count], shard
        )


class Push(Product):
    def function(self, own: Function) -> Function:
        return self._applied(pushforward, own)

    def only(self, wanted: Positions) -> Term:
        return replace(self, inner=self.inner.only(wanted))

    def __str__(self) -> str:
        return f"pushforward({self.inner})"


class Pull(Product):
    def function(self, own: Function) -> Function:
        return self._applied(pullback, own)

    def only(self, wanted: Positions) -> Term:
        return replace(self, by=_picked(self.by, wanted))

    def __str__(self) -> str:
        return f"pullback({self.inner})"


@dataclass(frozen=True)
class Batch(Term):
    inner: Term
    axes: tuple[int | None, ...]

    def function(self, own: Function) -> Function:
        return vmap(self.inner.function(own), (self.axes, None))

    def only(self, wanted: Positions) -> Term:
        return replace(self, inner=self.inner.only(wanted))

    def __str__(self) -> str:
        return f"vmap({self.inner})"


def _picked(items: Sequence[Any], positions: Positions) -> Arrays:
    return tuple([items[k] for k in positions])


def _varying(function: Function, by: Positions) -> Callable[[Arrays, Arrays, Any], Arrays]:
    """A function of some operands, which stand in for those among all of them."""

    def of_some(varied: Arrays, arrays: Arrays, shard: Any) -> Arrays:
        given = list(arrays)
        for k, x in zip(by, varied):
            given[k] = x
        return function(tuple(given), shard)

    return of_some
