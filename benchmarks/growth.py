"""Time and memory of each workload's derivative, at its own size and at about ten times the job."""

import ast
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from contender import derivative_of

import wengert as wg

# In place of the `bench` entry of each workload's table of sizes.
LARGER = {
    "brusselator": 405,
    "bundle_adjustment": (50, 60_000, 5),
    "gaussian_process": (1724, 8),  # Its work is cubic,
    "gmm": (100_000, 16, 20),
    "graph_attention": (500_000, 32, 16, 8),
    "kalman": 10_000,
    "lennard_jones": (9, 2.5),  # and this one's is quadratic in side³.
    "lstm": (2000, 16, 16, 64),
    "minimal_surface": 632,
    "mlp": (2560, (784, 256, 10)),
    "ode_fit": 2000,
    "rosenbrock": 10_000_000,
    "small_rosenbrock": 100,
    "thomas": (256, 1000),
    "topology": (380, 126),
    "wave_inversion": (160, 4000),
}


def resized(name, sizes):
    tree = ast.parse((Path(__file__).parent / "workloads" / f"{name}.py").read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict) and [k.value for k in node.keys] == ["small", "bench"]:
            node.values[1] = (
                ast.copy_location(ast.Constant(sizes), node) if sizes else node.values[1]
            )
    exec(compile(tree, name, "exec"), members := {"__name__": name})
    return members


def least_seconds(function, *args):
    times, end = [], time.perf_counter() + 1
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(name, sizes):
    """Seconds for a plain call and for the derivative, and the process's peak in MiB."""
    workload = resized(name, sizes)
    f, x, args = workload["make"]("bench")
    plain = least_seconds(f, x, *args)
    ours = least_seconds(wg.prepare(derivative_of(f, workload["KIND"]), x, *args), x, *args)
    return plain, ours, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    print("At the larger size, how many times longer the plain function and the derivative take:")
    print(f"{'':20}{'plain':>8}{'wengert':>10}    peak MiB")
    for name in sys.argv[1:] or LARGER:
        found = []
        for sizes in (None, LARGER[name]):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                found.append(process.submit(measure, name, sizes).result())
        (plain, ours, peak), (later_plain, later_ours, later_peak) = found
        growth = f"{later_plain / plain:8.1f}{later_ours / ours:10.1f}"
        print(f"{name:20}{growth}    {peak:.0f} to {later_peak:.0f}", flush=True)


if __name__ == "__main__":
    main()
