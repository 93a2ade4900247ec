"""The optimisers. Each has a formula on arrays, and a class that feeds it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from wengert.eager.tensor import Tensor
from wengert.optim.entrywise import Entrywise, filled_like, unless_zero, update
from wengert.optim.optimizer import Group, real_number

# NumPy's arithmetic raises no errors, so a jitted step has no check for each operation.
_unchecked = np.float64


def _sign(group: Group) -> float:
    return -1.0 if group["maximize"] else 1.0


def _penalised(x: Any, grad: Any, sign: float, weight_decay: float | None) -> Any:
    """The gradient of what is minimised, with `weight_decay / 2 * x**2` added."""
    return sign * grad if weight_decay is None else sign * grad + weight_decay * x


def _descent(x: Any, grad: Any, lr: float, sign: float, decay: float | None) -> tuple[Any, ...]:
    return (x - lr * _penalised(x, grad, sign, decay),)


def _momentum(
    x: Any, grad: Any, velocity: Any,
    lr: float, sign: float, decay: float | None, momentum: float, gain: float, nesterov: bool,
) -> tuple[Any, ...]:  # fmt: skip
    grad = _penalised(x, grad, sign, decay)
    velocity = momentum * velocity + gain * grad
    return x - lr * (grad + momentum * velocity if nesterov else velocity), velocity


class SGD(Entrywise):
    """Gradient descent. With momentum, the first gradient is the first velocity, undampened."""

    _amounts = ("lr", "momentum", "weight_decay")
    _counts_steps = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        **others: Any,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        defaults |= {"weight_decay": weight_decay, "nesterov": nesterov, "maximize": maximize}
        super().__init__(params, defaults, others)

    def _checked(self, group: Group, is_resumed: bool = False) -> Group:
        group = super()._checked(group, is_resumed)
        group["dampening"] = real_number(group["dampening"], "dampening")
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("Nesterov momentum needs a momentum, and zero dampening")
        return group

    def _buffers(self, group: Group) -> list[str]:
        return ["momentum_buffer"] if group["momentum"] else []

    def _step_group(self, group: Group, parameters: list[Tensor]) -> None:
        common = float(group["lr"]), _sign(group), unless_zero(group["weight_decay"])
        momentum = unless_zero(group["momentum"])
        for p in parameters:
            if momentum is None:
                update(_descent, p, [], common)
                continue
            state, gain = self.state[p], 1 - float(group["dampening"])
            if state.get("momentum_buffer") is None:
                state["momentum_buffer"], gain = filled_like(p, 0.0), 1.0
            numbers = *common, momentum, gain, bool(group["nesterov"])
            update(_momentum, p, [state["momentum_buffer"]], numbers)


def _adagrad(
    x: Any, grad: Any, total: Any, lr: float, sign: float, decay: float | None, eps: float
) -> tuple[Any, ...]:
    grad = _penalised(x, grad, sign, decay)
    total = total + grad * grad
    return x - lr * grad / (np.sqrt(total) + eps), total


class Adagrad(Entrywise):
    """Divides each entry's step by the root of the sum of its squared gradients."""

    _amounts = ("lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        **others: Any,
    ) -> None:
        defaults = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"initial_accumulator_value": initial_accumulator_value, "maximize": maximize}
        super().__init__(params, defaults, others)
        for group in self.param_groups:
            for p in group["params"]:
                total = filled_like(p, group["initial_accumulator_value"])
                self.state[p] = {"step": 0.0, "sum": total}

    def _buffers(self, group: Group) -> list[str]:
        return ["sum"]

    def _step_group(self, group: Group, parameters: list[Tensor]) -> None:
        common = _sign(group), unless_zero(group["weight_decay"]), float(group["eps"])
        for p in parameters:
            state = self._advanced(p, ["sum"], group["initial_accumulator_value"])
            lr = float(group["lr"] / (1 + (_unchecked(state["step"]) - 1) * group["lr_decay"]))
            update(_adagrad, p, [state["sum"]], (lr, *common))


def _rmsprop(
    x: Any, grad: Any, square: Any, velocity: Any, mean: Any,
    lr: float, sign: float, decay: float | None, alpha: float, eps: float, momentum: float,
) -> tuple[Any, ...]:  # fmt: skip
    grad = _penalised(x, grad, sign, decay)
    spread = square = alpha * square + (1 - alpha) * grad * grad
    if mean is not None:
        mean = mean + (1 - alpha) * (grad - mean)
        spread = square - mean * mean
    direction = grad / (np.sqrt(spread) + eps)
    if velocity is not None:
        direction = velocity = momentum * velocity + direction
    return x - lr * direction, square, velocity, mean


class RMSprop(Entrywise):
    """Divides each entry's step by its running root mean square, or if `centered` deviation."""

    _amounts = ("lr", "momentum", "alpha", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        **others: Any,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps}
        defaults |= {"centered": centered, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, defaults, others)

    def _buffers(self, group: Group) -> list[str]:
        names = ["square_avg"]
        if unless_zero(group["momentum"]) is not None:
            names.append("momentum_buffer")
        return [*names, "grad_avg"] if group["centered"] else names

    def _step_group(self, group: Group, parameters: list[Tensor]) -> None:
        names = self._buffers(group)
        common = float(group["lr"]), _sign(group), unless_zero(group["weight_decay"])
        numbers = *common, float(group["alpha"]), float(group["eps"]), float(group["momentum"])
        for p in parameters:
            state = self._advanced(p, names)
            velocity = state["momentum_buffer"] if "momentum_buffer" in names else None
            mean = state["grad_avg"] if "grad_avg" in names else None
            update(_rmsprop, p, [state["square_avg"], velocity, mean], numbers)


def _adam(
    x: Any, grad: Any, mean: Any, square: Any, peak: Any, rate: float, root_bias: float,
    sign: float, decay: float | None, shrink: float | None, beta1: float, beta2: float, eps: float,
) -> tuple[Any, ...]:  # fmt: skip
    grad = _penalised(x, grad, sign, decay)
    if shrink is not None:
        x = shrink * x
    mean = mean + (1 - beta1) * (grad - mean)
    spread = square = beta2 * square + (1 - beta2) * grad * grad
    if peak is not None:
        spread = peak = np.maximum(peak, square)
    return x - rate * mean / (np.sqrt(spread) / root_bias + eps), mean, square, peak


class Adam(Entrywise):
    """Steps by the running mean of the gradient over its running root mean square."""

    _amounts = ("lr", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        **others: Any,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"amsgrad": amsgrad, "maximize": maximize}
        defaults |= {"decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, defaults, others)

    def _checked(self, group: Group, is_resumed: bool = False) -> Group:
        group = super()._checked(group, is_resumed)
        if not hasattr(group["betas"], "__len__") or len(group["betas"]) != 2:
            raise ValueError(f"invalid betas: {group['betas']!r}. They must be a pair")
        betas = group["betas"] = tuple([real_number(x, "each of betas") for x in group["betas"]])
        if not (0 <= betas[0] < 1 and 0 <= betas[1] < 1):
            raise ValueError(f"invalid betas: {betas}. Each must be 0 or more, and less than 1")
        return group

    def _buffers(self, group: Group) -> list[str]:
        names = ["exp_avg", "exp_avg_sq"]
        return [*names, "max_exp_avg_sq"] if group["amsgrad"] else names

    def _step_group(self, group: Group, parameters: list[Tensor]) -> None:
        names, lr = self._buffers(group), float(group["lr"])
        beta1, beta2 = float(group["betas"][0]), float(group["betas"][1])
        decay, shrink = unless_zero(group["weight_decay"]), None
        if decay is not None and group["decoupled_weight_decay"]:
            shrink = 1 - lr * decay
            decay = None
        common = _sign(group), decay, shrink, beta1, beta2, float(group["eps"])
        for p in parameters:
            state = self._advanced(p, names)
            # Averages that start at 0 are too small by the factors 1 - beta**step.
            step = _unchecked(state["step"])
            rate, root_bias = float(lr / (1 - beta1**step)), float((1 - beta2**step) ** 0.5)
            peak = state["max_exp_avg_sq"] if group["amsgrad"] else None
            buffers = [state["exp_avg"], state["exp_avg_sq"], peak]
            update(_adam, p, buffers, (rate, root_bias, *common))


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameters and stays out of the averages."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        **others: Any,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad,
            maximize=maximize, decoupled_weight_decay=True, **others,
        )  # fmt: skip

    def _checked(self, group: Group, is_resumed: bool = False) -> Group:
        if is_resumed:  # Even from the state of a plain Adam.
            group["decoupled_weight_decay"] = True
        return super()._checked(group, is_resumed)
