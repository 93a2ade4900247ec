"""Ports of the epidemic fit: the loop, its branch and its list become a scan and a
strided slice, and the contact rate is computed for all times beforehand."""

import numpy as np
from peers.common import casadi_callable, jax_callable, load_jax
from workloads import ode_fit
from workloads.ode_fit import DT, STEPS_PER_SAMPLE


def rk4_step(y, beta, rates, stack):
    """One step, given the contact rate at its start, middle and end."""

    def rhs(y, beta):
        infection = beta * y[0] * y[2]
        onset, recovery, waning = rates[0] * y[1], rates[1] * y[2], rates[2] * y[3]
        return stack(
            [waning - infection, infection - onset, onset - recovery, recovery - waning]
        )

    k1 = rhs(y, beta[0])
    k2 = rhs(y + DT / 2 * k1, beta[1])
    k3 = rhs(y + DT / 2 * k2, beta[1])
    k4 = rhs(y + DT * k3, beta[2])
    return y + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def jax_port(size):
    jax, jnp = load_jax()
    _, _, (observed,) = ode_fit.make(size)
    starts = DT * np.arange(len(observed) * STEPS_PER_SAMPLE)

    def loss(theta, starts, observed):
        p = jnp.exp(theta)
        decay = jnp.outer(
            jnp.exp(-p[2] * starts), jnp.exp(-p[2] * np.array([0, DT / 2, DT]))
        )

        def step(y, beta):
            y = rk4_step(y, beta, p[3:6], jnp.stack)
            return y, y

        y0 = jnp.array([1 - p[6], 0, p[6], 0])
        _, path = jax.lax.scan(step, y0, p[1] + (p[0] - p[1]) * decay)
        return jnp.sum((path[STEPS_PER_SAMPLE - 1 :: STEPS_PER_SAMPLE] - observed) ** 2)

    return jax_callable(jax.grad(loss), starts, observed)


def casadi_port(size):
    import casadi as ca

    _, _, (observed,) = ode_fit.make(size)
    n = len(observed)

    # The state carries exp(-decay * t), so that the loop calls no exponential.
    state, p = ca.SX.sym("state", 5), ca.SX.sym("p", 6)
    y, decay = state[:4], state[4]
    for _ in range(STEPS_PER_SAMPLE):
        decays = decay, decay * p[2], decay * p[2] ** 2
        y = rk4_step(y, [p[1] + (p[0] - p[1]) * d for d in decays], p[3:], ca.vcat)
        decay = decays[2]
    advance = ca.Function("advance", [state, p], [ca.vertcat(y, decay)])

    theta = ca.MX.sym("theta", 7)
    p = ca.exp(theta)
    constants = ca.vertcat(p[:2], ca.exp(-p[2] * DT / 2), p[3:6])
    path = advance.mapaccum(n)(ca.vertcat(1 - p[6], 0, p[6], 0, 1), constants)
    return casadi_callable(
        theta, ca.gradient(ca.sumsqr(path[:4, :] - observed.T), theta)
    )


PORTS = {"jax": jax_port, "casadi": casadi_port}
