"""`engine="jax"`, for functions that are written in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from wengert.operators.engines.base import Array, DType
from wengert.operators.engines.framework import Framework, Function
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import Leaf, leaves_of, replaced

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def _is_traced(x: Any) -> bool:
    return isinstance(x, jax.core.Tracer)


def _is_double(dtype: DType) -> bool:
    return dtype in (np.float64, np.complex128)


class Jax(Framework):
    name = "jax"
    transforms = jax
    array_type = jax.Array

    @contextmanager
    def settings(self, problem: Problem) -> Iterator[None]:
        """Double precision for double arguments, unless a transform has already chosen."""
        is_nested = any(map(_is_traced, leaves_of((problem.args, problem.kwargs))))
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

    def library(self, *arrays: Array) -> Any:
        return jnp if any(map(_is_traced, arrays)) else np

    def settled(self, array: Array) -> Array:
        """JAX would compile each slice and reshape, so NumPy does them where it can."""
        return array if _is_traced(array) else np.asarray(array)

    def array(self, value: Any, dtype: DType) -> Array:
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        # A copy, since JAX may keep a NumPy array's memory, which its owner may go on to change.
        return value.astype(dtype) if _is_traced(value) else np.array(value, dtype)

    def complex(self, real: Array, imaginary: Array) -> Array:
        return (jax.lax.complex if _is_traced(real) else super().complex)(real, imaginary)

    def argument(self, entries: Array, leaf: Leaf) -> Any:
        return jnp.asarray(self.array(entries, leaf.dtype))

    def released(self, array: Array) -> Array:
        is_kept = _is_traced(array) or not isinstance(array.dtype, np.dtype)
        return array if is_kept else np.array(array)

    def filled(self, fill: Callable[[Any], Any], output: Any) -> Any:
        return replaced(fill(replaced(output, _Output)), lambda filled: filled.contents)

    def keep(self, problem: Problem, riders: Any) -> None:
        super().keep(problem, riders)
        if problem.output is not None:
            for target, value in zip(leaves_of(problem.output), leaves_of(problem.result)):
                if not _is_traced(value):
                    target[...] = value


class _Output:
    """What an in-place function fills. JAX has no views, so nothing can be read from it."""

    def __init__(self, buffer: Any) -> None:
        self.contents = jnp.array(buffer)
        self.shape, self.dtype, self.size = buffer.shape, self.contents.dtype, buffer.size

    def __len__(self) -> int:
        return len(self.contents)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.contents = self.contents.at[index].set(value)

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("with engine='jax', the output of wg.inplace can only be assigned to")
