"""Copying a state into a module's tensors: all of it, or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wengert.eager.modes import no_grad
from wengert.eager.tensor import Tensor, numeric_array


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _fitted(value: Any, target: Tensor) -> Any:
    """A copy, since the state may share memory with a tensor that is about to change."""
    if not isinstance(value, Tensor) and hasattr(value, "detach"):  # It is PyTorch's.
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    array = numeric_array(value)
    if array.shape != target.shape:
        raise ValueError(f"size mismatch: it has shape {array.shape}, and not {target.shape}")
    if not target._array().flags.writeable:
        raise ValueError("the module's tensor is read-only")
    fitted = array.astype(
        target.dtype, casting="unsafe" if array.dtype.kind != "c" else "same_kind"
    )
    if target.dtype.kind not in "fc" and not np.array_equal(fitted, array):
        raise ValueError(f"its values do not fit {target.dtype}")
    return fitted


def load(owner: str, targets: dict[str, Tensor], state: Any, strict: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"a state maps names to arrays, and cannot be a {type(state).__name__}")
    missing = [key for key in targets if key not in state]
    unexpected = [key for key in state if key not in targets]
    faults, arrays = [], {}
    if strict:
        faults += [f"missing key {key!r}" for key in missing]
        faults += [f"unexpected key {key!r}" for key in unexpected]
    for key, target in targets.items():
        if key in state:
            try:
                arrays[key] = _fitted(state[key], target)
            except (TypeError, ValueError) as error:
                faults.append(f"{key!r}: {error}")
    if faults:
        raise RuntimeError("\n  ".join([f"cannot load this state into {owner}:", *faults]))
    with no_grad():
        for key, array in arrays.items():
            targets[key].copy_(array)
    return IncompatibleKeys(missing, unexpected)
