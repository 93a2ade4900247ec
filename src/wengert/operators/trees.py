"""Nested tuples, lists, dicts and dataclasses, taken apart into their numbers and arrays."""

from __future__ import annotations

import collections
import dataclasses
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.capture import attributes, forms, kinds
from wengert.capture.evaluator import Evaluator
from wengert.ir import ArrayType, Atom
from wengert.library.operands import atom, inexact_dtype, is_python_number
from wengert.library.values import Array, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.structure import full, reshape


def children(ev: Evaluator, node: Any) -> dict[Any, Any] | None:
    """The parts of a container by position, key or field. None for anything else."""
    if ev.is_foreign(node):
        return None
    if isinstance(node, tuple | list):
        return dict(enumerate(ev.heap.contents(node)))
    if isinstance(node, dict):
        return dict(ev.heap.contents(node))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {
            field.name: attributes.get(ev, node, field.name) for field in dataclasses.fields(node)
        }
    return None


def assemble(ev: Evaluator, kind: type, parts: dict[Any, Any]) -> Any:
    """A container of these parts. No `__init__` runs: it might check or change them."""
    if issubclass(kind, tuple):
        return kinds.rebuilt_tuple(kind, parts.values())
    base = next(cls for cls in kind.__mro__ if kinds.is_compiled(cls))
    made = ev.heap.new_instance(base.__new__(kind))
    if isinstance(made, list):
        list.extend(made, parts.values())
    elif isinstance(made, dict):
        (collections.OrderedDict if base is collections.OrderedDict else dict).update(made, parts)  # type: ignore[arg-type]
    else:
        for name, value in parts.items():
            object.__setattr__(made, name, value)
    return made


def map_leaves(
    ev: Evaluator,
    function: Callable[[Any, str, bool], Any],
    node: Any,
    path: str = "",
    in_record: bool = False,
) -> Any:
    """A copy of a tree with `function(leaf, path, in_record)` in place of each leaf."""
    parts = children(ev, node)
    if parts is None:
        return function(node, path, in_record)
    in_record |= not isinstance(node, tuple | list) or hasattr(node, "_fields")
    mapped = {
        key: map_leaves(ev, function, part, f"{path}[{key!r}]", in_record)
        for key, part in parts.items()
    }
    if not isinstance(node, tuple | list | dict) and hasattr(node, "__dict__"):
        mapped = ev.heap.contents(ev.heap.permanent(node, "__dict__")) | mapped
    return assemble(ev, type(node), mapped)


@dataclass(frozen=True, eq=False)
class Tree(kinds.Constant):
    """The structure of a value: a container, a differentiable leaf (with a `type`), or a constant."""

    kind: type
    parts: dict[Any, Tree] | None = None
    type: ArrayType | None = None

    @property
    def types(self) -> list[ArrayType]:
        if self.parts is None:
            return [self.type] if self.type else []
        return [t for part in self.parts.values() for t in part.types]

    def build(self, ev: Evaluator, leaves: Iterator[Any]) -> Any:
        """This structure with the given leaves, and None for each constant."""
        if self.parts is not None:
            return assemble(
                ev, self.kind, {key: part.build(ev, leaves) for key, part in self.parts.items()}
            )
        if self.type is None:
            return None
        leaf = next(leaves)
        if not isinstance(leaf, Atom):
            return leaf
        return new_array(leaf) if leaf.shape or self.kind is np.ndarray else new_scalar(leaf)

    def match(
        self, ev: Evaluator, value: Any, role: str, batch: tuple[int, ...] = ()
    ) -> list[Atom]:
        """The leaves of a direction that should have this structure. None stands for zeros."""
        if value is None or not self.types:
            return [full((*batch, *shape), 0, dtype) for shape, dtype in self.types]
        if self.parts is not None:
            parts = (
                children(ev, value)
                if not isinstance(value, Array)
                else dict(enumerate(value))
                if not batch
                else None
            )
            if parts is None or parts.keys() != self.parts.keys():
                raise ValueError(
                    f"{role} must be a {self.kind.__name__} with the entries {list(self.parts)}"
                )
            return [
                x
                for key, part in self.parts.items()
                for x in part.match(ev, parts[key], f"{role}[{key!r}]", batch)
            ]
        assert self.type is not None
        if not (is_numeric(value) or isinstance(value, list | tuple)):
            raise TypeError(
                f"{role} must be a number or an array, not {kinds.type_of(value).__name__}"
            )
        x, shape = atom(ev.heap.resolved(value)), (*batch, *self.type.shape)
        if x.shape != shape and not (x.type.size == 1 and not shape):
            raise ValueError(f"{role} has shape {x.shape}, and must have shape {shape}")
        if x.is_complex and self.type.dtype.kind != "c":
            raise TypeError(f"{role} is complex, and the value that it belongs to is real")
        return [el.convert(reshape(x, shape), self.type.dtype)]


def is_numeric(value: Any) -> bool:
    return isinstance(value, Array) or forms.is_numeric(value)


def is_differentiable(leaf: Any, in_record: bool) -> bool:
    """Integers count as people type them, but not as fields, where they are sizes and labels."""
    return is_numeric(leaf) and atom_kind(leaf) in ("fc" if in_record else "fciu")


def atom_kind(leaf: Any) -> str:
    return str((leaf.dtype if hasattr(leaf, "dtype") else np.dtype(type(leaf))).kind)


def flatten(
    ev: Evaluator, value: Any, role: str, in_record: bool = False
) -> tuple[Tree, list[Any]]:
    """The structure of a value, and its differentiable leaves."""
    parts = children(ev, value)
    if parts is not None:
        in_record |= not isinstance(value, tuple | list) or hasattr(value, "_fields")
        found = {
            key: flatten(ev, part, f"{role}[{key!r}]", in_record) for key, part in parts.items()
        }
        leaves = [leaf for _, its_leaves in found.values() for leaf in its_leaves]
        return Tree(type(value), {key: tree for key, (tree, _) in found.items()}), leaves
    kind = kinds.type_of(value)
    if is_differentiable(value, in_record):
        return Tree(kind, type=inexact(value).type), [value]
    is_inert = is_numeric(value) or issubclass(
        kind, (types.FunctionType, *kinds.VALUES, *kinds.SINGLETONS)
    )
    if not is_inert and (not in_record or hasattr(kind, "shape")):
        raise TypeError(
            f"{role} is a {kind.__name__}, which has no derivative: use numbers and arrays, "
            "alone or in tuples, lists, dicts and dataclasses"
        )
    return Tree(kind), []


def inexact(leaf: Any) -> Atom:
    x = atom(leaf)
    return el.convert(x, inexact_dtype(x.dtype))


def like(leaf: Any, value: Atom) -> Any:
    """A new value of the same sort as `leaf`: an array, a NumPy scalar or a Python number."""
    if not isinstance(leaf, Array):
        return new_scalar(value, is_python_number(leaf))
    return new_array(value, None if leaf.view.is_row_major else leaf.view.layout)


def with_leaves(ev: Evaluator, value: Any, leaves: Sequence[Any]) -> Any:
    """A copy of a value with other differentiable leaves."""
    remaining = iter(leaves)
    return map_leaves(
        ev, lambda x, _, in_record: next(remaining) if is_differentiable(x, in_record) else x, value
    )
