"""The incomplete gamma and beta functions, the distributions that are made of them, and inverses.

The derivative by a shape parameter is the integral of the density times its score. Over the whole
range that is 0, so it is taken over the smaller tail, where nothing cancels.
"""

from wengert.ir import Atom
from wengert.library.special.bessel import ive
from wengert.library.special.definitions import inverse, like, with_slopes
from wengert.library.special.formulas import constant, integral_to_infinity, power_times_exp
from wengert.library.special.gammas import betaln, digamma, digamma_gap
from wengert.library.special.hypergeometric import hyp0f1
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.special import Slope


def _negated(*slopes: Slope) -> list[Slope]:
    return [lambda *args, slope=slope: -slope(*args) for slope in slopes]


def _gamma_density(y: Atom, a: Atom, x: Atom) -> Atom:
    far = el.isinf(x)
    x = el.select(far, 1, x)
    return el.select(far, 0, power_times_exp(x, a - 1, -x - tr.gammaln(a)))


def _gammainc_by_shape(y: Atom, a: Atom, x: Atom) -> Atom:
    # On the left, P(a, x) = P(a + 1, x) + xᵃ e⁻ˣ / Γ(a + 1) takes out the long tail of a small a.
    at_end = el.equal(x, 0) | el.isinf(x)
    x = el.select(at_end, 1, x)
    left = x < a + 1
    shape, outwards = el.select(left, a + 1, a), el.select(left, -1, constant(1, x))
    score = tr.log(x) - digamma(shape)

    def integrand(s: Atom, shape: Atom, x: Atom, outwards: Atom, score: Atom) -> Atom:
        step = outwards * s  # From log x.
        return tr.exp(shape * step - x * tr.expm1(step)) * (score + step)

    rate = el.select(left, shape - x + tr.sqrt(shape) / 4, x - shape + 2 * tr.sqrt(x))
    tail = integral_to_infinity(integrand, rate, shape, x, outwards, score)
    size = tr.exp(a * tr.log(x) - x - tr.gammaln(shape))
    return el.select(at_end, 0, size * el.select(left, score + x * tail, -tail))


def _beta_density(y: Atom, a: Atom, b: Atom, x: Atom) -> Atom:
    left = x < 0.5
    near, p, q = el.select(left, x, 1 - x), el.select(left, a, b), el.select(left, b, a)
    return power_times_exp(near, p - 1, (q - 1) * tr.log1p(-near) - betaln(a, b))


def _betainc_by_a(a: Atom, b: Atom, x: Atom, rest: Atom) -> Atom:
    """`rest` is 1 - x, which the caller may know more accurately."""
    at_end = el.equal(x, 0) | el.equal(rest, 0)
    x, rest = el.select(at_end, 0.5, x), el.select(at_end, 0.5, rest)
    # I(a, b, x) = 1 - I(b, a, 1 - x) puts the smaller tail on the left, in I(p, q, u). There
    # I(p, q, u) = I(p + 1, q, u) + uᵖ vᑫ / p B(p, q) takes out the long tail of a small p.
    left = x * (b + 1) < rest * (a + 1)
    p, q, u, v = (el.select(left, *pair) for pair in ((a, b), (b, a), (x, rest), (rest, x)))
    log_u, log_v = (el.select(m < 0.5, tr.log(m), tr.log1p(-n)) for m, n in ((u, v), (v, u)))
    score = el.select(left, log_u + digamma_gap(p + 1, q), log_v + digamma_gap(q, p + 1))

    def integrand(s: Atom, p: Atom, q: Atom, odds: Atom, score: Atom, left: Atom) -> Atom:
        rise = tr.log1p(-odds * tr.expm1(-s))  # Of log v, as log u falls by s.
        return tr.exp((q - 1) * rise - (p + 1) * s) * (score + el.select(left, -s, rise))

    odds = u / v
    rate = el.absolute(p + 1 - (q - 1) * odds) + tr.sqrt(q * odds / v) / 4
    rate = el.minimum(el.maximum(rate, tr.sqrt(p + 1) / 4), p + 1)
    tail = integral_to_infinity(integrand, rate, p, q, odds, score, left)
    size = tr.exp(p * log_u + q * log_v - betaln(p + 1, q))
    total = size * ((score - 1 / (p + q)) / (p + q) + odds * tail)
    return el.select(at_end, 0, el.select(left, total, -total))


def _finite_freedom(df: Atom) -> Atom:
    return el.select(df > 1e30, 1e30, df)  # No different from the normal distribution.


def _student_density(y: Atom, df: Atom, t: Atom) -> Atom:
    df = _finite_freedom(df)
    return tr.exp(-(df + 1) / 2 * tr.log1p(t * t / df) - betaln(df / 2, 0.5)) / tr.sqrt(df)


def _stdtr_by_freedom(y: Atom, df: Atom, t: Atom) -> Atom:
    def integrand(s: Atom, df: Atom, square: Atom, offset: Atom) -> Atom:
        ratio = square * tr.exp(-2 * s) / df
        score = offset - tr.log1p(ratio) + (1 + 1 / df) * ratio / (1 + ratio)
        return tr.exp(-s - (df + 1) / 2 * tr.log1p(ratio)) * score / 2

    # The tail is half of I(df/2, 1/2, x), which hides that it is smooth at t = 0.
    df = _finite_freedom(df)
    central, far = (t * t < 1) & (t * t < df), el.isinf(t)
    half, near = constant(0.5, t), el.select(central, t, 0)
    offset = digamma_gap(df / 2, half) - 1 / df
    from_zero = integral_to_infinity(integrand, constant(1, t), df, near * near, offset)
    from_zero = near * _student_density(y, df, constant(0, t)) * from_zero
    t = el.select(central | far, 1, t)
    x, rest = df / (df + t * t), t * t / (df + t * t)
    by_x = tr.exp(-df / 2 * tr.log1p(t * t / df) - betaln(df / 2, 0.5)) * tr.sqrt(rest) / df
    tail = (_betainc_by_a(df / 2, half, x, rest) / 2 + by_x) / 2
    return el.select(central, from_zero, el.select(far, 0, -el.sign(t) * tail))


_GAMMA = _gammainc_by_shape, _gamma_density
gammainc = with_slopes("gammainc", *_GAMMA)
gammaincc = with_slopes("gammaincc", *_negated(*_GAMMA))
gammaincinv = inverse("gammaincinv", gammainc, "a p -> a x")
gammainccinv = inverse("gammainccinv", gammaincc, "a p -> a x")

_BETA: list[Slope] = [
    lambda y, a, b, x: _betainc_by_a(a, b, x, 1 - x),
    lambda y, a, b, x: -_betainc_by_a(b, a, 1 - x, x),
    _beta_density,
]
betainc = with_slopes("betainc", *_BETA)
betaincc = with_slopes("betaincc", *_negated(*_BETA))
betaincinv = inverse("betaincinv", betainc, "a b p -> a b x")
betainccinv = inverse("betainccinv", betaincc, "a b p -> a b x")
inverse("btdtria", betainc, "p b x -> a b x")
inverse("btdtrib", betainc, "a p x -> a b x")

stdtr = with_slopes("stdtr", _stdtr_by_freedom, _student_density)
inverse("stdtrit", stdtr, "df p -> df t")
inverse("stdtridf", stdtr, "p t -> df t")

chdtr = with_slopes(
    "chdtr",
    lambda y, v, x: _gammainc_by_shape(y, v / 2, x / 2) / 2,
    lambda y, v, x: _gamma_density(y, v / 2, x / 2) / 2,
)
chdtriv = inverse("chdtriv", chdtr, "p x -> v x")
like("chdtrc", lambda v, x: gammaincc(v / 2, x / 2))
like("chdtri", lambda v, p: 2 * gammainccinv(v / 2, p))
like("gdtr", lambda rate, a, x: gammainc(a, rate * x))
like("gdtrc", lambda rate, a, x: gammaincc(a, rate * x))
like("gdtria", lambda p, a, x: gammaincinv(a, p) / x)
like("gdtrib", lambda rate, p, x: chdtriv(p, 2 * rate * x) / 2)
like("gdtrix", lambda rate, a, p: gammaincinv(a, p) / rate)
like("pdtr", lambda k, mean: gammaincc(el.floor(k) + 1, mean))
like("pdtrc", lambda k, mean: gammainc(el.floor(k) + 1, mean))
like("pdtri", lambda k, p: gammainccinv(el.floor(k) + 1, p))
like("pdtrik", lambda p, mean: chdtriv(1 - p, 2 * mean) / 2 - 1)


def _fisher(m: Atom, n: Atom, x: Atom) -> Atom:
    """The F distribution less a constant, from the end of the beta distribution that is nearer."""
    left, far = m * x < n, el.isinf(x)
    x = el.select(far, 1, x)
    a, b = el.select(left, m, n), el.select(left, n, m)
    tail = betainc(a / 2, b / 2, el.select(left, m * x, n) / (m * x + n))
    return el.select(far, 0, el.select(left, tail, -tail))


def _binomial(k: Atom, n: Atom, p: Atom) -> Atom:
    k, n = el.floor(k), el.floor(n)
    certain = k >= n
    return el.select(certain, 1, betaincc(k + 1, el.select(certain, 1, n - k), p))


like("fdtr", _fisher)
like("fdtrc", lambda m, n, x: -_fisher(m, n, x))
like("fdtri", lambda m, n, p: n / m * betaincinv(m / 2, n / 2, p) / betainccinv(n / 2, m / 2, p))
like("bdtr", _binomial)
like("bdtrc", lambda k, n, p: -_binomial(k, n, p))
like("bdtri", lambda k, n, y: betainccinv(el.floor(k) + 1, el.floor(n) - el.floor(k), y))
like("nbdtr", lambda k, n, p: betainc(el.floor(n), el.floor(k) + 1, p))
like("nbdtrc", lambda k, n, p: betaincc(el.floor(n), el.floor(k) + 1, p))
like("nbdtri", lambda k, n, y: betaincinv(el.floor(n), el.floor(k) + 1, y))


def _noncentral_density(x: Atom, df: Atom, shift: Atom) -> Atom:
    """Of χ². The form with a Bessel function is 0/0 at a shift of 0, and the other overflows."""
    small = shift * x < 200 * (df + 2)
    series = hyp0f1(df / 2, el.select(small, shift * x / 4, 0))
    by_series = series * power_times_exp(x / 2, df / 2 - 1, -(x + shift) / 2 - tr.gammaln(df / 2))
    a, b = (tr.sqrt(el.select(small, 1, n)) for n in (x, shift))
    size = power_times_exp(a / b, df / 2 - 1, -(a - b) * (a - b) / 2)
    return el.select(small, by_series, size * ive(df / 2 - 1, a * b)) / 2


_chndtr = with_slopes(
    "chndtr",
    lambda y, x, df, shift: _noncentral_density(x, df, shift),
    None,
    lambda y, x, df, shift: -_noncentral_density(x, df + 2, shift),
)
inverse("chndtrix", _chndtr, "p df shift -> x df shift")
inverse("chndtrinc", _chndtr, "x df p -> x df shift")
