"""pandas objects as data: values, labels and dtypes are pandas' own, or the call is refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.optimize
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_copy_on_write = pytest.mark.skipif(pd.__version__ < "3", reason="views are written through")

P = np.array([0.7, -0.4])


def frame(seed=0, index=None):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=12) for name in "aby"}
    columns |= {"t": np.linspace(0, 2, 12), "n": rng.integers(1, 9, 12), "site": list("uvw") * 4}
    columns["gappy"] = np.where(np.arange(12) % 5 == seed % 5, np.nan, rng.normal(size=12))
    return pd.DataFrame(columns, index)


def model(p, t):
    return p[0] * np.exp(p[1] * t)


def losses(p, df):
    r = p[0] * df.t + p[1] - df.y
    return np.sum((model(p, df["t"]) - df.y) ** 2), r.pow(2).mean(), r.abs().sum() / len(df), r


def products(p, df):
    x, w = df[["a", "b"]], p[0] * df[["b", "a"]].mean()
    return x.values @ p, x @ p, x.dot(w), (x @ p) @ x, x.T @ x @ p, df.a @ (p[1] * df.b)


def missing_values(p, df):
    r = model(p, df.t) - df.gappy
    skipping = r.sum(), np.sum(r), np.mean(r), r.std(), np.std(r), r.var(), r.max(), r.prod()
    return (
        *skipping,
        r.median(),
        r.count(),
        r.cumsum(),
        r.fillna(0),
        r.dropna(),
        float(r[r > 9].mean()),
    )


def neighbours(p, df):
    r = model(p, df.t)
    as_arrays = np.diff(r), np.unwrap(40 * r)
    return r.diff(), r - r.shift(2), r.shift(-1, fill_value=0), r.clip(0.4, 0.6), *as_arrays


def selections(p, df):
    r, late = model(p, df.t), df.t > 0.5
    picked = r[late] - df.y[late], r.iloc[::3], r.head(4), r.where(df.a > 0, 0), r.iloc[-1]
    return *picked, p[0] * df.loc[late, "a"], p * df[["a", "n"]].iloc[2], p[1] * df.iloc[3, 0]


def frames(p, df):
    x = df[["a", "n"]] * p
    x["c"] = x.a * df.y
    return x, x.sum(axis=1), np.tanh(x).mean(), x.sub(df.t, axis=0), x - x.mean(), x.to_numpy()


def through_numpy(p, df):
    r, total = model(p, df.t), np.zeros(12)
    total[:] = r * df.y
    total[2:] += r.iloc[2:]
    np.add.at(total, df.n, r)
    total += r  # NumPy makes it a Series.
    special = scipy.special.expit(r), scipy.stats.norm.logpdf(df.y, r, 2.0).sum()
    plain = np.dot(r, df.y), np.where(df.a > 0, r, 0), np.linalg.norm(r), np.polyval(p, df.t)
    return *special, *plain, total, np.column_stack([r, df.a]), np.trapezoid(r, df.t)


def loops(p, df):
    total = 0.0
    for i in range(len(df)):
        total = p[1] * total + df.y.iloc[i] * df.iloc[i, 0]
    for _, row in df[["a", "t"]].iterrows():
        total += model(p, row["t"]) * row.a
    for row in df[["y", "n"]].itertuples():
        total += p[0] ** row.n * row.y
    for t, y in zip(df.t, df.y):
        total += (model(p, t) - y) ** 2
    for k, name in enumerate(["a", "b"]):
        total += (p[k] * df[name]).sum()
    return (total,)


def labels(p, df):
    r = model(p, df.t)
    return r[3], r.loc[2:5], r[[7, 1]], r.iloc[1:] - r.iloc[:-1], r + df.y.iloc[::-1], df.at[4, "a"]


def left_to_pandas(p, df):
    means, kept = df.groupby("site").y.transform("mean"), df[df.site == "u"].sort_values("a")
    rows = sum(p[0] * row.a for _, row in df.head(2).iterrows() if row.site != "w")
    means += df.n.map(lambda n: "u" * n).str.len() + df.site.apply(lambda s: ord(s))
    return p[0] * means - df.y, model(p, kept.t), rows, sum(p[1] * df[c] for c in df.columns[:2])


def applied(p, df):
    by_row = df[["t", "y"]].apply(lambda row: model(p, row.t) - row["y"], axis=1)
    return by_row, df.t.apply(lambda t: model(p, t)), (p[0] * df.a).map(abs), by_row.apply(np.exp)


def narrow(p, df):
    x = df.a.astype(np.float32)
    return x * np.float64(2), (p[0] * df.n / 2).astype(float), (df.n > 2) & (df.a < 0), df.n // 0


def made(p, df):
    r = pd.Series(model(p, df.t.values), index=df.index, name="r")
    r -= df.y
    return r, pd.DataFrame({"r": r, "t": df.t * p[0]}).assign(u=r**2), r.reset_index(drop=True)


def new_columns(p, df):
    d = df.copy()
    d["fit"] = model(p, d["t"])
    d = d.assign(error=lambda x: x.fit - x.y).iloc[2:]
    return d.error, d[d.a > 0].error.pipe(np.square)


def text_comes_along(p, df):
    d = df[df.site != "u"].copy()
    d["fit"] = model(p, d.t)
    levels = df.site.map({"u": p[0], "v": p[1]}), df.n.map(pd.Series({3: p[0], 5: p[1]}))
    return d.fit[d.site == "v"], d.fit * d.site.nunique(), *levels


def groups(p, df):
    d, r = df.assign(r=model(p, df.t) - df.gappy), p[0] * df.gappy
    kinds = df.site.astype("category").cat.add_categories("z")
    by_two = d.groupby(["site", df.n > 4], sort=False)["r"].sum()
    spread = r.groupby(df.n.where(df.a > 0)).transform("mean")
    return d.groupby("site").r.mean(), by_two, spread, r.groupby(kinds, observed=False).mean()


NATIVE = [
    new_columns,
    losses,
    products,
    missing_values,
    neighbours,
    selections,
    frames,
    through_numpy,
    loops,
]
NATIVE += [labels, applied, pytest.param(made, marks=needs_copy_on_write)]


def total(results):
    return sum(np.nansum(np.sin(np.asarray(r, float))) for r in results)


def differences(function, *args):
    return [(function(P + h, *args) - function(P - h, *args)) / 2e-6 for h in 1e-6 * np.eye(2)]


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, rtol=1e-12)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-12)
    else:
        assert_allclose(found, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("function", [*NATIVE, left_to_pandas, text_comes_along, groups, narrow])
def test_values_labels_and_gradient(function):
    def both(p, df):
        results = function(p, df)
        return total(results), results

    for df in frame(), frame(1, np.random.default_rng(0).permutation(12)):
        if function is labels:
            df = df.sort_index(ascending=df.index[0] == 0)
        gradient, results = wg.jit(wg.grad(both, has_aux=True), backend="numpy")(P, df)
        for found, expected in zip(results, function(P, df), strict=True):
            assert_same(found, expected)
        assert_allclose(gradient, differences(lambda *a: both(*a)[0], df), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("function", NATIVE)
def test_a_prepared_call_runs_no_pandas_and_is_never_stale(function):
    def loss(p, df):
        return total(function(p, df))

    df = frame()
    prepared = wg.prepare(wg.grad(loss), P, df, backend="numpy")
    assert "opaque" not in wg.explain(prepared).lower()
    df.loc[3, "y"], df["t"] = 5.0, df.t[::-1].to_numpy()
    for data in df, frame(2).iloc[:, [1, 0, 2, 3, 4, 5, 6]]:
        assert_allclose(prepared(P, data), differences(loss, data), rtol=1e-6, atol=1e-8)


@pytest.mark.filterwarnings("error::wengert.RetraceWarning")
def test_what_pandas_computes_needs_no_new_trace():
    def loss(p, df):
        return total([model(p, df.a.rolling(3).mean()), (p[0] * df.y).groupby(df.site).sum()])

    prepared = wg.prepare(wg.grad(loss), P, df := frame(), backend="numpy")
    for k in range(8):
        df.loc[k, ["a", "site"]] = 2.0, "w"
        assert_allclose(prepared(P, df), differences(loss, df), rtol=1e-6)


def test_columns_of_other_things_keep_their_dtypes():
    def fitted(p, df):
        d = df.assign(fit=p[0] * df.t)[df.a > 0]
        return d.fit.sum(), d

    df = frame().assign(day=pd.date_range("2020", periods=12), n=lambda d: d.n.astype("Int64"))
    df = df.assign(kind=df.site.astype("category"), thing=df.site.astype(object))
    prepared = wg.jit(wg.grad(fitted, has_aux=True), backend="numpy")
    for _ in range(2):
        assert_same(prepared(P, df)[1], fitted(P, df)[1])
        df.loc[6, ["site", "kind", "thing"]] = "v"


@pytest.mark.parametrize("look", [lambda d: d.groupby("n"), lambda d: d.rolling(2, min_periods=1)])
def test_groups_and_windows_see_a_later_change(look):
    def last(p, df):
        seen = look(d := df.copy())
        d["a"] = 2 * d.a
        return p[0] * seen["a"].mean().iloc[-1]

    assert_allclose(wg.grad(last)(P, frame()), differences(last, frame()), rtol=1e-6)


def test_loops_over_rows_stay_loops():
    prepared = wg.prepare(wg.grad(lambda p, df: loops(p, df)[0]), P, frame(), backend="numpy")
    assert wg.explain(prepared).count("kept as a loop") == 4


def misfit(p, t, y):
    return ((model(p, t) - y) ** 2).sum()


@pytest.mark.filterwarnings("error::wengert.RetraceWarning")
def test_batches_need_no_new_trace_and_other_labels_are_aligned():
    df = frame()
    prepared = wg.prepare(wg.grad(misfit), P, df.t.iloc[[0, 1, 2, 3]], df.y.iloc[[0, 1, 2, 3]])
    pairs = [(df.t.iloc[k], df[c].iloc[k]) for c in "aby" for k in np.arange(12).reshape(3, 4)]
    for t, y in *pairs, (df.t[:4], df.y[3::-1]), (df.t[:4], df.y[2:6]), (df.t, df.n):
        assert_allclose(prepared(P, t, y), differences(misfit, t, y), rtol=1e-6)


def edits_between_reads(p, df):
    first = p[0] * df.a.sum() * p[1]
    df.loc[2, "a"] += 1.0
    scaled = df[["a", "b"]].copy()
    scaled.iloc[0, 1] = 7.0
    scaled.fillna(0, inplace=True)
    return first + ((scaled @ p) ** 2).sum()


def test_the_function_may_edit_its_frames():
    df, plain, prepared = frame(), frame(), wg.jit(wg.grad(edits_between_reads))
    for _ in range(3):
        expected = differences(lambda p: edits_between_reads(p, plain.copy()))
        edits_between_reads(P, plain)
        assert_allclose(prepared(P, df), expected, rtol=1e-6)
        pd.testing.assert_frame_equal(df, plain)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize(
    "edit",
    [
        lambda x: x.__iadd__(1),
        lambda x: np.add.at(x, [0], 1.0),
        lambda x: np.multiply(x, 2, out=x),
        lambda x: np.random.default_rng(0).shuffle(x),
        lambda x: x.array.__setitem__(0, 5.0),
        lambda x: x.pipe(lambda y: y.__imul__(3)),
    ],
)
def test_no_edit_of_a_computed_series_is_lost(edit):
    def first(p, df):
        edit(x := 2 * df.a)
        return p[0] * x.iloc[0]

    assert_allclose(wg.grad(first)(P, frame()), differences(first, frame()), rtol=1e-6)


def test_a_capture_that_begins_again_does_not_confuse_what_pandas_has_given():
    def mixed(p, df):
        first = p[0] * df.a + p[1] * df.y.rolling(2, min_periods=1).mean() * df.sort_values("a").b
        return first.sum() * df.t.transform(lambda column: 2 * column).sum()

    assert_allclose(wg.grad(mixed)(P, frame()), differences(mixed, frame()), rtol=1e-6)


def test_a_wide_frame():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 40)))
    gradient = wg.jit(wg.grad(lambda w: (x @ w).sum()))
    for _ in range(2):
        assert_allclose(gradient(np.ones(40)), x.sum())
        x.iloc[2, 5] += 1


def test_fitting():
    def decay(t, a, k):
        return a * np.exp(k * t)

    df = frame()
    df["y"] = model(P, df.t) + 0.01 * df.a
    expected = scipy.optimize.curve_fit(decay, df.t, df.y)[0]
    assert_allclose(wg.optimize.curve_fit(decay, df.t, df.y)[0], expected, rtol=1e-6)
    found = wg.optimize.least_squares(lambda p: model(p, df.t) - df.y, np.ones(2))
    assert_allclose(found.x, expected, rtol=1e-6)
    assert_allclose(wg.jacobian(model)(P, df.t), np.transpose(differences(model, df.t)), atol=1e-8)


def test_scipy_takes_columns_as_arrays():
    def solved(p, df):
        found = scipy.integrate.solve_ivp(
            lambda t, y: p[1] * y, (0, 2), p[:1], t_eval=df.t, rtol=1e-10, atol=1e-12
        )
        return scipy.interpolate.CubicSpline(df.t, found.y[0] + df.y)(df.t).sum()

    df = frame()
    assert_allclose(
        wg.grad(solved)(P, df), differences(lambda p, t: model(p, t).sum(), df.t), rtol=1e-6
    )


class Weighted(pd.Series):
    def sum(self):
        return 2 * super().sum()


def stores_a_column(p, df):
    df["fit"] = p[0] * df.t
    return df.fit.sum()


def writes_an_entry(p, df):
    r = p[0] * df.t
    r.iloc[3] = 0
    return r.sum()


@pytest.mark.parametrize(
    "function",
    [
        lambda p, df: (p[0] * df.gappy.astype("Float64")).sum(),
        lambda p, df: (p[0] * df.a.astype(object)).sum(),
        lambda p, df: (p[0] * Weighted(df.a)).sum(),
        lambda p, df: (p[0] * df.a).rolling(3).mean().sum(),
        lambda p, df: (p[0] * df.a).groupby(df.site).max().sum(),
        lambda p, df: (p[0] * df.a).sum(min_count=2),
        stores_a_column,
        writes_an_entry,
    ],
)
def test_the_rest_is_refused(function):
    with pytest.raises(wg.TraceError):
        wg.grad(function)(P, frame())


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda p, df: p[0] * df.a[12], KeyError),
        (lambda p, df: (p[0] * df.a).iloc[12], IndexError),
        (lambda p, df: p[0] * df.absent, AttributeError),
        (lambda p, df: (p * df.a).sum(), ValueError),
        (lambda p, df: (p[0] * df.a > df.b[::-1]).sum(), ValueError),
    ],
)
def test_errors_are_those_of_pandas(function, error):
    with pytest.raises(error):
        wg.grad(function)(P, frame())


def test_a_series_is_not_differentiated():
    with pytest.raises(TypeError, match=r"\.to_numpy\(\)"):
        wg.grad(np.sum)(frame().a)
