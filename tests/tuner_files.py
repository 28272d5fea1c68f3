"""Small files in Kernel Tuner's formats."""

import json

SOURCE = """#include "factor.h"
__kernel void scale(__global float *x, int n) {
  #pragma unroll loop_unroll_factor_t
  for (int t = 0; t < tile; t++) {
    int i = (get_group_id(0) * tile + t) * block_size_x + get_local_id(0);
    if (i < n) x[i] *= FACTOR;
  }
}
"""
PARAMS = {"block_size_x": [32, 64], "tile": [1, 3], "loop_unroll_factor_t": [0]}
# With the runs' milliseconds, or a failure.
TRIED = [
    ((32, 1, 0), [0.5, 0.25, 0.3]),
    ((32, 3, 0), [0.2, 0.2, 0.2]),
    ((64, 1, 0), "CompilationFailedConfig"),
    ((64, 3, 0), [0.1, 0.1, 0.4]),
]


def problem(**changes):
    listed = [{"Name": k, "Type": "int", "Values": str(v)} for k, v in PARAMS.items()]
    spec = {
        "Language": "OpenCL",
        "KernelName": "scale",
        "KernelFile": "scale.cl",
        "CompilerOptions": ["-Iinclude", "-D", "BASE=2", "-cl-fast-relaxed-math"],
        "Device": {"Name": "NVIDIA A100-PCIE-40GB"},
        "GlobalSize": {"X": "1000 // tile"},
        "LocalSize": {"X": "block_size_x"},
        "ProblemSize": [1000],
        "GridDivX": ["block_size_x", "tile"],
        "Arguments": [
            {"Type": "float", "MemoryType": "Vector", "Size": "ProblemSize[0] + max(tile) - 3"},
            {"Type": "int32", "MemoryType": "Scalar", "FillValue": 1000},
        ],
    }
    return {
        "ConfigurationSpace": {"TuningParameters": listed},
        "KernelSpecification": spec | changes,
    }


def cache(failure_in="__error__", **changes):
    entries = {}
    for values, runs in TRIED:
        failed = isinstance(runs, str)
        own = {failure_in: runs} if failed else {"time": sum(runs) / len(runs), "times": runs}
        entries[",".join(map(str, values))] = dict(zip(PARAMS, values, strict=True)) | own
    head = {"device_name": "NVIDIA A100-PCIE-40GB", "kernel_name": "scale", "problem_size": 1000}
    return head | {"tune_params_keys": list(PARAMS), "cache": entries} | changes


def t4(unit="miliseconds", scale=1, spelt=int):
    results = []
    for values, runs in TRIED:
        failed = isinstance(runs, str)
        time = runs if failed else sum(runs) / len(runs) * scale
        results.append(
            {
                "configuration": dict(zip(PARAMS, map(spelt, values), strict=True)),
                "times": {"compilation": 9} if failed else {"runtimes": [r * scale for r in runs]},
                "invalidity": "compile" if failed else "correct",
                "correctness": 1,
                "measurements": [{"name": "time", "value": time, "unit": ""}],
            }
        )
    return {"results": results, "schema_version": "1.0.0", "metadata": {"timeunit": unit}}


def save(folder, document, name="file.json"):
    """With the kernel and its header beside it."""
    (folder / "include").mkdir(exist_ok=True)
    (folder / "include/factor.h").write_text("#define FACTOR BASE\n")
    (folder / "scale.cl").write_text(SOURCE)
    (folder / name).write_text(json.dumps(document, indent=1))
    return folder / name
