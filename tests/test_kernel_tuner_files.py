import gzip
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tuner_files import cache, problem, save, t4

import llmperf
from llmperf.errors import ConfigError, DataError, LlmperfError
from llmperf.kernel_tuner import documents
from llmperf.kernel_tuner.building import read_options
from llmperf.kernel_tuner.problems import is_problem, problem_of_results, read_problem
from llmperf.kernel_tuner.results import read_results

OUTCOMES = [("ok", 300_000), ("ok", 200_000), ("build_failed", None), ("ok", 100_000)]
LAST = {"block_size_x": 64, "tile": 3, "loop_unroll_factor_t": 0}


def outcomes(path):
    return [(own.status, own.time_ns) for own in read_results(path).entries]


@pytest.mark.parametrize(
    "document",
    [cache(), cache("time"), cache("GFLOP/s"), t4(), t4("Microseconds", 1000, str), t4("s", 1e-3)],
)
def test_every_spelling_gives_the_same_results(tmp_path, document):
    path = save(tmp_path, document)
    assert outcomes(path) == OUTCOMES and not is_problem(path)
    results = read_results(path)
    assert results.find(LAST).samples_ns == (100_000, 100_000, 400_000) and not results.notes
    assert results.find(LAST | {"tile": 2}) is None is results.find({"tile": 3})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gzip_and_encodings_are_told_from_the_content(tmp_path, encoding):
    text = json.dumps(cache(), indent=1).replace("\n", "\r\n")
    (tmp_path / "a").write_bytes(gzip.compress(text.encode(encoding)))
    assert outcomes(tmp_path / "a") == OUTCOMES
    assert read_results(tmp_path / "a").device == "NVIDIA A100-PCIE-40GB"


def test_a_cache_cut_anywhere_keeps_its_whole_lines(tmp_path):
    head = json.dumps(cache(cache={}), indent="")[:-3]
    lines = ["\n" + json.dumps({k: v})[1:-1] + "," for k, v in cache()["cache"].items()]
    text, path = head + "".join(lines), tmp_path / "cut.json"
    for end in range(len(head + lines[0]), len(text) + 1, 3):
        path.write_text(text[:end])
        assert outcomes(path) == OUTCOMES[: text[len(head) : end].count("}")]
    path.write_text(head)
    with pytest.raises(DataError, match="holds no result"):
        read_results(path)


def test_doubtful_results_are_failures_or_get_a_note(tmp_path):
    document = t4("")
    first, second, _, last = document["results"]
    first["correctness"], second["times"]["runtimes"] = 0, [1e20]
    last["measurements"][0]["value"] = 7
    document["results"] += [last, t4()["results"][0]]
    path = save(tmp_path, document)
    assert outcomes(path) == [OUTCOMES[0], ("bad_timer", None), *OUTCOMES[2:]]
    unit, edited = read_results(path).notes
    assert "taken as milliseconds" in unit and "not the mean" in edited


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (problem(), "holds Kernel Tuner's T1 problem"),
        ({"results": [1]}, "none of Kernel Tuner's formats"),
        (t4("minutes"), "timeunit is 'minutes'"),
        (cache(tune_params_keys=["other"]), r"cache\['32,1,0'\] has no other"),
        (cache(cache={"a": LAST | {"time": "0,5"}}), "write a plain number"),
        (cache(cache={"a": LAST | {"times": [None]}}), "not a number"),
    ],
)
def test_bad_results_name_the_place(tmp_path, document, message):
    with pytest.raises(DataError, match=message):
        read_results(save(tmp_path, document))


def test_the_limit_is_on_the_decompressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_RESULTS_BYTES", 1 << 20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(json.dumps(cache()).encode() + b" " * 2**20))
    with pytest.raises(DataError, match="limit of 1 MiB"):
        read_results(tmp_path / "a.gz")


def test_a_problem_gives_launches_that_cover_it(tmp_path):
    document = problem()
    document["ConfigurationSpace"]["TuningParameters"][0]["Values"] = "[2**i for i in (5, 6, 11)]"
    document["ConfigurationSpace"]["Conditions"] = [{"Expression": "block_size_x * tile > 32"}]
    path = save(tmp_path, document)
    found = read_problem(path, read_results(save(tmp_path, cache(), "cache.json")))
    assert is_problem(path) and not is_problem(tmp_path / "scale.cl")
    assert (len(found.space), found.device) == (3, "NVIDIA A100-PCIE-40GB")
    request = found.request_of(LAST)
    assert (request["gsize"], request["lsize"]) == ((384,), (64,))
    assert request["args"] == [{"bytes": 4000}, 1000]
    fixed = {"BASE": "2", "__FAST_RELAXED_MATH__": "1"}
    assert request["defines"] == fixed | {name: str(n) for name, n in LAST.items()}
    assert llmperf.analyze(**request).global_store_bytes == 4000


@pytest.mark.parametrize(
    ("changes", "gsize"),
    [
        ({"GridDivX": None}, (1024,)),
        ({"ProblemSize": ["500 * 2", 7, 1], "GridDivY": ["2"]}, (384, 4)),
        ({"ProblemSize": None}, (384,)),
        ({"ProblemSize": None, "GlobalSizeType": "CUDA"}, (333 * 64,)),
        ({"ProblemSize": None, "Language": "CUDA"}, (333 * 64,)),
    ],
)
def test_sizes_follow_the_tuner_that_the_file_is_for(tmp_path, changes, gsize):
    found = read_problem(save(tmp_path, problem(**changes, Arguments=[])))
    assert found.request_of(LAST)["gsize"] == gsize


@pytest.mark.parametrize(
    ("language", "args", "local_bytes"),
    [("OpenCL", [{"bytes": 512}, 7], 0), ("CUDA", [], 528)],
)
def test_kinds_of_arguments(tmp_path, language, args, local_bytes):
    listed = [
        {"Type": "float2", "MemoryType": "Scalar", "FillValue": 1},
        {"Type": "custom", "TypeSize": 12, "MemoryType": "Vector", "Size": 10},
        {"Type": "float", "MemoryType": "Vector", "Size": "1", "AccessType": "ReadOnly"},
        {"Type": "double", "MemoryType": "Local", "Size": "block_size_x"},
        {"Type": "uint8", "MemoryType": "Symbol", "FillValue": 7.0},
    ]
    document = problem(Language=language, Arguments=listed, SharedMemory=16)
    found = read_problem(save(tmp_path, document))
    request = found.request_of(LAST)
    assert request["args"] == [{"raw": "0000803f" * 2}, {"bytes": 120}, None, *args]
    assert request["local_bytes"] == local_bytes and "placeholder" in found.notes[0]


def test_macros_that_the_tuner_adds_and_a_template_s_arguments(tmp_path):
    path = save(tmp_path, problem(Language="HIP", KernelName="k<tile>", KernelFile="k.cu"))
    (tmp_path / "k.cu").write_text(
        "template <int N> __global__ void k(float *x, int n) {\n"
        "  for (int i = 0; i < N * grid_size_x * block_size_y * kernel_tuner; i++)\n"
        "    x[i * 64 + threadIdx.x] = n;\n}"
    )
    work = llmperf.analyze(**read_problem(path).request_of(LAST))
    assert work.global_store_bytes == 384 * 3 * 6 * 4


def test_options(tmp_path):
    (tmp_path / "a b").mkdir()
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/cuda_runtime.h").touch()
    given = ["-DA -D B=2 -O3", "-DC=a b", "-I", "a b", "-Icuda", "-Igone", "--use_fast_math", "-G"]
    options = read_options(given, [tmp_path])
    assert options.defines == {"A": "1", "B": "2", "C": "a b", "__USE_FAST_MATH__": "1"}
    assert options.folders == (tmp_path / "a b", tmp_path) and len(options.notes) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"GridDivX": ["__import__('os').getpid()"]}, "more than arithmetic"),
        ({"GridDivX": ["tiles"]}, "did you mean tile"),
        ({"GridDivX": ["tile - 3"]}, "at least 1"),
        ({"KernelFile": "gone.cl"}, "KernelFile 'gone.cl' does not exist"),
        ({"KernelName": None}, "KernelSpecification has no KernelName"),
        ({"Arguments": [{"MemoryType": "Scalar", "FillValue": "1"}]}, "make it a number"),
        ({"Language": "Vulkan"}, "reads CUDA, HIP and OpenCL"),
        ({"Arguments": [{"MemoryType": "Vector", "Type": "real", "Size": 2}]}, r"Arguments\[0\]"),
    ],
)
def test_a_bad_problem_names_its_file_and_the_cause(tmp_path, changes, message):
    with pytest.raises(LlmperfError, match=f"file.json.*{message}"):
        read_problem(save(tmp_path, problem(**changes)))


@pytest.mark.parametrize(
    "changes", [{"kernel_name": "k"}, {"problem_size": [1000, 2]}, {"tune_params_keys": ["tile"]}]
)
def test_results_of_another_problem_are_refused(tmp_path, changes):
    results = read_results(save(tmp_path, cache(**changes), "cache.json"))
    with pytest.raises(DataError, match="is not of the problem"):
        read_problem(save(tmp_path, problem()), results)


def test_a_cache_and_a_kernel_make_a_problem_once_the_divisors_are_clear(tmp_path):
    results, kernel = read_results(save(tmp_path, cache())), tmp_path / "scale.cl"
    with pytest.raises(ConfigError, match="whether tile divide"):
        problem_of_results(results, kernel)
    found = problem_of_results(results, kernel, ["block_size_x*tile"])
    assert len(found.space) == 4 and found.request_of(found.space[3])["gsize"] == (384,)
    found = problem_of_results(results, kernel, block=["2*block_size_x", "tile"])
    assert found.request_of(LAST)["gsize"] == (1024, 3)


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


ODD = [None, True, -1, 0, 1.5, 10**400, float("nan"), "", "\0", "1/0", "[]", [], [[]], {}, {"a": 1}]


@given(st.sampled_from([cache, t4, problem]), st.integers(0, 999), st.sampled_from(ODD))
def test_any_value_anywhere_is_read_or_refused(tmp_path_factory, make, index, value):
    document = json.loads(json.dumps(make()))
    every = list(places(document))
    node, key = every[index % len(every)]
    node[key] = value
    path = save(tmp_path_factory.getbasetemp(), document)
    with suppress(LlmperfError):
        assert len(read_problem(path).space if make is problem else read_results(path).entries)
