"""Ports of SIMP compliance. JAX has no fast sparse solver on the CPU, so it calls
SciPy under a hand-written rule. Both ports use the workload's solver, precompute the
assembly, and need no adjoint solve because compliance is self-adjoint."""

import numpy as np
from peers.common import compressed, jax_callable, load_jax
from scipy import sparse
from scipy.sparse.linalg import spsolve
from workloads import topology
from workloads.topology import E_MIN, PENALTY


def displacement_solver(ke, rows, cols, free, load):
    """Return solve(young), which gives the displacement of every degree of freedom."""
    n = len(free)
    position = np.full(len(load), -1)
    position[free] = np.arange(n)
    kept = np.flatnonzero((position[rows] >= 0) & (position[cols] >= 0))
    keys, slot = np.unique(
        position[cols[kept]] * n + position[rows[kept]], return_inverse=True
    )
    assemble = sparse.csr_array((ke.ravel()[kept % ke.size], (slot, kept // ke.size)))
    indptr = np.searchsorted(keys, n * np.arange(n + 1))
    stiffness = compressed(assemble.dot, keys % n, indptr, (n, n), sparse.csc_array)

    def solve(young):
        u = np.zeros(len(load))
        u[free] = spsolve(stiffness(np.asarray(young)), load[free])
        return u

    return solve


def jax_port(size):
    jax, jnp = load_jax()
    from jax.experimental.sparse import BCSR

    _, _, (H, ke, rows, cols, free, load) = topology.make(size)
    solve = displacement_solver(ke, rows, cols, free, load)
    dofs = cols.reshape(-1, 64)[:, :8]

    def forward(young):
        u = jax.pure_callback(
            solve, jax.ShapeDtypeStruct(load.shape, load.dtype), young
        )
        return jnp.dot(load, u), u[dofs]

    @jax.custom_vjp
    def compliance(young):
        return forward(young)[0]

    compliance.defvjp(forward, lambda ue, bar: (-bar * jnp.sum(ue @ ke * ue, 1),))

    def loss(x, H):
        return compliance(E_MIN + (1 - E_MIN) * (H @ x) ** PENALTY)

    return jax_callable(jax.grad(loss), BCSR.from_scipy_sparse(H))


def hand_port(size):
    _, _, (H, ke, rows, cols, free, load) = topology.make(size)
    solve = displacement_solver(ke, rows, cols, free, load)
    dofs = cols.reshape(-1, 64)[:, :8].copy()

    def g(x):
        density = H @ x
        ue = solve(E_MIN + (1 - E_MIN) * density**PENALTY)[dofs]
        energy = np.einsum("ei,ei->e", ue @ ke, ue)
        return H.T @ (-(1 - E_MIN) * PENALTY * density ** (PENALTY - 1) * energy)

    return g


PORTS = {"jax": jax_port, "hand": hand_port}
