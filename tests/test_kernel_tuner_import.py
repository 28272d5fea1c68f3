import json

import pandas as pd
import pytest
from conftest import run
from tuner_files import cache, problem, save, t4

import llmperf
from llmperf.calibration.brought import read_brought
from llmperf.cli.importing import import_and_report
from llmperf.data.inventory import timed_devices
from llmperf.data.reading import timed_rows
from llmperf.data.timings import read_timings
from llmperf.errors import LlmperfError


@pytest.fixture
def importing(tmp_path, capsys):
    def call(*paths, sources="problem.json", device=None, **sizes):
        out, sources = tmp_path / "out", sources and tmp_path / sources
        import_and_report(paths, out, device, sources, True, **sizes)
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err, pd.read_parquet(out)

    save(tmp_path, problem(), "problem.json")
    return call


def test_results_become_rows_that_every_reader_takes(tmp_path, importing):
    summary, _, rows = importing(save(tmp_path, cache()))
    assert summary["outcomes"] == {"ok": 3, "build_failed": 1}
    assert list(map(list, rows.gsize)) == [[1024], [352], [1024], [384]]
    assert rows.time_ns.fillna(0).tolist() == [300_000, 200_000, 0, 100_000]
    assert set(rows.device) == {"a100-pcie-40gb"} and rows.group.nunique() == 1
    (tmp_path / "include/factor.h").unlink()
    out = tmp_path / "out"
    for own in read_timings(out)[:1]:
        work = llmperf.analyze(own.source, own.gsize, own.lsize, args=own.args, defines=own.defines)
        assert work.global_store_bytes == 4000
    assert len(list(timed_rows(out, *timed_devices(out)))) == 3
    assert len(read_brought(out, None, None).timings) == 3


def test_the_same_run_in_t4_adds_nothing_but_what_had_failed(tmp_path, importing):
    importing(save(tmp_path, cache()))
    again = t4()
    summary, notes, _ = importing(save(tmp_path, again), device="A100 PCIe 40GB")
    assert summary["rows_added"] == 0 and "names no GPU, and was taken to be of" in notes
    again["results"][2] |= {"invalidity": "correct", "measurements": [{"name": "time", "value": 2}]}
    summary, _, rows = importing(save(tmp_path, again), device="A100 PCIe 40GB")
    assert summary["rows_added"] == 1 and rows.status.tolist() == ["ok"] * 4


def test_a_folder_gives_the_results_that_fit(tmp_path, importing):
    for name, document in {
        "a": cache(),
        "b": cache(device_name="NVIDIA GeForce RTX 3090"),
        "c": t4(),
        "d": cache(kernel_name="other"),
    }.items():
        save(tmp_path, document, f"{name}.json")
    summary, notes, _ = importing(tmp_path, device="rtx3090")
    assert (summary["devices"], summary["launches_of_other_devices"]) == ({"rtx-3090": 3}, 4)
    assert notes.count("Left out") == 2
    assert importing(tmp_path)[0]["devices"] == {"a100-pcie-40gb": 3, "rtx-3090": 3}


def test_times_at_set_clocks_are_not_learnt_from(tmp_path, importing):
    document = cache()
    document["tune_params_keys"].append("nvml_gr_clock")
    for entry in document["cache"].values():
        entry["nvml_gr_clock"] = 300
    with pytest.raises(LlmperfError, match="No timed launch"):
        importing(save(tmp_path, document), sources="scale.cl", grid_div="block_size_x*tile")
    assert pd.read_parquet(tmp_path / "out").status.tolist().count("unsupported") == 3


@pytest.mark.parametrize(
    ("document", "options", "message"),
    [
        (cache(), {"sources": None}, "hold no source"),
        (cache(), {"sources": "file.json"}, "give its T1 problem"),
        (cache(), {"sources": "scale.cl"}, "--grid-div block_size_x if none does"),
        (cache(), {"block": "8"}, "states the sizes"),
        (cache(), {"device": "V100"}, "no time of"),
        (cache(problem_size=5), {}, "not of the problem"),
        (cache(device_name="Zeta 9"), {}, "not in the GPU table"),
        (cache(device_name="pthread-Zeta 9"), {"device": "V100"}, "a CPU that this machine lacks"),
        (t4(), {}, "names no GPU"),
        (t4(), {"sources": "scale.cl", "device": "V100"}, "does not state the problem's size"),
        (problem(), {}, "holds no results"),
    ],
)
def test_refusals(tmp_path, importing, document, options, message):
    with pytest.raises(LlmperfError, match=message):
        importing(save(tmp_path, document), **options)


def test_the_command_with_a_kernel_in_place_of_a_problem(tmp_path):
    save(tmp_path, cache())
    flags = ["--sources", "scale.cl", "--grid-div", "max(1, tile)*block_size_x", "-o", "out"]
    assert "added 4" in run("llmperf", "import", "file.json", *flags, cwd=tmp_path).stdout
    last = pd.read_parquet(tmp_path / "out").iloc[-1]
    assert (list(last.gsize), last.args, last.language) == ([384], "null", "opencl")
