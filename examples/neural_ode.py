"""Learn a pendulum's unknown friction from its angles alone, with a network inside the ODE.

The equation and its Runge-Kutta loop are plain NumPy. The same code makes the observations with the
true friction, and under `nn.Function` trains the network that stands in for it.
"""

import argparse

import numpy as np

import wengert as wg
from wengert import nn

STEP, STEPS, NOISE = 0.1, 60, 0.01


def true_friction(velocity):
    return 0.1 * velocity + 0.3 * velocity * np.abs(velocity)


def slope(state, friction):
    angle, velocity = state[:, :1], state[:, 1:]
    return np.hstack([velocity, -np.sin(angle) - friction(velocity)])


def simulate(starts, friction):
    """The angle after each step, for each row of `starts`: an angle and a velocity."""
    state, angles = starts, np.empty((STEPS, len(starts)))
    for k in range(STEPS):
        a = slope(state, friction)
        b = slope(state + STEP / 2 * a, friction)
        c = slope(state + STEP / 2 * b, friction)
        d = slope(state + STEP * c, friction)
        state = state + STEP / 6 * (a + 2 * b + 2 * c + d)
        angles[k] = state[:, 0]
    return angles


def fit(starts, observed, steps):
    """A network from the velocity to the friction, and the loss before each step."""
    friction = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1)).double()
    nn.init.zeros_(friction[-1].weight)  # The first guess is that there is none.
    nn.init.zeros_(friction[-1].bias)
    pendulum = nn.Function(simulate)
    optimiser = wg.optim.Adam(friction.parameters(), lr=0.05, betas=(0.9, 0.99))
    scheduler = wg.optim.CosineAnnealingLR(optimiser, T_max=steps)
    losses = []
    for _ in range(steps):
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(pendulum(starts, friction), observed)
        loss.backward()
        optimiser.step()
        scheduler.step()
        losses.append(loss.item())
    return friction, losses


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000, help="of the optimiser")
    options = parser.parse_args(arguments)
    if options.steps < 1:
        parser.error("--steps must be at least 1")

    rng = wg.manual_seed(0)
    starts = rng.uniform(-1.5, 1.5, (16, 2))
    observed = simulate(starts, true_friction) + rng.normal(0, NOISE, (STEPS, len(starts)))
    friction, losses = fit(starts, observed, options.steps)
    first, last = np.sqrt([losses[0], losses[-1]])
    print(f"The RMS error of the angles fell from {first:.3f} to {last:.3f}; noise is {NOISE}.\n")

    velocity = np.linspace(-1.2, 1.2, 7)[:, None]
    rows = velocity, true_friction(velocity), friction(velocity).numpy()
    for name, row in zip(("velocity", "true friction", "learnt"), rows):
        print(f"{name:14}", *(f"{value:7.3f}" for value in row.ravel()))


if __name__ == "__main__":
    main()
