import subprocess
import sys
import zipfile

from conftest import ROOT, run


def test_the_wheel_holds_the_presets_and_kernels(tmp_path):
    run("build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    for folder in ("conf", "datasets", "kernels"):
        shipped = tmp_path / "site/llmperf" / folder
        names = [{p.relative_to(top) for p in top.rglob("*")} for top in (shipped, ROOT / folder)]
        assert names[0] == names[1]
    code = "from llmperf.resources import bundled; print(bundled('kernels'))"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    assert found.strip() == str(tmp_path / "site/llmperf/kernels")


def test_the_cuda_check_passes_on_the_cpu():
    script = [sys.executable, ROOT / "scripts/check_cuda.py", "--cpu"]
    assert subprocess.check_output(script, cwd=ROOT, text=True).count("passed") == 2
