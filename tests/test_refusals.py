import pytest
from conftest import SAXPY

from llmperf.analysis.analyzer import Job, work_of
from llmperf.analysis.subject import prepare
from llmperf.core import Launch
from llmperf.errors import LaunchError
from llmperf.gpus import find_gpu
from llmperf.refusals import check_launch

CUDA = """__global__ void k(float *x) {
    extern __shared__ float s[];
    s[threadIdx.x * 64] = 1;
    __syncthreads();
    x[blockIdx.y] = s[0];
}"""
STATIC = CUDA.replace("extern __shared__ float s[]", "__shared__ float s[13000]")
LOCAL = """kernel void k(global float *x, local float *s) {
    s[get_local_id(0) * 256] = 1; barrier(CLK_LOCAL_MEM_FENCE); x[get_global_id(0)] = s[0];
}"""
DOUBLE = "kernel void k(global double *x) { x[get_global_id(0)] *= 1.1; }"
FLOAT = DOUBLE.replace("double", "float")
GIB = {"bytes": 9 << 30}


def check(gpu, source, gsize, lsize, args=None, local_bytes=0):
    job = Job.of(prepare(source), Launch.of(gsize, lsize), args, local_bytes)
    return " ".join(check_launch(find_gpu(gpu), job, job.call.launch, local_bytes, work_of(job)))


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (("A100", SAXPY, 2048, 2048), "lsize 2048 is too large"),
        (("RX 480", SAXPY, 512, 512), "takes 256 work-items"),
        (("A100", CUDA, (1, 1, 128), (1, 1, 128)), "at most 1024x1024x64"),
        (("A100", CUDA, (1, 65536), (1, 1)), "grid of 1x65536 blocks"),
        (("A100", CUDA, 2**31, 1), "grid of 2147483648 blocks"),
        (("GTX 480", CUDA, 65536, 1), "at most 65535x"),
        (("A100", STATIC, 32, 32), "declares 52000 bytes"),
        (("T4", CUDA, 32, 32, None, 65537), "t4 has 65536"),
        (("A100", LOCAL, 32, 32, {"s": {"bytes": 60000}}), "gives OpenCL 49152"),
        (("T4", SAXPY, 32, 32, {"x": GIB, "y": GIB}), "needs 18.0 GiB"),
        (("T4", FLOAT, 1 << 34, 256), "t4 has 16"),
        (("Arc A770", DOUBLE, 32, 32), "double precision"),
    ],
)
def test_what_the_gpu_would_refuse_is_refused(launch, message):
    with pytest.raises(LaunchError, match=message):
        check(*launch)


@pytest.mark.parametrize(
    ("launch", "warning"),
    [
        (("A100", CUDA, (1, 65535), (1, 1)), ""),
        (("A100", SAXPY, (1, 65536), (1, 1)), ""),
        (("MI100", STATIC, 32, 32), ""),
        (("Arc A770", FLOAT, 32, 32), ""),
        (("T4", CUDA, 32, 32, None, 65536), "cudaFuncSetAttribute"),
        (("M1", SAXPY, 32, 32, {"x": GIB}), "may not fit"),
        # Sizes that were assumed.
        (("A100", CUDA, (1, 1 << 26), None), ""),
        (("T4", CUDA.replace("*x)", "*x, int n)"), 1024, 1024), "that were assumed"),
        (("T4", LOCAL, 256, 256), "that were assumed"),
        (("GTX 750", SAXPY, 1 << 30, 256), "may not fit"),
    ],
)
def test_what_may_run_gets_a_warning_at_most(launch, warning):
    found = check(*launch)
    assert warning in found and bool(found) == bool(warning)


def test_a_source_that_does_not_compile_is_judged_by_its_sizes():
    assert check_launch(find_gpu("T4"), None, Launch.of(1024, 1024), 65536) == []
    with pytest.raises(LaunchError, match="local memory"):
        check_launch(find_gpu("T4"), None, Launch.of(1024, 1024), 65537)
