"""`Module`: calling one, its modes, and its state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from wengert.eager.tensor import Tensor
from wengert.eager.values import wanted_dtype
from wengert.nn import loading
from wengert.nn.members import BUFFER, CHILD, PARAMETER, Members


class Module(Members):
    """The base of layers and models. A subclass assigns its members, and defines `forward`."""

    _shown: ClassVar[tuple[str, ...]] = ()  # The attributes that `repr` lists.

    def __init__(self) -> None:
        super().__init__()
        self.training = True

    def _undefined(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    forward: Callable[..., Any] = _undefined

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on each module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be True or False, not {mode!r}")
        self.training = mode
        for _, child in self._own(CHILD):
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for _, parameter in self.named_parameters(remove_duplicate=False):
            parameter.zero_grad(set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def to(self, *targets: Any, dtype: DTypeLike | None = None, device: Any = None) -> Self:
        """Convert the inexact parameters and buffers in place. The only device is `"cpu"`."""
        wanted = wanted_dtype(targets, dtype, device)
        if wanted is None:
            return self
        if wanted.kind not in "fc":
            raise TypeError(f"a module can be converted to floats only, not to {wanted}")
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.dtype.kind in ("f", wanted.kind) and tensor.dtype != wanted:
                grad = tensor.grad
                tensor.data = tensor.detach().to(wanted)
                tensor.grad = grad
        return self

    def cpu(self) -> Self:
        return self

    def float(self) -> Self:
        return self.to(np.float32)

    def double(self) -> Self:
        return self.to(np.float64)

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and persistent buffers by name. They share the module's memory."""
        own = self._own(PARAMETER) + self._own(BUFFER)
        state = {prefix + name: x if keep_vars else x.detach() for name, x in own}
        for name, child in self._own(CHILD):
            state.update(child.state_dict(prefix=f"{prefix}{name}.", keep_vars=keep_vars))
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> loading.IncompatibleKeys:
        """Copy in arrays or tensors, PyTorch's included. After an error, nothing has changed."""
        targets = self.state_dict(keep_vars=True)
        return loading.load(type(self).__name__, targets, state_dict, strict)

    def __copy__(self) -> Self:
        """A module with the same members, which can be replaced without changing this one."""
        made = object.__new__(type(self))
        vars(made).update(vars(self), _roles=dict(self._roles))
        return made

    def extra_repr(self) -> str:
        shown = [(name, getattr(self, name)) for name in self._shown]
        return ", ".join(
            [f"{name}={x is not None if name in self._roles else x!r}" for name, x in shown]
        )

    def __repr__(self) -> str:
        extra = self.extra_repr().splitlines()
        lines = extra + [f"({name}): {child!r}" for name, child in self._own(CHILD)]
        if lines == extra and len(lines) < 2:
            return f"{type(self).__name__}({''.join(lines)})"
        return "\n".join([f"{type(self).__name__}(", *lines]).replace("\n", "\n  ") + "\n)"
