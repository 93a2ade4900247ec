"""Recurrent layers and cells."""

from __future__ import annotations

import math
import warnings
from typing import Any, ClassVar

import numpy as np

from wengert.eager.core import apply_fused
from wengert.eager.functions import cat
from wengert.eager.tensor import Tensor
from wengert.nn import init, recurrences
from wengert.nn.arguments import count, operand, parameter_dtype, probability, unsupported
from wengert.nn.dropout import dropout
from wengert.nn.members import Parameter
from wengert.nn.module import Module

_WEIGHTS, _BIASES = ("weight_ih", "weight_hh"), ("bias_ih", "bias_hh")


def _both(hx: Any) -> tuple[Any, Any]:
    if hx is None:
        return None, None
    if not isinstance(hx, tuple | list) or len(hx) != 2:
        raise TypeError("the state of an LSTM is a pair, (h, c)")
    return operand(hx[0]), operand(hx[1])


def _only(hx: Any) -> tuple[Any]:
    return (None if hx is None else operand(hx),)


class _Gated(Module):
    _gates: ClassVar[int]

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size = count("input_size", input_size)
        self.hidden_size, self.bias = count("hidden_size", hidden_size), bool(bias)

    def _add_parameters(self, suffix: str, inputs: int, dtype: Any) -> None:
        rows = self._gates * self.hidden_size
        for name, columns in zip(_WEIGHTS, (inputs, self.hidden_size)):
            self.register_parameter(name + suffix, Parameter(np.zeros((rows, columns), dtype)))
        for name in _BIASES:
            bias = Parameter(np.zeros(rows, dtype)) if self.bias else None
            self.register_parameter(name + suffix, bias)

    def _parameters_of(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix) for name in _WEIGHTS + _BIASES]

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)


class _Cell(_Gated):
    _shown = ("input_size", "hidden_size", "bias")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_parameters("", input_size, parameter_dtype(device, dtype))
        self.reset_parameters()

    def _step(self, cell: recurrences.Cell, x: Any, states: tuple[Any, ...]) -> list[Tensor]:
        parameters = self._parameters_of("")
        return apply_fused(recurrences.step, operand(x), *parameters, *states, cell=cell)


class LSTMCell(_Cell):
    """One step of an `LSTM`: from `x, (h, c)` to the next `(h, c)`."""

    _gates = 4

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, Tensor]:
        h, c = self._step(recurrences.lstm, input, _both(hx))
        return h, c


class GRUCell(_Cell):
    """One step of a `GRU`: from `x, h` to the next `h`."""

    _gates = 3

    def forward(self, input: Any, hx: Any = None) -> Tensor:
        return self._step(recurrences.gru, input, _only(hx))[0]


class _Stack(_Gated):
    _shown = ("input_size", "hidden_size", "num_layers", "batch_first", "dropout", "bidirectional")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        unsupported(proj_size=proj_size)
        self.num_layers = count("num_layers", num_layers)
        self.dropout = probability("dropout", dropout)
        self.batch_first, self.bidirectional = bool(batch_first), bool(bidirectional)
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between layers, and there is only one", stacklevel=2)
        for number in range(num_layers):
            suffixes = self._suffixes(number)
            inputs = len(suffixes) * hidden_size if number else input_size
            for suffix in suffixes:
                self._add_parameters(suffix, inputs, parameter_dtype(device, dtype))
        self.reset_parameters()

    def _suffixes(self, number: int) -> list[str]:
        return [f"_l{number}", f"_l{number}_reverse"] if self.bidirectional else [f"_l{number}"]

    def _run(self, cell: recurrences.Cell, x: Any, states: tuple[Any, ...]) -> list[Tensor]:
        x, ends = operand(x), []
        for number in range(self.num_layers):
            suffixes = self._suffixes(number)
            x, *last = apply_fused(
                recurrences.layer,
                dropout(x, self.dropout, self.training) if number else x,
                *[parameter for suffix in suffixes for parameter in self._parameters_of(suffix)],
                *states,
                cell=cell,
                directions=len(suffixes),
                number=number,
                layers=self.num_layers,
                batch_first=self.batch_first,
            )
            ends.append(last)
        return [x, *(ends[0] if len(ends) == 1 else [cat(each) for each in zip(*ends)])]


class LSTM(_Stack):
    """From `x, (h, c)` to `outputs, (h, c)`. The gates' order is input, forget, cell, output."""

    _gates = 4

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        outputs, h, c = self._run(recurrences.lstm, input, _both(hx))
        return outputs, (h, c)


class GRU(_Stack):
    """From `x, h` to `outputs, h`. The gates' order is reset, update, new."""

    _gates = 3

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, Tensor]:
        outputs, h = self._run(recurrences.gru, input, _only(hx))
        return outputs, h
