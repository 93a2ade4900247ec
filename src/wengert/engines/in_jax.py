"""`engine="jax"`, for functions that are written in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from wengert.engines.base import Array, DType
from wengert.engines.framework import Framework, Function
from wengert.engines.problems import Problem
from wengert.engines.spaces import Leaf, leaves_of

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def _is_double(dtype: DType) -> bool:
    return dtype in (np.float64, np.complex128)


class Jax(Framework):
    name = "jax"
    xp = jnp
    transforms = jax
    array_type = jax.Array

    @contextmanager
    def settings(self, problem: Problem) -> Iterator[None]:
        """Double precision for double arguments, unless a transform has already chosen."""
        is_nested = any(
            isinstance(x, jax.core.Tracer) for x in leaves_of((problem.args, problem.kwargs))
        )
        dtypes = [x.dtype for x in (*problem.x.leaves, *problem.buffers)]
        with enable_x64(True) if any(map(_is_double, dtypes)) and not is_nested else nullcontext():
            yield

    def vmap(self, function: Function, rows: Array) -> tuple[Array, Any]:
        images, riders = jax.vmap(function, out_axes=(0, None))(rows)
        return images, riders

    def dtype_of(self, leaf: Any) -> DType | None:
        if not isinstance(leaf, jax.Array):
            return super().dtype_of(leaf)
        return leaf.dtype if isinstance(leaf.dtype, np.dtype) else np.dtype(object)  # A random key.

    def array(self, value: Any, dtype: DType) -> Array:
        # JAX may keep a NumPy array's memory, which its owner may go on to change.
        value = value if isinstance(value, jax.Array) else np.array(value, dtype)
        return jnp.asarray(value, jax.dtypes.canonicalize_dtype(dtype))

    def complex(self, real: Array, imaginary: Array) -> Array:
        return jax.lax.complex(real, imaginary)

    def argument(self, entries: Array, leaf: Leaf) -> Any:
        return self.array(entries, leaf.dtype)

    def released(self, array: Array) -> Array:
        is_kept = isinstance(array, jax.core.Tracer) or not isinstance(array.dtype, np.dtype)
        return array if is_kept else np.array(array)
