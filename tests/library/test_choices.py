"""Functions in which compiled code chooses, and a formula in its choice has the derivative."""

import numpy as np
import pytest
import scipy.linalg
from rule_checks import Case, first_order, matches_numpy, normal, rule_test, second_order, uniform
from scipy import interpolate, ndimage, optimize, signal, sparse, spatial, stats
from scipy.sparse import csgraph

import wengert as wg

SITES = np.random.default_rng(0).uniform(-1, 2, (12, 2))
HEIGHTS = np.sin(SITES).sum(axis=1)
TREE = spatial.KDTree(SITES)
SHEET = interpolate.LinearNDInterpolator(SITES, HEIGHTS, fill_value=0)
SURROGATE = interpolate.RBFInterpolator(SITES, HEIGHTS)
TURNING = np.array([[1.0, 4, 0, 1], [-1, 1, 1, 0], [0, 0, -3, 1], [1, 0, 0, 5]])


def neighbours(points, x):
    tree = spatial.cKDTree(points, boxsize=1)
    near = sum(points[i] @ points[j] for i, j in tree.query_pairs(0.3))
    capped = tree.query(x, k=2, p=3, distance_upper_bound=0.3)[0]
    ball = points[tree.query_ball_point(x[0], 0.4)]
    return np.minimum(capped, 1), near * 1.0, ball.sum(), TREE.query(x[0])


def hull(points):
    found = spatial.ConvexHull(points)
    return found.volume, found.area, found.equations.sum(axis=0), found.points[found.vertices].sum()


def cells(points):
    mesh = spatial.Delaunay(points)
    centres = spatial.Voronoi(points).vertices
    return mesh.points[mesh.simplices].prod(axis=1).sum(), np.tanh(centres).sum()


def gridded(values, xi):
    linear = interpolate.griddata(
        SITES + xi[0] / 99, values, xi, fill_value=values[0], rescale=True
    )
    nearest = interpolate.griddata(tuple(SITES.T), values, tuple(xi.T), "nearest")
    return linear, nearest, SHEET(*xi[0])


def radial(centres, values, x):
    options = {"kernel": "multiquadric", "epsilon": 2 + x[0, 0], "smoothing": x[0, 1]}
    return interpolate.RBFInterpolator(centres, values, **options)(x), SURROGATE(x)


def ranks(image):
    padded = ndimage.maximum_filter(image, (2, 3), mode="constant", cval=image[0, 0] + 0.5)
    spread = ndimage.generic_filter(image, lambda w, k: k * w.var(), 2, extra_arguments=(3,))
    return padded, spread, signal.medfilt2d(image), ndimage.grey_opening(image, size=(2, 2))


def spectra(image, widths):
    half = np.fft.rfft2(image)
    return ndimage.fourier_shift(half, widths, n=4), ndimage.fourier_gaussian(half, widths[0], 4)


def peaks(x):
    x = x / 9 + [0, 1, 3, 2, 1, 4, 2, -1]
    found, properties = signal.find_peaks(x, height=0, threshold=0, prominence=0, width=0)
    return *properties.values(), signal.peak_widths(x, found, 0.8)[0]


def routes(weights):
    ends = np.int32([[0, 1, 2, 0, 3, 1], [1, 2, 3, 2, 0, 0]])  # SciPy 1.16 takes no wider ones.
    roads = sparse.csr_array((weights, (ends[0], ends[1])), shape=(4, 4))
    dense = csgraph.shortest_path(roads.toarray())
    return (
        dense,
        *csgraph.dijkstra(roads, False, 0, True),
        csgraph.minimum_spanning_tree(roads).sum(),
    )


def expectations(p):
    tail = stats.gamma(p[0], scale=p[1]).expect(lambda x: p[1] * x, lb=p[0], conditional=True)
    return tail, stats.multivariate_normal(p, np.diag(p)).logpdf([1, 2])


def active_sets(a, b):
    fit = optimize.lsq_linear(a, b, bounds=(-0.2, 0.2 + a[0, 0] ** 2), method="bvls")
    return *optimize.nnls(a, b), fit.x, fit.cost


def invariant_subspace(a):
    t, z, count = scipy.linalg.schur(a / 9 + TURNING, sort="rhp")
    return np.diag(t), z[:, :3] @ z[:, :3].T, count


def banded(band):
    some = scipy.linalg.eigvals_banded(band, lower=True, select="i", select_range=(1, 2))
    w, v = scipy.linalg.eig_banded(band)
    return some, w, v * v


test_rule = rule_test(
    [
        Case("query", lambda x: spatial.KDTree(x).query(x, 2)[0], normal(5, 2)),
        Case("median", lambda x: ndimage.median_filter(x, 3), normal(6, dtype=np.float32)),
    ]
)

CASES = [
    Case("neighbours", neighbours, uniform(0.1, 0.9, 6, 2), uniform(0, 1, 3, 2)),
    Case("hull", hull, normal(7, 3)),
    Case("cells", cells, normal(6, 2)),
    Case("gridded", gridded, normal(12), uniform(0, 1, 4, 2)),
    Case("cubic", lambda y: interpolate.griddata(SITES, y, [0.4, 0.6], "cubic"), normal(12)),
    Case("radial", radial, normal(5, 2), normal(5, dtype=complex), uniform(0, 1, 3, 2)),
    Case("ranks", ranks, normal(3, 4)),
    Case("spectra", spectra, normal(3, 4), uniform(0, 1, 2)),
    Case("peaks", peaks, normal(8)),
    Case("routes", routes, uniform(0.2, 2, 6)),
    Case("expectations", expectations, uniform(2, 3, 2)),
    Case("active_sets", active_sets, normal(6, 3), normal(6)),
    Case("hessenberg", lambda a: scipy.linalg.hessenberg(a, True), normal(4, 4, dtype=complex)),
    Case("schur", lambda a: [x * x for x in scipy.linalg.schur(a / 9 + TURNING)], normal(4, 4)),
    Case("sorted_schur", invariant_subspace, normal(4, 4)),
    Case("banded", banded, normal(3, 5)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_value_and_derivatives(case):
    for check in (matches_numpy, first_order, second_order):
        if (case.name, check) != ("cubic", first_order):  # SciPy's own iteration stops at 1e-6.
            check(case, np.random.default_rng(1))


def test_cubic_griddata_reproduces_a_plane():
    def at_point(slopes):
        return interpolate.griddata(SITES, SITES @ slopes, [0.4, 0.6], "cubic")[0]

    np.testing.assert_allclose(wg.grad(at_point)(np.ones(2)), [0.4, 0.6])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: interpolate.griddata(SITES, HEIGHTS, x[0] / 9, "cubic").sum(),
        lambda x: spatial.Delaunay(x).equations.sum(),
        lambda x: spatial.KDTree(x).sparse_distance_matrix(TREE, 9).sum(),
        lambda x: scipy.linalg.schur(x[:2], output="complex")[0].real.sum(),
        lambda x: signal.lti([x[0, 0] - SITES[0, 0], 1], [1, 2, 3]).step(T=[0, 1])[1][1],
    ],
)
@pytest.mark.filterwarnings("ignore:Badly conditioned")
def test_what_has_no_formula_is_refused(function):
    with pytest.raises(wg.TraceError):
        wg.grad(function)(SITES)


def test_a_vertex_that_splits_has_no_derivative():
    square = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    assert np.isnan(wg.grad(lambda x: spatial.Voronoi(x).vertices.sum())(square)).any()


def test_a_loop_of_searches_is_kept():
    def walk(x):
        for _ in range(9):
            x = x + 0.1 * TREE.query(x)[0]
        return x.sum()

    assert "kept as a loop" in wg.explain(wg.prepare(wg.grad(walk), np.ones(2), backend="numpy"))


@pytest.mark.parametrize("dist", [stats.dgamma, stats.dweibull])
def test_two_sided_distributions_have_a_slope_at_the_median(dist):
    assert wg.grad(lambda x: dist.cdf(x, 1.0, loc=2.0))(2.0) == pytest.approx(0.5)
    assert wg.grad(lambda q: dist.ppf(q, 1.0))(0.5) == pytest.approx(2.0)


def test_points_may_move_once_they_are_meshed():
    def area(stretch):
        points = SITES.copy()
        triangles = spatial.Delaunay(points).simplices
        points[:, 1] *= stretch
        return np.sum(abs(np.linalg.det(np.diff(points[triangles], axis=1)))) / 2

    assert wg.grad(area)(1.5) == pytest.approx(spatial.ConvexHull(SITES).volume)


@pytest.mark.parametrize(
    ("build", "use"),
    [
        (spatial.KDTree, lambda tree: tree.query([0.5, 0.5])[0]),
        (spatial.Delaunay, lambda mesh: mesh.transform.sum()),
    ],
)
def test_what_is_stale_once_its_points_have_moved_is_refused(build, use):
    def f(scale):
        points = scale * SITES
        before = use(made := build(points))
        points += 0.1
        return before + use(made)

    with pytest.raises(wg.TraceError):
        wg.grad(f)(1.0)
