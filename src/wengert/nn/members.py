"""The parameters, buffers and children of a module, and walks over them.

Each member is an ordinary attribute, so that reading it under `jit` costs one guard. Only its name
is registered.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import DTypeLike

from wengert.eager.tensor import Tensor

if TYPE_CHECKING:
    from wengert.nn.module import Module

PARAMETER, BUFFER, TRANSIENT, CHILD = "parameter", "buffer", "transient buffer", "module"


class Parameter(Tensor):
    """A tensor that a module lists among its parameters. It holds a copy of `data`."""

    def __init__(
        self, data: Any, requires_grad: bool = True, *, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(data, requires_grad, dtype=dtype)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct(named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for pair in named:
        first.setdefault(id(pair[1]), pair)
    return list(first.values())


def _advice(child: Any) -> str:
    if isinstance(child, type):
        return f": make one with {child.__name__}()"
    return ": nn.Function makes a layer of a function" if callable(child) else ""


class Members:
    _roles: dict[str, str]

    def __init__(self) -> None:
        object.__setattr__(self, "_roles", {})

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter | Members):
            self._register(name, value, PARAMETER if isinstance(value, Parameter) else CHILD)
        elif name in getattr(self, "_roles", ()):
            self._register(name, value, self._roles[name])
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._roles.pop(name, None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def _register(self, name: str, value: Any, role: str) -> None:
        if not hasattr(self, "_roles"):
            raise AttributeError(f"cannot assign the {role} {name!r} before Module.__init__()")
        if role in (BUFFER, TRANSIENT):
            value = value if value is None or isinstance(value, Tensor) else Tensor(value)
        elif value is not None and not isinstance(value, Members if role == CHILD else Parameter):
            raise TypeError(
                f"{name!r} must be an nn.{role.capitalize()} or None, not {type(value).__name__}"
                + (_advice(value) if role == CHILD else "")
            )
        if self._roles.get(name) != role:
            self._roles[name] = role
        object.__setattr__(self, name, value)

    def _register_new(self, name: str, value: Any, role: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"the name of a {role} must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"the name of a {role} cannot be empty or hold a dot: {name!r}")
        if hasattr(self, name) and name not in self._roles:
            raise KeyError(f"the attribute {name!r} already exists")
        self._register(name, value, role)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register_new(name, param, PARAMETER)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Add state that is not trained. It is in `state_dict` if it is `persistent`."""
        self._register_new(name, tensor, BUFFER if persistent else TRANSIENT)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register_new(name, module, CHILD)

    register_module = add_module

    def _own(self, *roles: str) -> list[tuple[str, Any]]:
        named = [(name, getattr(self, name)) for name, role in self._roles.items() if role in roles]
        return [pair for pair in named if pair[1] is not None]

    def _tree(self, prefix: str = "") -> list[tuple[str, Module]]:
        found = [(prefix, cast("Module", self))]
        for name, child in self._own(CHILD):
            found += child._tree(_joined(prefix, name))
        return found

    def _named(
        self, roles: tuple[str, ...], prefix: str, recurse: bool, distinct: bool
    ) -> Iterator[tuple[str, Any]]:
        modules = self._tree(prefix) if recurse else [(prefix, cast("Module", self))]
        named = [(_joined(path, name), x) for path, m in modules for name, x in m._own(*roles)]
        return iter(_distinct(named) if distinct else named)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named((PARAMETER,), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named((BUFFER, TRANSIENT), prefix, recurse, remove_duplicate)

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        return iter(_distinct(self._tree(prefix)) if remove_duplicate else self._tree(prefix))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return iter(_distinct(self._own(CHILD)))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once, even if it is tied to another."""
        return iter([x for _, x in self.named_parameters(recurse=recurse)])

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return iter([x for _, x in self.named_buffers(recurse=recurse)])

    def modules(self) -> Iterator[Module]:
        return iter([x for _, x in self.named_modules()])

    def children(self) -> Iterator[Module]:
        return iter([x for _, x in self.named_children()])
