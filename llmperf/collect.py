"""`python -m llmperf.collect`: plan launches of OpenCL kernels, and time them."""

from pathlib import Path

from llmperf.cli.console import emit, note
from llmperf.cli.hydra_app import Command, run
from llmperf.config import Config
from llmperf.core import checked_defines, counted
from llmperf.errors import ConfigError
from llmperf.files import locked, user_path
from llmperf.harness.bench import Bench
from llmperf.harness.plan import FILE, Plan
from llmperf.resources import bundled


def _plan(config: Config, bench: Bench | None) -> Plan:
    from llmperf.analysis.frontend import checked_folders
    from llmperf.corpus.planner import Sampling, kernel_files, make_plan

    source = user_path(config.source) if config.source else bundled("kernels")
    files, launches = kernel_files(source), config.launches
    defines, include_dirs = checked_defines(config.defines), checked_folders(config.include_dirs)
    sampling = Sampling(
        launches.compute_units or (bench or Bench(config.device)).device.compute_units,
        launches.bands,
        launches.growth,
        launches.local_sizes,
        launches.memory_mb << 20,
        launches.target_ms,
        config.seed,
        config.args,
    )
    note(f"Planning launches for {counted(len(files), 'file')}")
    return make_plan(
        files, source if source.is_dir() else source.parent, defines, include_dirs, sampling
    )


def _collect(config: Config, as_json: bool) -> None:
    from llmperf.cli.running import run_and_report

    if config.plan and (config.source or config.defines or config.args or config.include_dirs):
        raise ConfigError("A plan holds its own source: give plan or source, not both.")
    out = Path(str(config.out))
    bench = Bench(config.device) if config.run else None
    plan = Plan.read(user_path(config.plan)) if config.plan else _plan(config, bench)
    if bench is not None:
        run_and_report(plan, bench, out, config.timing, as_json)
        return
    with locked(out):
        plan.write(out / FILE)
    for refusal in plan.refusals:
        note(f"{refusal.status}: {refusal.file}: {refusal.reason}")
    kernels, launches = len(plan.entries), sum(len(entry.trials) for entry in plan.entries)
    record = {"plan": str(out / FILE), "kernels": kernels, "launches": launches}
    emit(
        record,
        f"Planned {launches} launches of {counted(kernels, 'kernel')} in {out / FILE}",
        as_json,
    )


if __name__ == "__main__":
    run(
        Command(
            "collect",
            "Plan launches of OpenCL kernels and time them on a device, into a Parquet data set.\n"
            "After a stop, the same command goes on.",
            (
                "source",
                "defines",
                "args",
                "include_dirs",
                "device",
                "plan",
                "run",
                "out",
                "seed",
                "launches",
                "timing",
            ),
            (
                "source=my_kernels out=my_data defines.TILE=8",
                "experiment=gpu run=false out=for_gpu",
            ),
            default_out=Config.dataset,
            work=_collect,
            on_interrupt="The rows so far are saved: run the same command to go on.",
        )
    )
