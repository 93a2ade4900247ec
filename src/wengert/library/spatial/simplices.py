"""Delaunay triangulations, convex hulls and Voronoi diagrams.

Qhull chooses which points are joined. Volumes, normals and centres are formulas in those points.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, Delaunay, Voronoi

from wengert.library.held import Pinned, held, moving_as, on_held, on_values
from wengert.library.operands import as_array, atom
from wengert.library.preconditions import require
from wengert.library.registry import call, implements
from wengert.library.tables import entries
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete, new_scalar

_CHOICES = {"simplices", "neighbors", "coplanar", "nsimplex", "ridge_points", "point_region"}
_LISTS = {"ridge_vertices", "regions"}


def _state(cls: type, points: Any, options: Any) -> Any:
    made = cls(points.copy(), **dict(options))  # Or the points could not be written afterwards.
    return tuple(vars(made)[name] for name in _names(cls))


@cache
def _names(cls: type) -> list[str]:
    return list(vars(cls(np.array([[0, 0], [3, 0], [0, 2], [2, 3]]))))


def _construct(cls: type, points: Any, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The points, and SciPy's fields. Those that are not choices have no derivative yet."""
    points = as_array(points)
    if points.dtype.kind == "c" or options.get("incremental") or "_points" not in _names(cls):
        raise Unsupported("the points are complex, or more are to be added")
    points = call(np.ascontiguousarray, (points, np.float64), {})  # As SciPy's, it may be no copy.
    settings = tuple((name, concrete(x)) for name, x in options.items())
    label = f"this part of a {cls.__name__}"
    state = dict(zip(_names(cls), on_values(label, _state, cls, points, settings)))
    for name in state.keys() & (_CHOICES | _LISTS):
        state[name] = held(state[name])
    low, high = np.min(points, axis=0), np.max(points, axis=0)
    state |= {"_points": points, "min_bound": low, "max_bound": high}
    state |= {"npoints": points.shape[0], "ndim": points.shape[1]}
    return points, state


@implements(Delaunay)
def triangulation(
    points: Any, furthest_site: Any = False, incremental: Any = False, qhull_options: Any = None
) -> Any:
    options = {"furthest_site": furthest_site, "qhull_options": qhull_options}
    points, state = _construct(Delaunay, points, incremental=incremental, **options)
    return tracer().new_object(Delaunay, _first_points=held(points), **state)


def _require_unmoved(mesh: Any) -> None:
    """SciPy computes `transform` when it is first needed, and keeps it if the points then move."""
    if not tracer().is_old(mesh) and "_first_points" in vars(mesh):
        require(mesh._first_points == mesh._points, "the points of a mesh have not been written")


def _located(state: Any, xi: Any, *options: Any) -> Any:
    if isinstance(state, Pinned):
        return state.thing.find_simplex(xi, *options)
    mesh = object.__new__(Delaunay)
    vars(mesh).update(state)
    return mesh.find_simplex(xi, *options)


@implements(Delaunay.find_simplex)
def find_simplex(mesh: Any, xi: Any, bruteforce: Any = False, tol: Any = None) -> Any:
    if type(mesh) is not Delaunay or (tracer().is_old(mesh) and mesh._qhull is not None):
        raise Unsupported("the triangulation may change, or was made by code that has no rule")
    _require_unmoved(mesh)
    state = Pinned(mesh) if tracer().is_old(mesh) else tuple(vars(mesh).items())
    return on_held(_located, state, as_array(xi), bruteforce, tol)


def corners(mesh: Any, which: Any = None) -> Any:
    """The points of all the simplices, or of some."""
    _require_unmoved(mesh)
    simplices = tracer().field(mesh, "simplices")
    chosen = simplices if which is None else entries(simplices, which)
    return entries(tracer().field(mesh, "_points"), chosen)


def edges_of(simplices: Any) -> Any:
    """As columns, from the last corner to each other one."""
    return (simplices[..., :-1, :] - simplices[..., -1:, :]).mT


@implements(Delaunay.transform.fget)  # type: ignore[attr-defined]
def _transform(mesh: Any) -> Any:
    simplices = corners(mesh)
    return np.concatenate([np.linalg.inv(edges_of(simplices)), simplices[:, -1:]], axis=1)


def _asked(state: Any, name: str) -> Any:
    made = object.__new__(state[0])
    vars(made).update(state[1])
    return getattr(made, name)


def _chosen(name: str, thing: Any) -> Any:
    """A property that follows from the choices."""
    return on_held(_asked, (type(thing), tuple(vars(thing).items())), name)


for _class, _name in [
    (ConvexHull, "vertices"),
    (Delaunay, "convex_hull"),
    (Delaunay, "vertex_neighbor_vertices"),
    (Delaunay, "vertex_to_simplex"),
]:
    implements(getattr(_class, _name).fget)(partial(_chosen, _name))
for _class in (ConvexHull, Delaunay, Voronoi):
    implements(vars(_class)["points"].fget)(lambda thing: tracer().field(thing, "_points"))


def _as_float(value: Any, formula: Any) -> Any:
    return new_scalar(atom(moving_as(value, formula)), python=True)


@implements(ConvexHull)
def _hull(points: Any, incremental: Any = False, qhull_options: Any = None) -> Any:
    if qhull_options is not None:
        raise Unsupported("Qhull's options may move the points")
    points, state = _construct(ConvexHull, points, incremental=incremental)
    facets, width = entries(points, state["simplices"]), points.shape[1]
    edges, outwards = edges_of(facets), held(state["equations"])[:, :-1]
    # With Qhull's normal beside its edges, a facet has a matrix whose last dual vector is normal.
    frames = np.concatenate([edges, outwards[..., None]], axis=-1)
    volumes = abs(np.linalg.det(frames))
    is_sliver = volumes <= 1e-14 * np.max(volumes)
    normals = np.linalg.inv(np.where(is_sliver[:, None, None], np.eye(width), frames))[:, -1]
    lengths = np.linalg.norm(normals, axis=-1)
    normals = np.where(is_sliver[:, None], outwards, normals / lengths[:, None])
    areas = np.where(is_sliver, 0, volumes * lengths) / math.factorial(width - 1)
    heights = np.sum(normals * facets[:, 0], axis=-1)
    cones = areas * (heights - normals @ held(np.mean(points, axis=0))) / width
    planes = np.concatenate([normals, -heights[:, None]], axis=-1)
    state["equations"] = moving_as(state["equations"], planes)
    state["area"] = _as_float(state["area"], np.sum(areas))
    state["volume"] = _as_float(state["volume"], np.sum(cones))
    return tracer().new_object(ConvexHull, **state)


def _sites_of_vertices(points: Any, furthest_site: Any) -> Any:
    """For each vertex, as many of the points that it is equally far from as make a simplex."""
    diagram = Voronoi(points, furthest_site)
    sites: list[set[int]] = [set() for _ in diagram.vertices]
    for pair, vertices in zip(diagram.ridge_points, diagram.ridge_vertices):
        for vertex in vertices:
            if vertex >= 0:
                sites[vertex].update(pair)
    count = points.shape[1] + 1
    is_simple = [len(found) == count for found in sites]
    return np.array([sorted(found)[:count] for found in sites]), np.array(is_simple)


@implements(Voronoi)
def _voronoi(
    points: Any, furthest_site: Any = False, incremental: Any = False, qhull_options: Any = None
) -> Any:
    """A vertex with more points around it splits as they move, and so has no derivative."""
    if qhull_options is not None:
        raise Unsupported("Qhull's options may move the points")
    options = {"furthest_site": furthest_site, "incremental": incremental}
    points, state = _construct(Voronoi, points, **options)
    sites, is_simple = on_held(_sites_of_vertices, points, furthest_site)
    simplices = entries(points, sites)
    edges = np.where(is_simple[:, None, None], edges_of(simplices).mT, np.eye(points.shape[1]))
    reach = np.linalg.solve(edges, np.sum(edges * edges, axis=-1, keepdims=True) / 2)[..., 0]
    centres = simplices[:, -1] + reach
    state["vertices"] = moving_as(state["vertices"], centres, is_simple[:, None])
    return tracer().new_object(Voronoi, **state)
