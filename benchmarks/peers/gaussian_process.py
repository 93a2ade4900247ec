"""Ports of the Gaussian process: `cdist` becomes a Gram matrix, the in-place diagonal
update becomes a sum, and constant terms are left out. `jax_rederived` and `hand` skip
differentiating the factorisation, by using dL/dK = (inv(K) - alpha alpha') / 2."""

import numpy as np
from peers.common import jax_callable, load_jax, torch_gradient
from scipy.linalg import blas, cho_solve, lapack
from scipy.spatial.distance import cdist
from workloads import gaussian_process


def jax_kernel(theta, X):
    _, jnp = load_jax()
    Z = X * jnp.exp(-theta[:-2])
    half = 0.5 * jnp.sum(Z**2, 1)
    K = jnp.exp(theta[-2] + Z @ Z.T - half - half[:, None])
    return K + jnp.exp(theta[-1]) * jnp.eye(len(X))


def jax_port(size):
    jax, jnp = load_jax()

    def loss(theta, X, y):
        L = jnp.linalg.cholesky(jax_kernel(theta, X), symmetrize_input=False)
        w = jax.scipy.linalg.solve_triangular(L, y, lower=True)
        return 0.5 * w @ w + jnp.log(jnp.diag(L)).sum()

    return jax_callable(jax.grad(loss), *gaussian_process.make(size)[2])


def jax_rederived_port(size):
    jax, jnp = load_jax()

    def gradient(theta, X, y):
        K, pullback = jax.vjp(lambda theta: jax_kernel(theta, X), theta)
        L = jnp.linalg.cholesky(K, symmetrize_input=False)
        inverse = jax.scipy.linalg.cho_solve((L, True), jnp.eye(len(y)))
        alpha = inverse @ y
        return pullback(0.5 * (inverse - jnp.outer(alpha, alpha)))[0]

    return jax_callable(gradient, *gaussian_process.make(size)[2])


def torch_port(size):
    import torch

    X, y = map(torch.from_numpy, gaussian_process.make(size)[2])

    def loss(theta):
        Z = X * torch.exp(-theta[:-2])
        half = 0.5 * (Z.square().sum(1) - theta[-2])
        K = torch.addmm(-half - half[:, None], Z, Z.T).exp()
        L = torch.linalg.cholesky(K + torch.diag(theta[-1].exp().expand(len(y))))
        w = torch.linalg.solve_triangular(L, y[:, None], upper=False)
        return 0.5 * w.square().sum() + L.diagonal().log().sum()

    return torch_gradient(loss)


def hand_port(size):
    _, _, (X, y) = gaussian_process.make(size)

    def g(theta):
        Z = X * np.exp(-theta[:-2])
        noise = np.exp(theta[-1])
        K = cdist(Z, Z, "sqeuclidean").T  # Fortran order, for LAPACK
        K *= -0.5
        K += theta[-2]
        np.exp(K, out=K)
        L = K.copy(order="F")
        L[np.diag_indices(len(y))] += noise
        L, _ = lapack.dpotrf(L, lower=True, overwrite_a=True)
        alpha = cho_solve((L, True), y, check_finite=False)
        W, _ = lapack.dpotri(L, lower=True, overwrite_c=True)  # lower triangle only
        W = blas.dsyr(-1.0, alpha, lower=True, a=W, overwrite_a=True)
        d_noise = 0.5 * noise * np.trace(W)
        W *= K
        WZ = blas.dsymm(1.0, W, np.column_stack([Z, np.ones(len(y))]), lower=True)
        d_lengths = np.sum(Z * (Z * WZ[:, -1:] - WZ[:, :-1]), axis=0)
        return np.append(d_lengths, [0.5 * WZ[:, -1].sum(), d_noise])

    return g


PORTS = {
    "jax": jax_port,
    "jax_rederived": jax_rederived_port,
    "torch": torch_port,
    "hand": hand_port,
}
