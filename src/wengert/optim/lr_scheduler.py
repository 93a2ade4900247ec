"""Schedules of an optimiser's learning rates. Call their `step` after the optimiser's.

All but `LambdaLR` start from the rates that the groups have now, so that schedules combine.
"""

from __future__ import annotations

import collections
import copy
import math
import operator
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from wengert.eager.tensor import Tensor
from wengert.optim.optimizer import Optimizer, real_number, require_keys

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "ReduceLROnPlateau",
    "StepLR",
]


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr`, in which `last_epoch` counts steps."""

    _is_initial = False  # During the step that construction takes.

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for k, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param_groups[{k}] has no 'initial_lr': to resume at last_epoch={last_epoch}, "
                    "load the optimiser's state first"
                )
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch, self._step_count = operator.index(last_epoch), 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        self.optimizer = optimizer
        self._last_lr = self._rates()

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _times(self, factor: float) -> list[float]:
        return [lr * factor for lr in self._rates()]

    def _set_rates(self, rates: Sequence[float]) -> None:
        groups = self.optimizer.param_groups
        if len(rates) != len(groups):
            raise ValueError(
                f"the schedule has {len(rates)} learning rates, "
                f"and the optimiser has {len(groups)} parameter groups"
            )
        self._last_lr = [float(lr) for lr in rates]
        for group, lr in zip(groups, self._last_lr):
            group["lr"] = lr

    def get_lr(self) -> Sequence[float]:
        """Each group's rate for the step `last_epoch`. Only `step` should call it."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """The rates that the latest step has set."""
        return list(self._last_lr)

    def step(self) -> None:
        self._step_count += 1
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def _attributes(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key != "optimizer"}

    def state_dict(self) -> dict[str, Any]:
        """A copy of its attributes. The rates in force are part of the optimiser's state."""
        return copy.deepcopy(self._attributes())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """After an error, nothing has changed."""
        require_keys(state_dict, self._attributes(), f"the state_dict for {type(self).__name__}")
        if (count := len(state_dict["_last_lr"])) > len(self.optimizer.param_groups):
            raise ValueError(
                f"the state_dict has learning rates for {count} parameter groups, "
                f"and the optimiser has {len(self.optimizer.param_groups)}"
            )
        self._restore(copy.deepcopy(dict(state_dict)))

    def _restore(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)


def _positive_count(value: Any, name: str) -> int:
    number = real_number(value, name)
    if number < 1 or not number.is_integer():
        raise ValueError(f"{name} must be a positive whole number, not {value!r}")
    return int(number)


def _for_each_group(optimizer: Optimizer, given: Any, name: str) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"expected {count} values of {name}, one for each group, not {len(given)}")
    return list(given)


class StepLR(LRScheduler):
    """Multiplies the rates by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = _positive_count(step_size, "step_size")
        self.gamma = real_number(gamma, "gamma")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._times(self.gamma if is_due else 1.0)


class MultiStepLR(LRScheduler):
    """Multiplies the rates by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        steps = [real_number(x, "each of milestones") for x in milestones]
        if not all(x.is_integer() for x in steps):
            raise ValueError(f"milestones must be whole numbers of steps, not {steps}")
        self.milestones = dict(collections.Counter(map(int, steps)))
        self.gamma = real_number(gamma, "gamma")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = sum([count * (self.last_epoch == step) for step, count in self.milestones.items()])
        return self._times(self.gamma**due)


class ExponentialLR(LRScheduler):
    """Multiplies the rates by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = real_number(gamma, "gamma")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(1.0 if self._is_initial else self.gamma)


class LinearLR(LRScheduler):
    """Scales the rates by a factor that goes linearly from one value to another, and stays."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor = real_number(start_factor, "start_factor")
        self.end_factor = real_number(end_factor, "end_factor")
        self.total_iters = total_iters and _positive_count(total_iters, "total_iters")
        if not 0 < self.start_factor <= 1:
            raise ValueError(f"start_factor must be above 0 and at most 1, not {start_factor}")
        if not 0 <= self.end_factor <= 1:
            raise ValueError(f"end_factor must be between 0 and 1, not {end_factor}")
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        """Times `total_iters`."""
        return self.start_factor * (self.total_iters - step) + self.end_factor * step

    def get_lr(self) -> list[float]:
        step, ratio = self.last_epoch, 1.0
        if self._is_initial:
            ratio = self.start_factor if step == 0 else 1.0
        elif step <= self.total_iters:
            ratio = self._factor(step) / self._factor(step - 1)
        return self._times(ratio)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rates to `eta_min` along half a cosine of `T_max` steps. Then they rise again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = _positive_count(T_max, "T_max")
        self.eta_min = real_number(eta_min, "eta_min")
        super().__init__(optimizer, last_epoch)

    def _height(self, step: int) -> float:
        return (1 + math.cos(math.pi * step / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        step, floor = self.last_epoch, self.eta_min
        was_lowest = (step - 1) % (2 * self.T_max) == self.T_max  # No ratio leads up from there.
        before, now = self._height(step - 1), self._height(step)
        return [
            lr + (base - floor) * now if was_lowest else floor + (lr - floor) * (now / before)
            for lr, base in zip(self._rates(), self.base_lrs)
        ]


class LambdaLR(LRScheduler):
    """Sets each rate to its first value times `lr_lambda(step)`.

    The attributes of a callable object are part of the state. A function is not.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = _for_each_group(optimizer, lr_lambda, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for f, base in zip(self.lr_lambdas, self.base_lrs)]

    def _attributes(self) -> dict[str, Any]:
        members = [
            None if isinstance(f, types.FunctionType) else getattr(f, "__dict__", None)
            for f in self.lr_lambdas
        ]
        return super()._attributes() | {"lr_lambdas": members}

    def _restore(self, attributes: dict[str, Any]) -> None:
        for f, members in zip(self.lr_lambdas, attributes.pop("lr_lambdas")):
            if members:
                vars(f).update(members)
        super()._restore(attributes)


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rates by `factor` once a metric has not improved for over `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        if not factor < 1:
            raise ValueError(f"factor must be less than 1, not {factor}")
        if mode not in ("min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(f"threshold_mode must be 'rel' or 'abs', not {threshold_mode!r}")
        self.mode, self.threshold_mode = mode, threshold_mode
        self.factor, self.threshold, self.eps = float(factor), float(threshold), float(eps)
        self.patience, self.cooldown = patience, cooldown
        self.min_lrs = [float(lr) for lr in _for_each_group(optimizer, min_lr, "min_lr")]
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else self.min_lrs[0]
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0

    def _is_better(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        mark = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < mark if self.mode == "min" else metric > mark

    def _floors(self) -> list[float]:
        count = len(self.optimizer.param_groups)
        if len(self.min_lrs) == count:
            return self.min_lrs
        if self.default_min_lr is None:
            raise RuntimeError(f"min_lrs needs a value for each of the {count} parameter groups")
        return [self.default_min_lr] * count

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        metric = float(metrics.item() if isinstance(metrics, Tensor) else metrics)
        floors, rates = self._floors(), self._rates()
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_better(metric):
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        is_due = self.num_bad_epochs > self.patience
        if is_due:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        lower = [max(lr * self.factor, floor) for lr, floor in zip(rates, floors)]
        self._set_rates(
            [new if is_due and lr - new > self.eps else lr for lr, new in zip(rates, lower)]
        )
