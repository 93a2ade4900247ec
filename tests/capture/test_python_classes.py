"""Classes, made outside and inside the function."""

import abc
import enum
import functools
import math
import typing
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, asdict, astuple, dataclass, field, fields, replace
from types import SimpleNamespace

import numpy as np
import pytest
from python_checks import POINTS, Table, check

import wengert as wg

case = Table()


class Shape(abc.ABC):
    density = 2.0

    def __init__(self, size):
        self.size = size

    @abc.abstractmethod
    def area(self): ...

    @property
    def mass(self):
        return self.density * self.area()

    @mass.setter
    def mass(self, value):
        self.density = value / self.area()

    @classmethod
    def doubled(cls, size):
        return cls(cls.twice(size))

    @staticmethod
    def twice(value):
        return 2 * value


class Square(Shape):
    def area(self):
        return self.size**2


class Padded(Shape):
    def __init__(self, size):
        super().__init__(size + 1)


class Tile(Padded, Square):
    @functools.cached_property
    def diagonal(self):
        return math.sqrt(super().area() * 2)


@case
def inheritance(x):
    tile = Tile.doubled(x[0])
    before = tile.mass, tile.diagonal
    tile.mass, tile.size = x[1], x[2]
    try:
        Shape(1.0)
    except TypeError:
        return before, tile.mass, tile.diagonal, vars(tile), Square.area(tile), Tile.__name__


class Positive:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return self if instance is None else getattr(instance, self.name)

    def __set__(self, instance, value):
        setattr(instance, self.name, abs(value))


class Slotted:
    __slots__ = ("_rate", "other")
    rate = Positive()


@case
def slots_and_descriptors(x):
    thing = Slotted()
    thing.rate = x[1]
    was_there, thing.other = hasattr(thing, "other"), x[0]
    return thing.rate, was_there, thing.other, getattr(thing, "absent", x[2])


class Forwarding:
    def __init__(self, **values):
        object.__setattr__(self, "values", values)

    def __getattr__(self, name):
        try:
            return self.values[name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name, value):
        self.values[name] = 2 * value

    def __call__(self, v, *, power=2):
        return self.a * v**power


@case
def attribute_hooks(x):
    thing = Forwarding(a=x[0])
    thing.b = x[1]
    return thing.b, thing(x[2], power=3), hasattr(thing, "c"), thing.__call__(x[3])


@functools.total_ordering
class Dual:
    def __init__(self, value, slope=0.0):
        self.value, self.slope = value, slope

    def __add__(self, other):
        other = other if isinstance(other, Dual) else Dual(other)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other):
        other = other if isinstance(other, Dual) else Dual(other)
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1.0

    def __eq__(self, other):
        return self.value == other.value

    def __lt__(self, other):
        return self.value < other.value

    def __bool__(self):
        return bool(self.value > 0)

    def __float__(self):
        return float(self.value)

    def __format__(self, spec):
        return f"<{self.value:{spec}}>"


@case
def operator_overloading(x):
    a, b = Dual(x[0], 1.0), Dual(x[1])
    c = sum([a * a, -b, 2.0 * a, x[2] * a])
    c += a
    order = a < b, a >= b, a != b, not a, max(a, b).value, [a, b].index(Dual(x[1])), b in [a]
    return c.value, c.slope, order, float(c), math.sin(a), f"{a:.2f}"


class Vector:
    def __init__(self, *parts):
        self.parts = list(parts)

    def __len__(self):
        return len(self.parts)

    def __getitem__(self, k):
        return self.parts[k]

    def __setitem__(self, k, value):
        self.parts[k] = value

    def __rmul__(self, scale):
        return Vector(*(scale * v for v in self))

    def __matmul__(self, other):
        return sum(a * b for a, b in zip(self, other))

    def __abs__(self):
        return math.sqrt(self @ self)


@case
def sequence_protocol(x):
    v = Vector(x[0], x[1])
    v[0] += x[2]
    a, b = 2.0 * v
    return a, b, abs(v), list(reversed(v)), x[1] in v, np.array(v), np.sum([v, v]), x[3] * v


class Metres:
    def __init__(self, value):
        self.value = value

    def __array_ufunc__(self, ufunc, method, *inputs):
        return Metres(ufunc(*(getattr(v, "value", v) for v in inputs)))

    def __array_function__(self, function, types, args, kwargs):
        return Metres(function(self.value, **kwargs))


class Aloof(Dual):
    __array_ufunc__ = None


class Convertible:
    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return self.value


@case
def numpys_protocols(x):
    lengths = np.sum(np.sin(x * Metres(x)))
    return lengths.value, (x * Aloof(x[0])).value, np.exp(Convertible(x)), x + Convertible(x)


class Countdown:
    def __init__(self, value, steps):
        self.value, self.steps = value, steps

    def __iter__(self):
        return self

    def __next__(self):
        if not self.steps:
            raise StopIteration
        self.steps, self.value = self.steps - 1, self.value * self.value
        return self.value

    def __index__(self):
        return self.steps


class Squares(Sequence):
    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, k):
        return self.values[k] ** 2


class Named(Mapping):
    def __init__(self, **values):
        self.data = values

    def __getitem__(self, key):
        return self.data[key]

    def __iter__(self):
        yield from self.data

    def __len__(self):
        return len(self.data)


@case
def iterators_and_abstract_containers(x):
    named, two = Named(a=x[0], b=x[1]), Countdown(0, 2)
    views = dict(named), named.get("c", x[2]), list(named.values()), {**named}, eval("a", {}, named)
    return list(Countdown(x[0], 3)), max(Squares(x)), views, x[two], list(x)[two], [*range(two)]


class Attributes(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__

    def __missing__(self, key):
        return -1.0


class Doubling(list):
    def append(self, value):
        super().append(2 * value)

    def __getitem__(self, k):
        return super().__getitem__(k) + 1

    def __delitem__(self, k):
        super().__delitem__(k + 1)


@case
def subclasses_of_containers(x):
    record, items = Attributes(a=x[0]), Doubling(x[:2])
    record.b = x[1]
    items.append(x[2])
    del items[0]
    return record.a * record["b"], record.c, dict(record), items[-1], [*items], len(items)


@dataclass(frozen=True, slots=True, order=True)
class Frozen:
    a: float
    b: float = 2.0


@dataclass
class Settings:
    inner: Frozen
    scale: InitVar[float] = 1.0
    history: list = field(default_factory=list)
    product: float = field(init=False)

    def __post_init__(self, scale):
        self.product = scale * self.inner.a * self.inner.b


@case
def data_classes(x):
    inner = Frozen(x[0])
    settings = Settings(replace(inner, b=x[1]), x[2])
    settings.history.append(x[3])
    try:
        inner.a = 0.0
    except AttributeError:
        compared = inner == Frozen(x[0]), inner < settings.inner, repr(inner)
    names = [item.name for item in fields(settings)]
    return settings, asdict(settings), astuple(inner), compared, names, {Frozen(1): x[0]}[Frozen(1)]


class State(typing.NamedTuple):
    position: float
    speed: float = 1.0

    def energy(self):
        return self.position**2 + self.speed**2


@case
def named_tuples_and_namespaces(x):
    state = State(x[0])._replace(speed=x[1])
    space = SimpleNamespace(a=x[2])
    space.b = state.energy()
    same = space == SimpleNamespace(a=x[2], b=space.b)
    return state, state._asdict(), State._make(x[:2]), state[0], np.array(state), vars(space), same


class Kernel(enum.Enum):
    NARROW = 0.5
    WIDE = 2.0

    def __call__(self, v):
        return np.exp(-v / self.value)

    @property
    def squared(self):
        return self.value**2


class Axis(enum.IntEnum):
    X = 0
    Y = 1


@case
def enumerations(x):
    kernel = Kernel.WIDE if x[0] > 0 else Kernel["NARROW"]
    every = [k(x[1]) for k in Kernel]
    chosen = Axis(int(x[0] > 0))
    return kernel.squared * x[Axis.Y], every, kernel.name, float(x[0]) * Axis.Y, chosen is Axis.Y


class Length(float):
    def doubled(self):
        return 2 * self


GAP = Length(0.5)


@case
def subclass_of_float(x):
    return x * GAP * GAP.doubled(), float(x[0]) + Length(2.0)


class Counting(type):
    def __call__(cls, *args):
        made = super().__call__(*args)
        made.value *= cls.factor
        return made

    @property
    def factor(cls):
        return 3.0


class Counted(metaclass=Counting):
    def __new__(cls, value):
        made = super().__new__(cls)
        made.first = value
        return made

    def __init__(self, value):
        self.value = value + self.first


Item = typing.TypeVar("Item")


class Box(typing.Generic[Item]):
    def __init__(self, item):
        self.item = item


@case
def metaclasses_and_generics(x):
    return Counted(x[0]).value, Box[float](x[1]).item


@case
def classes_made_inside(x):
    class Local(Square):
        """A docstring."""

        offset = x[0]
        rate = Positive()

        def area(self):
            return super().area() + self.offset * x[1]

    Local.density = x[2]
    local = Local(x[3])
    local.rate = x[1]
    dynamic = type("Dynamic", (Local,), {"offset": 1.0})
    return local.mass, local.rate, dynamic(x[0]).mass, Local.__doc__


@case
def records_made_inside(x):
    @dataclass(frozen=True, slots=True)
    class Record:
        a: float
        b: float = x[0]

    @dataclass
    class Plain:
        items: list = field(default_factory=lambda: [x[1]])

    class Pair(typing.NamedTuple):
        a: float
        b: float = x[2]

    class Choice(enum.Enum):
        ONE = enum.auto()

    return astuple(Record(x[3])), Plain().items, tuple(Pair(x[0])), Choice.ONE.value


def _scaled(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return factor * function(*args, **kwargs)

        return wrapper

    return decorate


@_scaled(3.0)
def _cube(v):
    return v**3


@case
def decorators(x):
    @_scaled(x[0])
    def inner(v):
        return _cube(v)

    inner.extra = x[2]
    return inner(x[1]), inner.__name__, inner.extra, _scaled(2.0)(np.sin)(x), inner.__wrapped__(1)


@case.each()
def test_class(function):
    check(function)


def test_hook_that_runs_when_a_class_is_made_is_refused():
    class Registered:
        known = []

        def __init_subclass__(cls):
            Registered.known.append(cls)

    def function(x):
        class Local(Registered):
            pass

        return x * len(Registered.known)

    with pytest.raises(wg.TraceError, match="__init_subclass__"):
        wg.jit(function, backend="numpy")(POINTS[0])
    assert not Registered.known


def test_the_class_that_new_chooses_is_initialised():
    class Shape:
        def __new__(cls, size):
            return super().__new__(Square)

    class Square(Shape):
        def __init__(self, size):
            self.area = size**2

    check(lambda x: Shape(x).area)
