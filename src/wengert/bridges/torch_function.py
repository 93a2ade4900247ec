"""Operations as one `torch.autograd.Function`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from wengert.bridges.flattening import filled, taken_apart
from wengert.bridges.operations import Call, Operation
from wengert.operators.engines.in_torch import tensor_of


def call(operation: Operation, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    tensors, skeleton = taken_apart((args, kwargs), torch.Tensor)
    made = Call(operation, skeleton)
    results = NumpyFunction.apply(made, *tensors)
    return filled(made.outcome[0], results)


def _is_inexact(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _spread(values: Sequence[Any], places: Sequence[int], count: int) -> tuple[Any, ...]:
    return tuple(map(dict(zip(places, values)).get, range(count)))


class NumpyFunction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(call: Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        device = tensors[0].device if tensors else "cpu"
        results = call.run([x.numpy(force=True) for x in tensors])
        return tuple(tensor_of(y).to(device) for y in results)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
        ctx.call, *tensors = inputs
        ctx.count, ctx.results = len(tensors), len(output)
        ctx.inexact = [k for k, y in enumerate(output) if _is_inexact(y)]
        ctx.mark_non_differentiable(*(y for y in output if not _is_inexact(y)))
        kept = [y.detach().clone() for y in ctx.call.kept(output)]  # They may be overwritten.
        ctx.save_for_backward(*tensors, *kept)
        ctx.save_for_forward(*tensors, *kept)

    @staticmethod
    def backward(ctx: Any, *weights: torch.Tensor) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        active = [k for k in range(ctx.count) if ctx.needs_input_grad[k + 1]]
        pull = ctx.call.pulled(ctx.count, len(saved) - ctx.count, active)
        found = NumpyFunction.apply(pull, *saved, *(weights[k] for k in ctx.inexact))
        return None, *_spread(found, active, ctx.count)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        active = [k for k, v in enumerate(tangents) if v is not None and _is_inexact(saved[k])]
        push = ctx.call.pushed(ctx.count, len(saved) - ctx.count, active)
        # PyTorch turns forward mode off in here, and an outer `jvp` would then silently get 0.
        # It is turned on again, for operands that have lost the tangents of this level.
        primals = [forward_ad.unpack_dual(x).primal for x in saved]
        with forward_ad._set_fwd_grad_enabled(True):
            found = NumpyFunction.apply(push, *primals, *(tangents[k] for k in active))
        return _spread(found, ctx.inexact, ctx.results)

    @staticmethod
    def vmap(_: Any, axes: Sequence[Any], call: Call, *tensors: torch.Tensor) -> tuple[Any, Any]:
        results = NumpyFunction.apply(call.mapped(axes[1:]), *tensors)
        return results, (0,) * len(results)
