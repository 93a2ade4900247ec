"""Recurrent cells, and their loop over time, in NumPy.

A cell takes the projected input, the projected hidden state, and its states, and returns new ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from wengert.nn.arguments import floats, require_features, require_rank, require_shape
from wengert.nn.linear import affine

Cell = Callable[..., tuple[Any, ...]]


def lstm(given: Any, recalled: Any, _: Any, c: Any) -> tuple[Any, Any]:
    admit, keep, candidate, show = np.split(given + recalled, 4, axis=-1)
    c = expit(keep) * c + expit(admit) * np.tanh(candidate)
    return expit(show) * np.tanh(c), c


def gru(given: Any, recalled: Any, h: Any) -> tuple[Any]:
    given, recalled = np.split(given, 3, axis=-1), np.split(recalled, 3, axis=-1)
    reset, keep = expit(given[0] + recalled[0]), expit(given[1] + recalled[1])
    candidate = np.tanh(given[2] + reset * recalled[2])
    return (candidate + keep * (h - candidate),)


def _starts(states: list[Any], shape: tuple[int, ...], dtype: Any) -> list[Any]:
    for state in states:
        require_shape("the hidden state", state, shape)
    return [np.zeros(shape, dtype) if state is None else state for state in states]


def step(*arrays: Any, cell: Cell) -> tuple[Any, ...]:
    """The new states, from the input, four parameters, and the old states or Nones."""
    x, w_ih, w_hh, b_ih, b_hh, *states = floats(*arrays)
    require_rank("the input", x, (1, 2))
    states = _starts(states, (*x.shape[:-1], w_hh.shape[1]), x.dtype)
    return cell(affine(x, w_ih, b_ih), affine(states[0], w_hh, b_hh), *states)


def _scan(cell: Cell, x: Any, parameters: list[Any], states: Any) -> tuple[Any, tuple[Any, ...]]:
    """The hidden state at each time, and the last states. One product projects all the inputs."""
    w_ih, w_hh, b_ih, b_hh = parameters
    given = affine(x, w_ih, b_ih)
    outputs = np.empty((len(x), *states[0].shape), x.dtype)
    for t in range(len(x)):
        states = cell(given[t], affine(states[0], w_hh, b_hh), *states)
        outputs[t] = states[0]
    return outputs, states


def layer(
    *arrays: Any, cell: Cell, directions: int, number: int, layers: int, batch_first: bool
) -> tuple[Any, ...]:
    """The outputs and last states of one layer of a stack.

    It takes the input, four parameters for each direction, and the first states of the whole stack.
    """
    x, *rest = floats(*arrays)
    parameters, states = rest[: 4 * directions], rest[4 * directions :]
    require_rank("the input", x, (2, 3))
    require_features("the input", x, -1, parameters[0].shape[1])
    swaps = batch_first and x.ndim == 3
    x = x.swapaxes(0, 1) if swaps else x
    if not len(x):
        raise ValueError("a sequence needs at least one step")
    shape = layers * directions, *x.shape[1:-1], parameters[1].shape[1]
    states = _starts(states, shape, x.dtype)
    outputs, ends = [], []
    for k in range(directions):
        order = slice(None, None, -1 if k else 1)
        first = tuple([state[number * directions + k] for state in states])
        output, last = _scan(cell, x[order], parameters[4 * k : 4 * k + 4], first)
        outputs.append(output[order])
        ends.append(last)
    y = np.concatenate(outputs, axis=-1)
    return y.swapaxes(0, 1) if swaps else y, *[np.stack(each) for each in zip(*ends)]
