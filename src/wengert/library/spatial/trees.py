"""k-d trees. SciPy finds the neighbours, and their distances are computed here.

A tree that the function builds is only its points and options. It is built again for each search,
so that no object has to outlive a trip of a loop.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree, cKDTree

from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.held import Pinned, choice, on_held
from wengert.library.operands import as_array, atom
from wengert.library.preconditions import require
from wengert.library.registry import call, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete


def _built(source: Any) -> Any:
    if isinstance(source, Pinned):
        return source.thing
    data, options = source
    return cKDTree(data, *options)


@choice
def _nearest(source: Any, x: Any, *options: Any) -> Any:
    """The numbers of the neighbours."""
    return _built(source).query(x, *options)[1]


@choice
def _points(source: Pinned, numbers: Any) -> Any:
    return source.thing.data[numbers]


def _asked(sources: Any, method: str, args: Any, kwargs: Any) -> Any:
    """A method of the first tree, which may take another.

    An array of lists comes as a list of lists, which a program can hold.
    """
    tree, *others = map(_built, sources)
    found = getattr(tree, method)(*others, *args, **dict(kwargs))
    return found.tolist() if getattr(found, "dtype", None) == np.dtype(object) else found


def _source_of(tree: Any) -> Any:
    given = tree._given
    if given is not None and not tracer().holds(atom(np.all(given == tree._data)), "points stay"):
        raise TraceError(
            "cannot search a tree whose points have been written since it was built",
            current.location,
            cause="SciPy's tree shares their memory, so its results would be wrong",
            fix="build the tree again, or with copy_data=True",
        )
    return tree._source


def _search(trees: Any, method: str, args: Any, kwargs: Any) -> Any:
    """`_asked`, for interpreted code."""
    sources = tuple(_source_of(_traced(tree)) for tree in trees)
    return on_held(_asked, sources, method, args, tuple(kwargs.items()))


def _lengths(steps: Any, box: Any, p: Any) -> Any:
    if box is not None:  # A side of 0 is not periodic.
        steps = steps - box * np.rint(steps / np.where(box > 0, box, 1))
    return np.linalg.norm(steps, p, axis=-1)


class _Tree:
    """It stands for SciPy's class, and its methods are interpreted."""

    python_type: type = cKDTree

    _source: Any  # A tree from outside, or the points and options of a new one.
    _data: Any
    _given: Any = None  # The caller's own array, where SciPy would not have copied it.
    boxsize: Any
    n: int
    m: int

    @property
    def data(self) -> Any:
        return self._data

    @property
    def mins(self) -> Any:
        return self._data.min(axis=0)

    @property
    def maxes(self) -> Any:
        return self._data.max(axis=0)

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: Any = 0,
        p: Any = 2,
        distance_upper_bound: Any = np.inf,
        workers: Any = 1,
    ) -> Any:
        numbers = _nearest(_source_of(self), x, k, eps, p, distance_upper_bound, workers)
        is_missing, x = np.asarray(numbers) == self.n, np.asarray(x, float)
        known = np.where(is_missing, 0, numbers)
        rows = known.ravel()
        points = _points(self._source, rows) if self._data is None else self._data[rows]
        points = points.reshape((*known.shape, self.m))
        steps = points - (x if points.ndim == x.ndim else x[..., None, :])
        distances = np.where(is_missing, np.inf, _lengths(steps, self.boxsize, p))
        return distances if distances.ndim else float(distances), numbers

    def query_ball_point(self, *args: Any, **kwargs: Any) -> Any:
        return _search((self,), "query_ball_point", args, kwargs)

    def query_ball_tree(self, other: Any, *args: Any, **kwargs: Any) -> Any:
        return _search((self, other), "query_ball_tree", args, kwargs)

    def count_neighbors(self, other: Any, r: Any, p: Any = 2.0) -> Any:
        return _search((self, other), "count_neighbors", (r, p), {})

    def query_pairs(self, r: Any, p: Any = 2.0, eps: Any = 0, output_type: str = "set") -> Any:
        form = "ndarray" if output_type == "set" else output_type
        pairs = _search((self,), "query_pairs", (r, p, eps, form), {})
        return {(i, j) for i, j in pairs.tolist()} if output_type == "set" else pairs

    def __getattr__(self, name: str) -> Any:
        return _refuse(self.python_type, name)


class _PythonTree(_Tree):
    python_type = KDTree


def _refuse(cls: type, name: str) -> Any:
    if not hasattr(cls, name):
        raise AttributeError(f"'{cls.__name__}' object has no attribute '{name}'")
    raise TraceError(
        f"cannot trace {cls.__name__}.{name}",
        current.location,
        cause="only the searches of a tree that the function builds are followed",
        fix="use `query`, `query_pairs` or `query_ball_point`, and compute with the points",
    )


for _function in (_source_of, _search, _refuse):  # They are run, and not interpreted.
    implements(_function)(_function)


def _made(stand_in: type, source: Any, shape: tuple[int, ...], **fields: Any) -> Any:
    n, m = shape
    return tracer().new_object(stand_in, _source=source, n=n, m=m, **fields)


def _construct(stand_in: type, data: Any, *options: Any) -> Any:
    *settings, boxsize = options
    data = as_array(data)
    if data.ndim != 2 or data.dtype.kind == "c" or not data.size:
        raise Unsupported("the points are not the rows of a real matrix")
    given = call(np.ascontiguousarray, (data, np.float64), {})
    data, (_, _, copies, _) = given.copy(), concrete(settings)
    require(np.isfinite(data), "the points are finite")
    if boxsize is not None:
        boxsize = np.broadcast_to(as_array(boxsize, np.float64), data.shape[1:]).copy()
        require((boxsize <= 0) | ((data >= 0) & (data < boxsize)), "the points are in the box")
    source = (data, (*concrete(settings), boxsize))
    return _made(
        stand_in, source, data.shape, _data=data, _given=None if copies else given, boxsize=boxsize
    )


def _constructor(stand_in: type, default_leafsize: int) -> Callable[..., Any]:
    def rule(
        data: Any,
        leafsize: Any = default_leafsize,
        compact_nodes: Any = True,
        copy_data: Any = False,
        balanced_tree: Any = True,
        boxsize: Any = None,
    ) -> Any:
        options = leafsize, compact_nodes, copy_data, balanced_tree, boxsize
        return _construct(stand_in, data, *options)

    return rule


implements(cKDTree)(_constructor(_Tree, 16))
implements(KDTree)(_constructor(_PythonTree, 10))


def _traced(tree: Any) -> Any:
    if isinstance(tree, _Tree):
        return tree
    if type(tree) not in (cKDTree, KDTree):
        raise Unsupported("the tree is not one of SciPy's")
    box = None if tree.boxsize is None else as_array(tree.boxsize.copy())
    return _made(_Tree, Pinned(tree), tree.data.shape, _data=None, boxsize=box)


def _method(name: str, tree: Any, /, *args: Any, **kwargs: Any) -> Any:
    return tracer().call(getattr(_Tree, name), [_traced(tree), *args], kwargs)


for _class in (cKDTree, KDTree):
    for _name in ("query", "query_ball_point", "query_ball_tree", "query_pairs"):
        implements(getattr(_class, _name))(partial(_method, _name))
