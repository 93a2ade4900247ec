"""Short programs from fifteen sciences, in plain NumPy and SciPy, each with a point to try."""

# ruff: noqa: B023, E731

import collections
import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from scipy import (
    fft,
    integrate,
    interpolate,
    ndimage,
    optimize,
    signal,
    spatial,
    special,
    stats,
)

rng = np.random.default_rng(5)


def laplace_logistic(p):
    """Bayesian statistics."""
    X = np.vander(np.linspace(-1, 1, 14), 3, increasing=True)
    y = np.array([0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 1, 1])
    prior = np.diag(np.exp(-2 * p))
    w = np.zeros(3)
    for _ in range(30):
        mu = 1 / (1 + np.exp(-X @ w))
        H = X.T * (mu * (1 - mu)) @ X + prior
        step = sla.cho_solve(sla.cho_factor(H), X.T @ (y - mu) - prior @ w)
        w += step
        if step @ step < 1e-24:
            break
    return (
        stats.bernoulli.logpmf(y, mu).sum()
        - w @ prior @ w / 2
        - p.sum()
        - np.linalg.slogdet(H)[1] / 2
    )


def vibrating_molecule(p):
    """Physical chemistry."""
    De, a, T = p
    r, dr = np.linspace(0.4, 4, 60, retstep=True)
    V = De * np.square(np.expm1(-a * (r - 1.2)))
    E, psi = sla.eigh_tridiagonal(
        1 / (20 * dr**2) + V, np.full(59, -1 / (40 * dr**2)), select="i", select_range=(0, 3)
    )
    dipole = psi.T @ (r[:, None] * psi)
    pop = np.exp(-(E - E[0]) / T)
    pop /= pop.sum()
    return sum(pop[v] * dipole[v, v + 1] ** 2 * (E[v + 1] - E[v]) for v in range(3))


def soil_column(p):
    """Soil science."""
    alpha, n, Ks = p
    m = 1 - 1 / n
    dz = 5.0
    h = np.full(10, -100.0)
    Se = lambda h: np.where(h < 0, (1 + np.abs(alpha * h) ** n) ** -m, 1.0)
    for _ in range(40):
        S = Se(h)
        K = Ks * np.sqrt(S) * (1 - (1 - S ** (1 / m)) ** m) ** 2
        C = 0.35 * alpha * n * m * np.abs(alpha * h) ** (n - 1) * S ** (1 / m + 1)
        Kf = np.sqrt(K[1:] * K[:-1])
        a, c = np.r_[0, -Kf] / dz**2, np.r_[-Kf, 0] / dz**2
        b = C / 0.05 - a - c
        d = C / 0.05 * h - np.diff(np.r_[0.5, Kf, K[-1]]) / dz
        for i in range(1, 10):
            w = a[i] / b[i - 1]
            b[i] -= w * c[i - 1]
            d[i] -= w * d[i - 1]
        h[-1] = d[-1] / b[-1]
        for i in range(8, -1, -1):
            h[i] = (d[i] - c[i] * h[i + 1]) / b[i]
    return Se(h)[:3].mean()


stations = rng.uniform(-20, 20, (7, 2))
picks = np.hypot(*(stations - [3, 2]).T) / 5.5 + 1 + 0.05 * rng.normal(size=7)


def hypocentre(p):
    """Seismology."""
    v, depth = p

    def residuals(m):
        return np.sqrt(((stations - m[:2]) ** 2).sum(1) + depth**2) / v + m[2] - picks

    fit = optimize.least_squares(
        residuals,
        np.zeros(3),
        loss="soft_l1",
        f_scale=0.1,
        xtol=1e-15,
        ftol=1e-15,
        gtol=1e-15,
        jac="3-point",
    )
    east, north, t0 = fit.x
    return fit.cost + math.hypot(east, north) + t0


def yield_curve(p):
    """Actuarial science."""
    tenors = [1, 2, 5, 10]
    zero = []
    for k, (T, par) in enumerate(zip(tenors, p)):

        def error(z):
            df = np.exp(
                -np.interp(np.arange(1, T + 1), tenors[: k + 1], zero + [z]) * np.arange(1, T + 1)
            )
            return par * df.sum() + df[-1] - 1

        zero.append(optimize.brentq(error, -0.05, 0.3, xtol=1e-15))
    curve = interpolate.CubicSpline(tenors, zero, bc_type="natural")
    t = np.arange(1, 11)
    alive = stats.gompertz.sf(t, 0.05, scale=11)
    return (alive * np.exp(-curve(t) * t)).sum() + curve.derivative()(3)


def fibre_pulse(p):
    """Nonlinear optics."""
    beta2, gamma, width = p
    t = np.linspace(-20, 20, 64, endpoint=False)
    w = 2 * np.pi * fft.fftfreq(t.size, t[1] - t[0])
    A = (1 / np.cosh(t / width)).astype(np.complex128)
    half = np.exp(0.25j * beta2 * w**2 * 0.05)
    for _ in range(20):
        A = fft.ifft(half * fft.fft(A))
        A *= np.exp(0.05j * gamma * (A * A.conj()).real)
        A = fft.ifft(half * fft.fft(A))
    power = np.abs(A) ** 2
    return np.sqrt(np.average(t**2, weights=power)) + power.max()


def turing(p):
    """Developmental biology."""
    Du, Dv, a, b = p
    u = a + b + 0.1 * np.random.default_rng(0).standard_normal((8, 8))
    v = np.ones_like(u) * b / (a + b) ** 2
    for _ in range(60):
        uuv = u * u * v
        u, v = (
            u + 0.02 * (Du * ndimage.laplace(u, mode="wrap") + a - u + uuv),
            v
            + 0.02
            * (Dv * ndimage.convolve(v, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], mode="wrap") + b - uuv),
        )
    return u.var() / u.mean() ** 2 + stats.skew(u, axis=None)


eeg = rng.normal(size=(2, 3, 96))


def spatial_filter(p):
    """Neuroimaging."""
    centre, width, shrink = p
    t = np.arange(-10, 11)
    kernel = np.exp(-(t**2) / (2 * width**2)) * np.cos(2 * np.pi * centre * t)
    x = signal.detrend(np.apply_along_axis(np.convolve, -1, eeg, kernel, "valid"))
    a, b = [(1 - shrink) * c + shrink * np.trace(c) / 3 * np.identity(3) for c in map(np.cov, x)]
    w, V = sla.eigh(a, a + b)
    return np.log(np.var(V[:, -1] @ x, axis=1)) @ [1, -1] + np.sqrt(
        np.sum(np.log(sla.eigvalsh(a, b)) ** 2)
    )


def amplifier(p):
    """Electronics."""
    netlist = [
        ("R", 1, 2, p[0]),
        ("C", 2, 0, p[1]),
        ("L", 2, 3, p[2]),
        ("R", 3, 0, p[3]),
        ("R", 1, 0, 50.0),
    ]
    gain = []
    for s in 2j * np.pi * np.logspace(2, 4, 4):
        rows, cols, vals = [], [], []
        for kind, a, b, value in netlist:
            match kind:
                case "R":
                    y = 1 / value
                case "C":
                    y = s * value
                case "L":
                    y = 1 / (s * value)
            rows += [a, b, a, b]
            cols += [a, b, b, a]
            vals += [y, y, -y, -y]
        Y = sp.csc_matrix((vals, (rows, cols)), dtype=complex)[1:, 1:]
        gain.append(spla.spsolve(Y, np.array([1, 0, 0]))[-1])
    return np.sum(20 * np.log10(np.abs(gain))) + np.angle(gain[2], deg=True)


def sounding(p):
    """Meteorology."""
    T0, rh = p
    levels = np.linspace(900, 300, 13)
    env = 295 * (levels / 1000) ** 0.2
    es = lambda T: 6.112 * np.exp(17.67 * (T - 273.15) / (T - 29.65))
    Tl = 1 / (1 / (T0 - 55) - np.log(rh) / 2840) + 55
    pl = 1000 * (Tl / T0) ** 3.5

    def lapse(T, P):
        r = 0.622 * es(T) / (P - es(T))
        return (287 * T + 2.5e6 * r) / (1004 + 2.5e6**2 * r * 0.622 / (287 * T**2)) / P

    parcel = integrate.odeint(lapse, Tl, np.append(pl, levels), rtol=1e-12, atol=1e-12)[
        1:
    ].squeeze()
    return -287 * np.trapezoid((parcel - env).clip(min=0), np.log(levels))


def diffraction(p):
    """Crystallography."""
    a, c, x, B = p
    cell = np.array([[a, 0, 0], [-a / 2, a * np.sqrt(3) / 2, 0], [0, 0, c]])
    hkl = np.array([h for h in np.ndindex(3, 2, 3) if any(h)])
    atoms = {
        "Zn": (30, [[1 / 3, 2 / 3, 0], [2 / 3, 1 / 3, 0.5]]),
        "O": (8, [[1 / 3, 2 / 3, x], [2 / 3, 1 / 3, x + 0.5]]),
    }
    s = np.linalg.norm(np.linalg.solve(cell, hkl.T), axis=0) / 2
    ok = 1.54 * s < 0.7
    F = sum(
        Z * np.exp(-B * s**2) * np.exp(2j * np.pi * hkl @ np.transpose(sites)).sum(1)
        for Z, sites in atoms.values()
    )
    angle = 2 * np.degrees(np.arcsin(1.54 * s[ok]))
    grid = np.arange(25, 80, 1.0)
    pattern = (F * F.conjugate()).real[ok] @ stats.cauchy.pdf(grid, angle[:, None], 1.5)
    return spatial.distance.cosine(pattern, np.exp(-((grid - 36) ** 2) / 50))


catch = rng.uniform(5, 15, 12)
index = 80 * np.exp(-0.03 * np.arange(12) + 0.1 * rng.normal(size=12))


@dataclass
class Stock:
    R0: float
    steepness: float
    M: float

    @functools.cached_property
    def survivorship(self):
        alive = np.exp(-self.M * np.arange(6))
        alive[-1] /= 1 - np.exp(-self.M)
        return alive

    def recruits(self, depletion):
        return (
            4
            * self.steepness
            * self.R0
            * depletion
            / (1 - self.steepness + (5 * self.steepness - 1) * depletion)
        )


def fishery(p):
    """Fisheries."""
    stock = Stock(*p)
    weight = (1 - np.exp(-0.4 * np.arange(1, 7))) ** 3
    N = np.zeros((13, 6))
    N[0] = stock.R0 * stock.survivorship
    B0 = N[0] @ weight
    for y, C in enumerate(catch):
        B = N[y] @ weight
        left = N[y] * (1 - min(C / B, 0.9)) * np.exp(-stock.M)
        N[y + 1] = np.roll(left, 1)
        N[y + 1, -1] += left[-1]
        N[y + 1, 0] = stock.recruits(B / B0)
    r = np.log(index / (N[:-1] @ weight))
    return -stats.norm.logpdf(r, r.mean(), r.std(ddof=1)).sum()


def lattice(k):
    """Accelerator physics."""

    def quad(k, L=0.3):
        if k > 0:
            w = math.sqrt(k)
            return np.array(
                [[math.cos(w * L), math.sin(w * L) / w], [-w * math.sin(w * L), math.cos(w * L)]]
            )
        w = math.sqrt(-k)
        return np.array(
            [[math.cosh(w * L), math.sinh(w * L) / w], [w * math.sinh(w * L), math.cosh(w * L)]]
        )

    drift = np.kron(np.eye(2), [[1, 2], [0, 1]])
    f, d = (sla.block_diag(quad(q), quad(-q)) for q in k[:2])
    M = np.linalg.multi_dot([drift, d, drift, f])
    tune = np.arccos(np.trace(M[:2, :2]) / 2)
    z = np.array([0.01, 0, 0.005, 0])
    turns = collections.deque(maxlen=8)
    for _ in range(16):
        z = M @ z
        z[1::2] += k[2] * np.array([z[2] ** 2 - z[0] ** 2, 2 * z[0] * z[2]])
        turns.append(z[:2])
    return (
        tune
        + M[0, 1] / np.sin(tune)
        + 1e4 * np.sqrt(np.linalg.det(np.cov(np.array(turns), rowvar=False)))
    )


words = rng.normal(size=(5, 3))
others = rng.normal(size=(6, 3))


def word_transport(p):
    """Computational linguistics."""
    Q, _ = np.linalg.qr(np.eye(3) + np.triu(np.outer(p[:3], [1, 2, 3])).T)
    C = spatial.distance.cdist(words @ Q, others, "cosine") / p[3]
    a, b = stats.zipfian.pmf(np.arange(1, 6), 1.1, 5), np.full(6, 1 / 6)
    f, g = np.zeros(5), np.zeros(6)
    for _ in range(30):
        f = np.log(a) - special.logsumexp(g - C, axis=1)
        g = np.log(b) - np.logaddexp.reduce(f[:, None] - C)
    P = np.exp(f[:, None] + g - C)
    return (P * C).sum() + np.take_along_axis(P, np.argsort(P)[:, -2:], 1).sum()


def radiocarbon(p):
    """Archaeology."""
    offset, start, span = p
    years = np.arange(2000.0, 3000, 20)
    tck = interpolate.splrep(
        years[::5], years[::5] * 0.95 + offset + 30 * np.sin(years[::5] / 90), s=0
    )
    curve = interpolate.splev(years, tck)
    like = stats.norm.pdf(np.c_[[2310, 2400, 2480]], curve, np.hypot(35, 15))
    prior = special.erfc((start - years) / 60) * special.erfc((years - start - span) / 60)
    prior /= prior.sum()
    post = like * prior
    evidence = post.sum(-1)
    cdf = np.cumsum(post[1]) / evidence[1]
    return np.log(evidence).sum() + np.interp(0.5, cdf, years) / 100


PROGRAMS = [
    (laplace_logistic, [0.1, 0.5, -0.2]),
    (vibrating_molecule, [5, 1.1, 0.6]),
    (soil_column, [0.02, 1.8, 5]),
    (hypocentre, [5.4, 3]),
    (yield_curve, [0.02, 0.024, 0.03, 0.033]),
    (fibre_pulse, [-1, 1.5, 1.3]),
    (turing, [0.2, 4, 0.1, 0.9]),
    (spatial_filter, [0.1, 4, 0.1]),
    (amplifier, [100, 1e-6, 1e-2, 200]),
    (sounding, [300, 0.8]),
    (diffraction, [3.25, 5.2, 0.38, 0.6]),
    (fishery, [80, 0.7, 0.25]),
    (lattice, [1.5, -1.4, 3]),
    (word_transport, [0.2, 0.3, -0.1, 0.3]),
    (radiocarbon, [20, 2350, 300]),
]
