"""Launches timed a second: llmperf, a process and build per launch, and Kernel Tuner.

Needs `pip install kernel_tuner`, PoCL as the first OpenCL device, and an otherwise idle machine.
Each way runs the same launches of generated kernels in a new process, with no build cached.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl

from llmperf.arguments import Buffer
from llmperf.harness.contents import fill
from llmperf.harness.plan import Entry, Plan, Trial

# The paper warms up twice, and takes the mean of five runs.
WARM_UPS, RUNS = 2, 5
# A process and build cost the same for every launch, so only one in so many is run.
EVERY = 12


def host_arguments(entry: Entry, trial: Trial) -> list:
    values = []
    for position, (own, given) in enumerate(
        zip(entry.target.parameters, trial.arguments, strict=True)
    ):
        dtype = np.dtype(own.fields[0].dtype)
        if isinstance(given, Buffer):
            fill(data := np.zeros(given.size_bytes, np.uint8), own, given, [trial.seed, position])
        values.append(data.view(dtype) if isinstance(given, Buffer) else dtype.type(given))
    return values


def alone(plan: Plan) -> list[float]:
    (entry,) = plan.entries
    (trial,) = entry.trials
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    kernel = cl.Kernel(cl.Program(context, entry.target.program.text).build(), entry.target.kernel)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    values = [
        cl.Buffer(context, flags, hostbuf=own) if isinstance(own, np.ndarray) else own
        for own in host_arguments(entry, trial)
    ]
    launch = trial.launch
    events = [kernel(queue, launch.gsize, launch.lsize, *values) for _ in range(WARM_UPS + RUNS)]
    queue.finish()
    return [np.mean([event.profile.end - event.profile.start for event in events[WARM_UPS:]])]


def kernel_tuner(plan: Plan, iterations: int) -> list[float]:
    """The median of its samples, which repeats better than the mean that it reports."""
    from kernel_tuner import tune_kernel

    times_ns = []
    for entry in plan.entries:
        for trial in entry.trials:
            sizes = zip("xyz", trial.launch.lsize, strict=False)
            (result,), _ = tune_kernel(
                entry.target.kernel,
                entry.target.program.text,
                trial.launch.gsize,
                host_arguments(entry, trial),
                {f"block_size_{axis}": [size] for axis, size in sizes},
                lang="OpenCL",
                iterations=iterations,
                quiet=True,
            )
            times_ns.append(1e6 * np.median(result["times"]))
    return times_ns


def python(*args: object, cache: Path, **env: str) -> str:
    env |= {"POCL_CACHE_DIR": str(cache), "POCL_AFFINITY": "1", "PYOPENCL_NO_CACHE": "1"}
    command = [sys.executable, "-W", "ignore", *map(str, args)]
    return subprocess.check_output(command, env=os.environ | env, text=True)


def ours(plan: Path, folder: Path) -> np.ndarray:
    import pandas as pd

    args = ["experiment=corpus", f"plan={plan}", f"out={folder}/rows"]
    python("-m", "llmperf.collect", *args, cache=folder)
    times = pd.read_parquet(folder / "rows").set_index("id").time_ns
    return times[[e.id_of(t) for e in Plan.read(plan).entries for t in e.trials]].to_numpy()


def theirs(plan: Path, folder: Path, iterations: int) -> np.ndarray:
    printed = python(__file__, "--plan", plan, "--tuner", iterations, cache=folder)
    return np.array(json.loads(printed.splitlines()[-1]))


def papers(plan: Path, folder: Path) -> np.ndarray:
    whole, times_ns = Plan.read(plan), []
    launches = [replace(e, trials=(trial,)) for e in whole.entries for trial in e.trials]
    for entry in launches[::EVERY]:
        replace(whole, entries=(entry,)).write(folder / "one.json")
        args = [__file__, "--plan", folder / "one.json"]
        times_ns += json.loads(python(*args, cache=folder, POCL_KERNEL_CACHE="0"))
    return np.array(times_ns)


def shared_plan(scratch: Path, kernels: int) -> Path:
    """The launches that ran, of kernels without the local arguments that Kernel Tuner refuses."""
    args = ["experiment=corpus", f"generate={2 * kernels}", "seed=1", "run=false", f"out={scratch}"]
    python("-m", "llmperf.collect", *args, cache=scratch)
    plan, path = Plan.read(scratch), scratch / "plan.json"
    entries = [e for e in plan.entries if all(p.space != "local" for p in e.target.parameters)]
    replace(plan, entries=tuple(entries[:kernels])).write(path)
    has_run = iter(~np.isnan(ours(path, scratch)))
    entries = [
        replace(e, trials=tuple(t for t in e.trials if next(has_run))) for e in entries[:kernels]
    ]
    Plan(tuple(entries), (), 500).write(path)
    return path


def compare(scratch: Path, kernels: int, iterations: int) -> None:
    plan = shared_plan(scratch, kernels)
    ways = {
        "llmperf": ours,
        f"Kernel Tuner, {iterations} iterations": lambda *args: theirs(*args, iterations),
        "a process and build per launch": papers,
    }
    seconds, times = dict.fromkeys(ways, 0.0), {name: [] for name in ways}
    for name, way in [*ways.items()] * 2:
        began = time.perf_counter()
        times[name].append(way(plan, Path(tempfile.mkdtemp(dir=scratch))))
        seconds[name] += time.perf_counter() - began
    rates = {name: 2 * len(times[name][0]) / seconds[name] for name in ways}
    print(f"{len(times['llmperf'][0])} launches of {kernels} kernels, twice")
    print(f"{'':32} launches/s   llmperf's over it   median difference of the two")
    for name, (first, second) in times.items():
        apart = np.nanmedian(2 * abs(first - second) / (first + second))
        print(f"{name:32} {rates[name]:10.1f} {rates['llmperf'] / rates[name]:19.1f} {apart:30.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", type=int, default=8)
    parser.add_argument("--iterations", type=int, default=7, help="Kernel Tuner's; 7 is its own")
    parser.add_argument("--plan", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--tuner", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plan:
        given = Plan.read(options.plan)
        print(json.dumps(kernel_tuner(given, options.tuner) if options.tuner else alone(given)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), options.kernels, options.iterations)
