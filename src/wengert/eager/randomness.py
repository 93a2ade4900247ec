"""The random state behind initialisation, shuffling and dropout.

Dropout cannot draw from a NumPy generator, which would be a call into Python from a jitted step.
It takes a key, which is a count, and hashes that together with the position of each entry.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator


class _State:
    """Seeding changes both members in place."""

    __slots__ = ("count", "generator")

    def __init__(self) -> None:
        self.generator = np.random.default_rng()
        self.count = self.generator.integers(2**64, size=1, dtype=np.uint64)


_STATE = _State()


def _state() -> _State:
    return _STATE


@handles(_state)
def _state_from_outside(ev: Evaluator) -> Any:
    """Read as a global of this module, it would be taken for a constant."""
    if id(_STATE) in ev.heap.outside:
        return _STATE
    prologue = ev.heap.prologue
    return ev.heap.adopt(_STATE, prologue.read(f"{prologue.constant(_state)}()", "random state"))


def manual_seed(seed: int) -> np.random.Generator:
    """Seed initialisation, dropout and shuffling, and return the generator that they share."""
    state = _state()
    state.generator.bit_generator.state = np.random.PCG64(operator.index(seed) % 2**64).state
    state.count[...] = state.generator.integers(2**64, size=1, dtype=np.uint64)
    return state.generator


def generator() -> np.random.Generator:
    """The generator that `manual_seed` seeds."""
    return _state().generator


def uniform(like: Any, low: float, high: float, source: np.random.Generator | None) -> Any:
    """Values for a tensor or an array. Each part of a complex one has these bounds."""
    if low > high:
        raise ValueError(f"the lower bound {low} is above the upper bound {high}")
    return _drawn(like, (generator() if source is None else source).uniform, low, high)


def normal(like: Any, mean: float, std: float, source: np.random.Generator | None) -> Any:
    """The same. Each part of a complex value has this mean, and half of the variance."""
    if std < 0:
        raise ValueError(f"std cannot be negative, and is {std}")
    spread = std / math.sqrt(2) if like.dtype.kind == "c" else std
    return _drawn(like, (generator() if source is None else source).normal, mean, spread)


def _drawn(like: Any, draw: Callable[..., Any], *parameters: float) -> Any:
    if like.dtype.kind not in "fc":
        raise TypeError(f"random values need a tensor of floats, not of {like.dtype}")
    values = draw(*parameters, like.shape)
    return values + 1j * draw(*parameters, like.shape) if like.dtype.kind == "c" else values


def next_key() -> Any:
    """A new key for `random_bits`."""
    count = _state().count
    count += np.uint64(1)
    return count.copy()


def _mixed_64(x: Any) -> Any:
    """The output of SplitMix64 at this count."""
    x = x * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def _mixed_32(x: Any) -> Any:
    """A permutation in which each bit affects all. The constants are those of MurmurHash3."""
    x = (x ^ (x >> np.uint32(16))) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> np.uint32(13))) * np.uint32(0xC2B2AE35)
    return x ^ (x >> np.uint32(16))


def random_bits(key: Any, shape: tuple[int, ...]) -> Any:
    """Uniform 32-bit integers, which depend on the key alone.

    Each half of the mixed key has a round. With only one, all keys would share a shifted sequence.
    """
    mixed = _mixed_64(key)
    low, high = mixed.astype(np.uint32), (mixed >> np.uint64(32)).astype(np.uint32)
    positions = np.arange(math.prod(shape)).astype(np.uint32)
    return _mixed_32(_mixed_32(positions + low) ^ high).reshape(shape)
