"""Time wengert on each unchanged workload, beside the hand-written ports of that workload.

Every contender has its own process, and only one runs at a time. They take turns, round after
round, so that noise hits all alike; a figure is the median over the rounds. The input changes
from call to call, and none is the one that was prepared. A first call includes preparing,
tracing and compiling, but not imports or making the data. wengert's is made with an empty disk
cache, and then in another process with the cache that it has filled. `unprepared` is the operator's
result, simply called, with no cache.
"""

import argparse
import contextlib
import importlib
import importlib.metadata
import os
import platform
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import chart
from contender import DIRECT, PLAIN, WENGERT, Contender, Failed

WORKLOADS = sorted(path.stem for path in (Path(__file__).parent / "workloads").glob("*.py"))
PACKAGES = ("wengert", "numpy", "scipy", "llvmlite", "jax", "torch", "casadi", "asdex")
TOLERANCE = 1e-8  # Of the largest entry.
PAUSE = 0.15  # Seconds, for the thread pools of the last contender to stop spinning.


def describe_machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    print(f"{model[1] if model else platform.machine()}, {cores} cores, {platform.system()}")
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    print(", ".join(versions))
    for name, value in os.environ.items():
        if name.startswith(("OPENBLAS_", "OMP_", "MKL_", "XLA_")):
            print(f"{name}={value}")


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.2f} {unit}"


def difference(ours, theirs):
    """The largest difference between their results, relative to the largest entry."""
    if any(a.shape != b.shape for a, b in zip(ours.results, theirs.results)):
        raise Failed(f"the results of {ours.name} and {theirs.name} have different shapes")
    errors = [abs(a - b).max() / abs(b).max() for a, b in zip(ours.results, theirs.results)]
    if not all(error <= TOLERANCE for error in errors):  # NaN fails too.
        raise Failed(f"{ours.name} and {theirs.name} differ by {max(errors):.1e}")
    return max(errors)


class Result(NamedTuple):
    speed: float  # The fastest port's time over ours.
    unprepared: float  # Its time over the prepared call's.
    single_call: float  # The first unprepared call, over six plain ones and 50 ms.
    first_call: float
    cached_first_call: float
    first_call_of_jax: float | None


def measure(workload, options):
    """Print a workload's table, and return wengert's figures."""
    with contextlib.ExitStack() as processes:
        folder = processes.enter_context(tempfile.TemporaryDirectory())

        def started(name, cache="0"):
            contender = Contender(workload, name, options.size, cache)
            return processes.enter_context(contextlib.closing(contender))

        ours, cached = started(WENGERT, folder), started(WENGERT, folder)
        cached.close()
        ports = [started(name) for name in importlib.import_module(f"peers.{workload}").PORTS]
        direct = started(DIRECT)
        differences = {other: f"{difference(ours, other):.0e}" for other in (direct, *ports)}
        contenders = [ours, direct, *ports, plain := started(PLAIN)]
        for _ in range(options.rounds):
            for contender in contenders:
                time.sleep(PAUSE)
                contender.time_round(options.seconds)

    medians = {contender: statistics.median(contender.samples) for contender in contenders}
    fastest = min(medians[port] for port in ports)
    for contender, median in medians.items():
        low, _, high = statistics.quantiles(contender.samples, method="inclusive")
        figures = [duration(median), f"±{(high - low) / 2 / median:.0%}"]
        if contender.name != PLAIN:
            speed = f"{fastest / median:.2f}x"
            figures += [speed, duration(contender.first_call), differences.get(contender, "")]
        print_row(f"  {contender.name}", *figures)
    print_row("  wengert, cached", "", "", "", duration(cached.first_call))
    jax = next((port.first_call for port in ports if port.name == "jax"), None)
    ratios = fastest / medians[ours], medians[direct] / medians[ours]
    single = direct.first_call / (6 * medians[plain] + 0.05)
    return Result(*ratios, single, ours.first_call, cached.first_call, jax)


def summarise(results):
    def mean_and(extreme, figures):
        name = extreme(figures, key=figures.get)
        mean = statistics.geometric_mean(figures.values())
        label = "lowest" if extreme is min else "highest"
        return f"geometric mean {mean:.2f}, {label} {figures[name]:.2f} ({name})"

    def each(figure):
        return {name: value for name, result in results.items() if (value := figure(result))}

    print(f"\nOver {len(results)} workload(s):")
    print("  speed over the fastest port:", mean_and(min, each(lambda r: r.speed)))
    print("  unprepared time over prepared:", mean_and(max, each(lambda r: r.unprepared)))
    print(
        "  first unprepared call over 6 plain + 50 ms:",
        mean_and(max, each(lambda r: r.single_call)),
    )
    print("  cached first call, in seconds:", mean_and(max, each(lambda r: r.cached_first_call)))
    if beside_jax := each(lambda r: r.first_call_of_jax and r.first_call / r.first_call_of_jax):
        print("  first call over the jax port's:", mean_and(max, beside_jax))


def print_row(name, *figures):
    print(f"{name:20}" + "".join(f"{figure:>12}" for figure in figures), flush=True)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}")
    parser.add_argument("--size", choices=("small", "bench"), default="bench")
    parser.add_argument("--rounds", type=int, default=11, help="turns for each contender")
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of a turn")
    parser.add_argument("--chart", type=Path, help="where to save a chart of the speeds, as SVG")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")
    return options


def main():
    options = parse_options()
    describe_machine()
    print(f"\nSize {options.size}. Speed is the fastest port's time over this one's;")
    print("spread is half the interquartile range; difference is from wengert's result.\n")
    print_row("", "per call", "spread", "speed", "first call", "difference")
    results, failures = {}, []
    for workload in options.workloads or WORKLOADS:
        print(workload, flush=True)
        try:
            results[workload] = measure(workload, options)
        except Failed as error:
            print(f"  FAILED: {error}")
            failures.append(workload)
    if results:
        summarise(results)
    if results and options.chart:
        options.chart.write_text(chart.of({name: r.speed for name, r in results.items()}))
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
