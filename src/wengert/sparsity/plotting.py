"""`plot_sparsity`: a picture of a pattern and its colouring."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from wengert.primitives.patterns import Indices, Pattern
from wengert.sparsity import reports
from wengert.sparsity.colouring import Colouring, colour_hessian, colour_jacobian

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELL = 2  # The least pixels along a cell. Smaller ones would be lost when the image is resampled.
_MOST_OBLONG = 4  # Beyond this ratio of its sides, a matrix is stretched to fill the axes.


def plot_sparsity(
    pattern: Any,
    *,
    mode: Literal["auto", "forward", "reverse"] = "auto",
    symmetric: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw each entry of a pattern in the colour of the product that yields it.

    `pattern` is a sparse matrix, whose stored entries count, or an array, whose nonzero ones do.
    It is coloured as a Jacobian in this `mode`, or mirrored and coloured as a Hessian if
    `symmetric`. It may also be a function from `jacobian`, `hessian` or `prepare`, whose latest
    sparse result is drawn. In a two-sided colouring, the reverse products are the dark ones.
    """
    try:
        from matplotlib import pyplot, ticker
    except ImportError as error:
        raise ImportError("plot_sparsity needs matplotlib: pip install 'wengert[plot]'") from error

    entries, colouring = _coloured(pattern, mode, symmetric)
    m, n = (max(extent, 1) for extent in entries.shape)
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    products, palette = _products(entries, colouring), _palette(colouring)
    image = ax.imshow(
        np.zeros((1, 1, 4)),
        extent=(-0.5, n - 0.5, m - 0.5, -0.5),
        origin="upper",
        aspect="equal" if max(m, n) <= _MOST_OBLONG * min(m, n) else "auto",
        interpolation="nearest",
    )
    ax.set(xlim=(-0.5, n - 0.5), ylim=(m - 0.5, -0.5), title=_title(colouring))
    ax.spines[:].set_position(("outward", 3))  # Or the frame would hide a dense first row.
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5], integer=True))

    def paint(ax: Axes) -> None:
        """Only what is in view, so that zooming in shows single entries."""
        rows, top, bottom, height = _cells(entries.rows, m, ax.get_ylim(), ax.bbox.height)
        columns, left, right, width = _cells(entries.columns, n, ax.get_xlim(), ax.bbox.width)
        is_seen = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        cells = np.full((height, width), -1)
        cells[rows[is_seen], columns[is_seen]] = products[is_seen]
        image.set_data(palette[cells])
        image.set_extent((left, right, bottom, top))

    ax.apply_aspect()
    paint(ax)
    ax.callbacks.connect("xlim_changed", paint)
    ax.callbacks.connect("ylim_changed", paint)
    return ax


def _coloured(given: Any, mode: str, symmetric: bool) -> tuple[Pattern, Colouring]:
    from scipy import sparse

    if hasattr(given, "_captures"):
        if mode != "auto" or symmetric:
            raise TypeError("a function has its own colouring, and takes no mode or symmetric")
        return reports.latest(given)
    is_sparse = bool(sparse.issparse(given))
    matrix: Any = given if is_sparse else np.asarray(given)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biufc":
        raise TypeError(
            "plot_sparsity takes a matrix, or a function from jacobian, hessian or prepare, "
            f"not {type(given).__name__} of shape {matrix.shape}"
        )
    if symmetric and (mode != "auto" or matrix.shape[0] != matrix.shape[1]):
        raise ValueError("a symmetric pattern must be square, and has no mode")
    where: Any = matrix.tocoo().coords if is_sparse else matrix.nonzero()
    ones = sparse.csr_array((np.ones(len(where[0]), bool), where), matrix.shape)
    pattern = Pattern(matrix.shape, *(ones + ones.T if symmetric else ones).tocoo().coords)
    return pattern, colour_hessian(pattern) if symmetric else colour_jacobian(pattern, mode)


def _products(pattern: Pattern, colouring: Colouring) -> Indices:
    """The number of the product that yields each entry, with the forward ones first."""
    m, n = pattern.shape
    in_reverse = colouring.sources - colouring.forward * m
    return np.where(in_reverse < 0, colouring.sources // m, colouring.forward + in_reverse // n)


def _palette(colouring: Colouring) -> Indices:
    """RGBA for each product, and a last that is clear."""
    from matplotlib import colormaps

    k = np.arange(colouring.forward + colouring.reverse)
    if len(k) <= 10:
        shades = colormaps["tab10"](k)
    else:  # Steps of the golden ratio keep neighbours apart, however many there are.
        shades = colormaps["turbo"](0.05 + 0.9 * (k * (5**0.5 - 1) / 2 % 1))
    if colouring.forward:
        shades[colouring.forward :, :3] *= 0.5
    return np.vstack([shades, np.zeros(4)])


def _cells(
    indices: Indices, extent: int, view: tuple[float, float], pixels: float
) -> tuple[Indices, float, float, int]:
    """Along one axis: the cell of each index, the two edges of the image, and how many cells."""
    first, last = (int(np.clip(round(x), 0, extent - 1)) for x in sorted(view))
    span = last + 1 - first
    count = min(span, max(1, int(pixels / _CELL)))
    return (indices.astype(np.int64) - first) * count // span, first - 0.5, last + 0.5, count


def _title(colouring: Colouring) -> str:
    sides = {"forward": colouring.forward, "reverse": colouring.reverse}
    counts = " and ".join(f"{count} {side}" for side, count in sides.items() if count)
    return f"{counts or 'no'} product{'s' * (sum(sides.values()) != 1)}"
