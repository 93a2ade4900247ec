"""Ports of bundle adjustment: the model is rewritten for a single observation, its
dense 2 x 12 Jacobian is mapped over all of them, and the CSR pattern is built by
hand. `jax_rederived` differentiates each rotation once per camera and chains the rest
by hand."""

import numpy as np
from peers.common import casadi_callable, compressed, jax_callable, load_jax, take
from workloads import bundle_adjustment


def project(p, xp):
    """Pixel of one observation, from nine camera scalars and three point scalars."""
    angle = xp.sqrt(p[0] ** 2 + p[1] ** 2 + p[2] ** 2)
    axis, point = [p[i] / angle for i in range(3)], [p[9 + i] for i in range(3)]
    cos, sin = xp.cos(angle), xp.sin(angle)
    along = (1 - cos) * sum(axis[i] * point[i] for i in range(3))
    cross = [axis[i - 2] * point[i - 1] - axis[i - 1] * point[i - 2] for i in range(3)]
    q = [along * axis[i] + cos * point[i] + sin * cross[i] + p[3 + i] for i in range(3)]
    u, v = q[0] / q[2], q[1] / q[2]
    r2 = u**2 + v**2
    scale = p[6] * (1 + r2 * (p[7] + p[8] * r2))
    return [scale * u, scale * v]


def layout(size):
    """The number of unknowns, and the twelve that each observation reads."""
    _, x, (n_cameras, camera_index, point_index, _) = bundle_adjustment.make(size)
    camera = 9 * camera_index[:, None] + np.arange(9)
    point = 9 * n_cameras + 3 * point_index[:, None] + np.arange(3)
    return x.size, np.hstack([camera, point]).astype(np.int32)


def assemble(values, n, columns):
    m = 2 * len(columns)
    return compressed(
        values, np.repeat(columns, 2, 0).ravel(), 12 * np.arange(m + 1), (m, n)
    )


def jax_port(size):
    jax, jnp = load_jax()
    n, columns = layout(size)

    block = jax.jacrev(lambda p: jnp.stack(project(p, jnp)))

    def values(x, columns):
        return jnp.stack(jax.vmap(block)([take(x, c) for c in columns]), -1).ravel()

    return assemble(jax_callable(values, columns.T), n, columns)


def jax_rederived_port(size):
    jax, jnp = load_jax()
    _, _, (n_cameras, camera_index, point_index, _) = bundle_adjustment.make(size)

    def dot(a, b):
        return sum(a[:, i, None] * b[i] for i in range(3))

    def rotation(w):
        angle = jnp.linalg.norm(w)
        K = jnp.cross(jnp.eye(3), w / angle)
        return jnp.eye(3) + jnp.sin(angle) * K + (1 - jnp.cos(angle)) * K @ K

    def pixel(q, lens):
        uv = q[:2] / q[2]
        r2 = uv[0] ** 2 + uv[1] ** 2
        return uv * lens[0] * (1 + r2 * (lens[1] + lens[2] * r2))

    def block(camera, R, dR, point):
        q, dq = (sum(M[:, i] * point[i] for i in range(3)) for M in (R, dR))
        by_q, by_lens = jax.jacfwd(pixel, (0, 1))(q + camera[3:6], camera[6:])
        return jnp.hstack([dot(by_q, dq), by_q, by_lens, dot(by_q, R)])

    def values(x, camera_index, point_index):
        cameras, points = (
            x[: 9 * n_cameras].reshape(-1, 9),
            x[9 * n_cameras :].reshape(-1, 3),
        )
        R, dR = (
            jax.vmap(fun)(cameras[:, :3]) for fun in (rotation, jax.jacfwd(rotation))
        )
        per_camera = [take(a, camera_index) for a in (cameras, R, dR)]
        return jax.vmap(block)(*per_camera, take(points, point_index)).ravel()

    g = jax_callable(values, np.int32(camera_index), np.int32(point_index))
    return assemble(g, *layout(size))


def casadi_port(size):
    import casadi as ca

    n, columns = layout(size)
    p = ca.SX.sym("p", 12)
    jacobian = ca.densify(ca.jacobian(ca.vcat(project(p, ca)), p))
    block = ca.Function("block", [p], [jacobian.T], {"cse": True})

    x = ca.MX.sym("x", n)
    gathered = x[columns.ravel().tolist()].reshape((12, -1))
    return assemble(casadi_callable(x, block.map(len(columns))(gathered)), n, columns)


PORTS = {"jax": jax_port, "jax_rederived": jax_rederived_port, "casadi": casadi_port}
