"""Modules that hold others, or parameters, by position or by key."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from wengert.nn.members import CHILD, PARAMETER, Parameter
from wengert.nn.module import Module


class _Container(Module):
    _role: ClassVar[str] = CHILD

    def _names(self) -> list[str]:
        return [name for name, role in self._roles.items() if role == self._role]

    def _items(self) -> list[Any]:
        return [getattr(self, name) for name in self._names()]

    def _put(self, name: str, item: Any) -> None:
        self._register_new(name, item, self._role)

    def __len__(self) -> int:
        return len(self._names())


class _Sequence(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._items())

    def _name_at(self, index: int) -> str:
        names = self._names()
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"index {index} is out of range for {len(names)} items")
        return names[index]

    def _part(self, index: slice) -> Self:
        return type(self)().extend(self._items()[index])

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(index)
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(self._name_at(index), item)

    def _renumber(self, items: list[Any]) -> None:
        for name in self._names():
            delattr(self, name)
        self.extend(items)

    def __delitem__(self, index: int | slice) -> None:
        items = self._items()
        del items[index]
        self._renumber(items)

    def append(self, item: Any) -> Self:
        number = len(self)
        while str(number) in self._roles:  # A slice of a `Sequential` keeps its names.
            number += 1
        self._put(str(number), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    __iadd__ = extend

    def __add__(self, other: Iterable[Any]) -> Self:
        return type(self)().extend([*self, *other])

    def insert(self, index: int, item: Any) -> Self:
        position = operator.index(index)
        *items, added = self.append(item)._items()
        items.insert(position, added)
        self._renumber(items)
        return self

    def pop(self, index: int = -1) -> Any:
        item = self[index]
        del self[index]
        return item


class Sequential(_Sequence):
    """Calls each module on the result of the one before. One dict gives them names."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self._put(name, module)
        else:
            self.extend(modules)

    def _part(self, index: slice) -> Any:
        return Sequential({name: getattr(self, name) for name in self._names()[index]})

    def forward(self, input: Any) -> Any:
        for module in self._items():
            input = module(input)
        return input


class ModuleList(_Sequence):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)


class ParameterList(_Sequence):
    """An array or a tensor that is put in it becomes a `Parameter`."""

    _role = PARAMETER

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _put(self, name: str, item: Any) -> None:
        super()._put(name, item if isinstance(item, Parameter) else Parameter(item))

    def extra_repr(self) -> str:
        return "\n".join([f"({k}): {x.dtype} of shape {x.shape}" for k, x in self._own(PARAMETER)])


class ModuleDict(_Container):
    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __contains__(self, key: str) -> bool:
        return self._roles.get(key) == CHILD

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, module: Module) -> None:
        self._put(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def keys(self) -> list[str]:
        return self._names()

    def values(self) -> list[Any]:
        return self._items()

    def items(self) -> list[tuple[str, Any]]:
        return list(zip(self._names(), self._items()))

    def pop(self, key: str) -> Any:
        module = self[key]
        delattr(self, key)
        return module

    def clear(self) -> None:
        for key in self._names():
            delattr(self, key)

    def update(self, modules: Any) -> None:
        for key, module in dict(modules).items():
            self._put(key, module)
