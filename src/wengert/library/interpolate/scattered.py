"""Interpolation among scattered points, on their triangulation or from the nearest of them."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.spatial import Delaunay, cKDTree

from wengert.library.held import held, moving_as, on_values
from wengert.library.interpolate.objects import doubles, reals
from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.spatial.simplices import corners, edges_of, find_simplex, triangulation
from wengert.library.tables import entries, spread
from wengert.library.tracer import Unsupported, tracer

Linear: Any = interpolate.LinearNDInterpolator
Nearest: Any = interpolate.NearestNDInterpolator


def _coordinates(given: Any, width: int | None = None) -> Any:
    """Points along the last axis, from such an array or from a tuple with each coordinate."""
    if isinstance(given, tuple) and len(given) == 1:
        (given,) = given
    if isinstance(given, tuple):
        return np.stack(np.broadcast_arrays(*map(reals, given)), axis=-1)
    points = reals(given)
    return points.reshape(-1, width or 1) if points.ndim == 1 else points


def _rescaled(points: Any, rescale: Any) -> dict[str, Any]:
    if not rescale:
        return {"points": points, "scale": None}
    offset, ranges = np.mean(points, axis=0), np.ptp(points, axis=0)
    scale = np.where(ranges > 0, ranges, 1.0)
    return {"points": (points - offset) / scale, "offset": offset, "scale": scale}


def _queries(interpolant: Any, args: tuple[Any, ...]) -> Any:
    width = tracer().field(interpolant, "points").shape[1]
    xi, scale = _coordinates(args, width), tracer().field(interpolant, "scale")
    if xi.shape[-1:] != (width,):
        raise ValueError("the points have the wrong number of coordinates")
    return xi if scale is None else (xi - tracer().field(interpolant, "offset")) / scale


def _table(points: Any, values: Any) -> Any:
    if points.ndim != 2 or as_array(values).shape[:1] != points.shape[:1]:
        raise ValueError("there is not one value for each point")
    return as_array(values)


@implements(Linear)
def _linear(points: Any, values: Any, fill_value: Any = np.nan, rescale: Any = False) -> Any:
    if type(points) is Delaunay and not rescale:
        fields = {"tri": points, "points": tracer().field(points, "_points"), "scale": None}
    else:
        fields = _rescaled(_coordinates(points), rescale)
        fields["tri"] = triangulation(fields["points"])
    values = doubles(_table(fields["points"], values))
    return tracer().new_object(
        Linear,
        **fields,
        values=values.reshape(len(values), -1),
        values_shape=values.shape[1:],
        is_complex=values.dtype.kind == "c",
        fill_value=as_array(fill_value, values.dtype)[()],
    )


def _call(interpolant: Any, *args: Any) -> Any:
    """The corners of a simplex weigh as much as the barycentric coordinates of the point."""
    if type(interpolant) is not Linear:
        raise Unsupported("only linear interpolation has a derivative by the point")
    mesh, values, shape, fill = (
        tracer().field(interpolant, name)
        for name in ("tri", "values", "values_shape", "fill_value")
    )
    xi = _queries(interpolant, args)
    rows = xi.reshape(-1, xi.shape[-1])
    which = find_simplex(mesh, rows)
    is_inside, which = (which >= 0)[:, None], np.maximum(which, 0)
    simplices = corners(mesh, which)
    edges = np.where(is_inside[..., None], edges_of(simplices), np.eye(rows.shape[1]))
    steps = np.where(is_inside, rows - simplices[:, -1], 0)
    weights = np.linalg.solve(edges, steps[..., None])
    weights = np.concatenate([weights, 1 - np.sum(weights, axis=1, keepdims=True)], axis=1)
    samples = entries(values, entries(tracer().field(mesh, "simplices"), which))
    found = np.where(is_inside, np.sum(weights * samples, axis=1), fill)
    return found.reshape((*xi.shape[:-1], *shape))


implements(Linear.__call__)(_call)


@implements(Nearest)
def _nearest(x: Any, y: Any, rescale: Any = False, tree_options: Any = None) -> Any:
    if tree_options is not None:
        raise Unsupported("the tree has options")
    fields = _rescaled(_coordinates(x), rescale)
    values, tree = _table(fields["points"], y), tracer().call(cKDTree, [fields["points"]])
    return tracer().new_object(Nearest, **fields, tri=None, values=values, tree=tree)


def _query(tree: Any, xi: Any, options: Any) -> Any:
    return tree.query(xi, **dict(options))[1]


@implements(Nearest.__call__)
def _call_nearest(interpolant: Any, *args: Any, **options: Any) -> Any:
    values, tree = (tracer().field(interpolant, name) for name in ("values", "tree"))
    xi = _queries(interpolant, args)
    numbers = as_array(tracer().call(_query, [tree, xi, tuple(options.items())]))
    found = entries(values, np.minimum(numbers, len(values) - 1))
    found = as_array(found, values.dtype if values.dtype.kind == "c" else np.float64)
    return np.where(spread(numbers < len(values), values.ndim - 1), found, np.nan)


def _cubic(points: Any, values: Any, xi: Any, fill_value: Any, rescale: Any) -> Any:
    """The interpolated values, and the weight in them of each given one."""
    found = interpolate.griddata(points, values, xi, "cubic", fill_value, rescale)
    cardinal = interpolate.CloughTocher2DInterpolator(
        points, np.eye(len(points)), fill_value=0, tol=1e-11, rescale=rescale
    )
    return found, cardinal(xi)


@implements(interpolate.griddata)
def _griddata(
    points: Any,
    values: Any,
    xi: Any,
    method: Any = "linear",
    fill_value: Any = np.nan,
    rescale: Any = False,
) -> Any:
    """Cubic interpolation is linear in the values, and has a derivative by those alone."""
    points = _coordinates(points)
    if points.shape[-1] == 1 or method not in ("linear", "nearest", "cubic"):
        raise Unsupported("it is not given points in a plane or a space")
    if method == "linear":
        return _call(_linear(points, values, fill_value, rescale), xi)
    if method == "nearest":
        return _call_nearest(_nearest(points, values, rescale), xi)
    values, xi = doubles(_table(points, values)), _coordinates(xi, points.shape[1])
    label = "cubic griddata by anything but its values"
    found, weights = on_values(label, _cubic, points, held(values), xi, fill_value, rescale)
    return moving_as(found, np.tensordot(weights, values, 1))
