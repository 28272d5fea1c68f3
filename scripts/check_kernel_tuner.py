"""Import Kernel Tuner's public results, and compare the rows with those of a linked table.

    python scripts/check_kernel_tuner.py HUB GPU_TIMINGS

HUB is a checkout of AutoTuningAssociation/benchmark_hub, and GPU_TIMINGS the folder with
tuning-hub.parquet and tuning-hub-gemm.parquet, which were converted by other means.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

OLD = "currently_unused/cachefiles/KernelTuner data"
CONVOLUTION, DEDISPERSION = "kernels/convolution_milo.json", "kernels/dedispersion_milo.json"
# The results, their problem or kernel, the table's group, and more flags.
CASES = [
    ("cachefiles/convolution_milo/A100", CONVOLUTION, "convolution-v2-15x15/a100-pcie-40gb", []),
    (
        "cachefiles/convolution_milo/MI250X_T4",
        CONVOLUTION,
        "convolution-v2-15x15/mi250x-gcd",
        ["--device", "mi250x-gcd"],
    ),
    ("cachefiles/dedispersion_milo/A100", DEDISPERSION, "dedispersion/a100-pcie-40gb", []),
    (
        f"{OLD}/convolution/RTX_3090",
        "currently_unused/kernels/convolution.json",
        "convolution-15x15/rtx-3090",
        [],
    ),
    (
        f"{OLD}/gemm/RTX_3060_laptop",
        "currently_unused/kernels/gemm/xgemm_part3.opencl",
        "xgemm-4096/rtx-3060-laptop",
        ["--grid-div", "MWG,NWG", "--block", "MDIMC,NDIMC"],
    ),
]
# Kernel Tuner defines these unasked; the table leaves them out.
IMPLIED = {"block_size_z": "1", "kernel_tuner": "1"}


def by_configuration(rows):
    def key(defines):
        macros = {name: str(value) for name, value in json.loads(defines).items()}
        return frozenset(macros.items() - IMPLIED.items())

    return {key(row.defines): row for row in rows.itertuples()}


def agrees(ours, theirs):
    given, stated = json.loads(ours.args), json.loads(theirs.args)
    return (
        (list(ours.gsize), list(ours.lsize)) == (list(theirs.gsize), list(theirs.lsize))
        and (ours.device, ours.kernel) == (theirs.device, theirs.kernel)
        and abs(ours.time_ns - theirs.time_ns) <= 1
        and (not given or all(a in (None, b) for a, b in zip(given, stated, strict=True)))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub", type=Path)
    parser.add_argument("timings", type=Path)
    options, wrong = parser.parse_args(), 0
    table = pd.concat(map(pd.read_parquet, options.timings.glob("tuning-hub*.parquet")))
    for results, sources, group, flags in CASES:
        with tempfile.TemporaryDirectory() as out:
            paths = [options.hub / f"{results}.json.gz", "--sources", options.hub / sources]
            command = [sys.executable, "-m", "llmperf", "import", *paths, "-o", out, *flags]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            rows = pd.read_parquet(out)
        ours = by_configuration(rows[rows.status == "ok"])
        theirs = by_configuration(table[table.group.str.endswith(f"/{group}")])
        same = sum(agrees(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
        wrong += len(ours.keys() | theirs.keys()) - same
        print(
            f"{group}: {same} agree, of {len(ours)} timed rows here and {len(theirs)} in the "
            f"table; {len(rows) - len(ours)} failures"
        )
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
