"""What every optimiser has: groups of parameters with their options, and a state for each."""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from wengert.eager.nested import mapped
from wengert.eager.tensor import Tensor

Group = dict[str, Any]
_MEMBERS = ("params", "param_names")


class Optimizer:
    """The base of optimisers. A subclass gives its `defaults`, and defines `step`.

    `params` holds tensors, pairs of a name and a tensor, or dicts with `"params"` and options.
    """

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor | Mapping):
            raise TypeError(
                "an optimiser takes an iterable of tensors or of dicts, and not one "
                f"{type(params).__name__}: put it in a list"
            )
        self.defaults = defaults
        self.state: dict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given = _in_order(params)
        if not given:
            raise ValueError("the optimiser got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Optimise `param_group["params"]` too. Options that it lacks take their defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group is a dict, not {type(param_group).__name__}")
        if "params" not in param_group:
            raise ValueError("a parameter group needs the key 'params'")
        given = param_group["params"]
        given = [given] if isinstance(given, Tensor) else _in_order(given)
        names = [x[0] for x in given if isinstance(x, tuple)]
        parameters = [x[1] if isinstance(x, tuple) else x for x in given]
        if names and len(names) != len(parameters):
            raise ValueError("either all the parameters of a group have names, or none has")
        seen = {id(p) for group in self.param_groups for p in group["params"]}
        for p in parameters:
            if not isinstance(p, Tensor):
                raise TypeError(f"an optimiser can only optimise tensors, not {type(p).__name__}")
            if not p.is_leaf:
                raise ValueError("cannot optimise a tensor that is not a leaf")
            if id(p) in seen:
                raise ValueError("a parameter appears more than once in the parameter groups")
            seen.add(id(p))
        group = {"params": parameters, **self.defaults, **param_group}
        group["params"] = parameters
        if names:
            group["param_names"] = names
        self.param_groups.append(self._checked(group))

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for p in group["params"]:
                p.zero_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, called first, does."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state and the options, with each parameter's number in its place."""
        state, groups, counter = {}, [], itertools.count()
        for group in self.param_groups:
            numbers = [next(counter) for _ in group["params"]]
            for k, p in zip(numbers, group["params"]):
                if self.state.get(p):
                    state[k] = self._exported(self.state[p])
            groups.append(copy.deepcopy({**group, "params": numbers}))
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` returned. After an error, nothing has changed."""
        require_keys(state_dict, ("state", "param_groups"), "the optimiser's state_dict")
        saved_groups = state_dict["param_groups"]
        require_keys(state_dict["state"], (), "the optimiser's 'state'")
        if len(saved_groups) != len(self.param_groups):
            raise ValueError(
                f"the state_dict has {len(saved_groups)} parameter groups, "
                f"and the optimiser has {len(self.param_groups)}"
            )
        unused, state, groups = dict(state_dict["state"]), {}, []
        for k, (own, saved) in enumerate(zip(self.param_groups, saved_groups)):
            require_keys(saved, ("params", *self.defaults), f"param_groups[{k}]")
            if len(saved["params"]) != len(own["params"]):
                raise ValueError(
                    f"param_groups[{k}] has {len(saved['params'])} parameters in the state_dict, "
                    f"and {len(own['params'])} in the optimiser"
                )
            group = copy.deepcopy(dict(saved)) | {key: own[key] for key in _MEMBERS if key in own}
            groups.append(group := self._checked(group, is_resumed=True))
            for number, p in zip(saved["params"], own["params"]):
                if number in unused:
                    require_keys(entry := unused.pop(number), (), where := f"state[{number!r}]")
                    state[p] = self._imported(entry, p, group, where) if entry else {}
        if unused:
            raise ValueError(f"state[{next(iter(unused))!r}] belongs to no parameter")
        self.state, self.param_groups = defaultdict(dict, state), groups

    def _checked(self, group: Group, is_resumed: bool = False) -> Group:
        """The group as it is kept, if its options are valid."""
        return group

    def _exported(self, state: dict[str, Any]) -> dict[str, Any]:
        return _copied(state)

    def _imported(
        self, saved: Mapping[str, Any], parameter: Tensor, group: Group, where: str
    ) -> dict[str, Any]:
        """One parameter's state as it is kept, if it is valid."""
        state = _copied(saved)
        for key, x in state.items():
            if key != "step" and isinstance(x, Tensor) and x.dtype.kind == parameter.dtype.kind:
                state[key] = x.to(parameter.dtype)
        return state

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for k, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {k}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def _in_order(params: Iterable[Any]) -> list[Any]:
    if isinstance(params, set | frozenset):
        raise TypeError("the order of a set changes between runs: give the parameters in a list")
    if hasattr(params, "parameters"):
        raise TypeError(f"give the parameters() of the {type(params).__name__}, and not itself")
    return list(params)


def _copied(state: Mapping[str, Any]) -> dict[str, Any]:
    plain = mapped(lambda x: Tensor(x) if isinstance(x, Tensor) else x, dict(state))
    return copy.deepcopy(plain)  # type: ignore[no-any-return]


def require_keys(given: Any, keys: Iterable[str], where: str) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{where} must be a dict, not {type(given).__name__}")
    if missing := [repr(key) for key in keys if key not in given]:
        raise ValueError(f"{where} is missing {', '.join(missing)}")


def real_number(value: Any, name: str) -> float:
    """A Python float, which under `jit` is an input, and which widens no float32 array."""
    if isinstance(value, Tensor | np.ndarray) and np.size(value) == 1:
        value = value.item()
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    return float(value)
