"""The CUDA front end, with the real clang."""

import re

import pytest

from llmperf.analysis.compiler import CompileError
from llmperf.analysis.cuda import build, frontend
from llmperf.analysis.cuda.frontend import compile_cuda
from llmperf.analysis.cuda.toolchain import nvidia_folders
from llmperf.arguments import Field
from llmperf.errors import SourceError

needs_nvidia = pytest.mark.skipif(not nvidia_folders(), reason="the nvidia extra is not installed")


def compiled(source, kernel=None, defines=None, include_dirs=()):
    return compile_cuda(source, kernel, defines or {}, tuple(map(str, include_dirs)))


@pytest.fixture
def no_nvidia(monkeypatch):
    for module in (build, frontend):
        monkeypatch.setattr(module, "nvidia_folders", list)


PROGRAM = """\
#include <iostream>
#include <mpi.h>
#include <boost/program_options.hpp>
using namespace std;
namespace po = boost::program_options;
#define SCALE 3.0f
BOOST_EXPORT(Grid)
namespace physics {
struct Grid {
  float *cells;
  int n;
  Grid(const po::variables_map &options) : cells{nullptr}, n(options["n"].as<int>()) {}
  void print() const { cout << n << endl; }
  __device__ float at(int i) const;
  __device__ float unused() const { return 7; }
};
__device__ float Grid::at(int i) const { return cells[i % n]; }
// Scales a grid.
static __global__ void __launch_bounds__(128) scale(Grid grid, float *out) {
  out[threadIdx.x] = SCALE * expf(grid.at(threadIdx.x));
}
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  physics::scale<<<1, 128>>>(physics::Grid({}), nullptr);
}
"""


def test_a_whole_program_is_cut_down_to_its_kernel():
    kernel = compiled(PROGRAM)
    assert (kernel.name, kernel.notes, kernel.headers) == ("physics::scale", (), ())
    assert re.search(rf"define .*ptx_kernel void @{kernel.symbol}\(", kernel.ir)
    assert "3.0f * expf(grid.at(" in kernel.excerpt
    assert "cells[i % n]" in kernel.excerpt
    assert not re.search("main|print|unused|options|Scales|#", kernel.excerpt)


def test_instructions_have_the_users_lines():
    ir = compiled(PROGRAM).ir
    call = re.search(r"call .*@__nv_expf\(.*!dbg (!\d+)", ir)[1]
    assert f"{call} = !DILocation(line: 20," in ir
    assert 'filename: "kernel.cu"' in ir
    assert "#dbg_" not in ir


def test_headers_and_defines_are_read(tmp_path, no_nvidia):
    folder = tmp_path / "é x"
    folder.mkdir()
    (folder / "step.cuh").write_text("\n__device__ int step(int x) { return x * STEP; }\n")
    source = '#include "step.cuh"\n__global__ void k(int *p) { *p = step(*p); }'
    kernel = compiled(source, defines={"STEP": "77"}, include_dirs=[folder])
    assert kernel.headers == (str(folder / "step.cuh"),)
    assert re.search(r"mul nsw i32 %\w+, 77", kernel.ir)
    with pytest.raises(CompileError, match=r"step\.cuh:2:41: .*'STEP'"):
        compiled(source, include_dirs=[folder])


def test_the_working_folder_is_not_searched(tmp_path, monkeypatch, no_nvidia):
    (tmp_path / "sizes.h").write_text("#define N 4\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CompileError, match=r"sizes\.h, add that folder to include_dirs"):
        compiled('#include "sizes.h"\n__global__ void k(int *p) { *p = N; }')


MANY = """
enum Op { SUM, MAX };
namespace a { __global__ void copy(int *p) { *p = 11; } }
namespace b { namespace { __global__ void copy(int *p) { *p = 12; } } }
extern "C" { __global__ void plain(int *p) { *p = 13; } }
__global__ void plain_too(long stale);
__global__ void plain_too(int *p) { *p = 14; }
__global__ void twice(int *p) { *p = 15; }
__global__ void twice(short *p) { *p = 16; }
template <class T, int N> __global__ void fill(T *p) { *p = N; }
template <> __global__ void fill<char, 0>(char *p) { *p = 19; }
template <class T, Op op> __global__ void fold(T *p) { *p = 20 + op; }
template <class T> __global__ void deduced(T *p) { *p = 22; }
void run(int *p) {
  fill<int, 17><<<1, 1>>>(p); fill<int, 18><<<1, 1>>>(p);
  fold<int,MAX><<<1, 1>>>(p); deduced<<<1, 1>>>(p);
}
"""


@pytest.mark.parametrize(
    ("request_", "name", "stored"),
    [
        ("a::copy", "a::copy", 11),
        ("b::(anonymous namespace)::copy", "b::copy", 12),
        ("plain", "plain", 13),
        ("plain_too", "plain_too", 14),
        ("twice(int *p)", "twice(int *p)", 15),
        ("_Z5twicePs", "twice(short*)", 16),
        ("fill<int, 99>", "fill<int, 99>", 99),
        ("_Z4fillIiLi17EEvPT_", "fill<int, 17>", 17),
        ("fill<char, 0>", "fill<char, 0>", 19),
        ("void fold<int, (Op)0>(int*)", "fold<int, (Op)0>", 20),
        ("fold", "fold<int, MAX>", 21),
    ],
)
def test_a_kernel_is_chosen_by_any_of_its_names(request_, name, stored):
    kernel = compiled(MANY, request_)
    body = kernel.ir.partition(f"void @{kernel.symbol}(")[2].partition("\n}")[0]
    assert kernel.name == name
    assert re.search(rf"store i\d+ {stored},", body)
    assert kernel.excerpt.count("__global__") == 1
    assert bool(kernel.notes) == (request_ == "fold")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (None, "has 8 kernels: set kernel to one of a::copy, b::copy, plain"),
        ("plane", "no kernel named 'plane': set kernel to one of plain,"),
        ("copy", "2 kernels named 'copy': set kernel to one of a::copy, b::copy."),
        ("twice", "one of twice(int *p), twice(short *p)."),
        ("fill", "fill<int, 17>, fill<int, 18>."),
        ("deduced", "set kernel to deduced<class T>, with a type or a number"),
        ("fill<nothing, 1>", "set kernel to fill<class T, int N>"),
        ("plain<3>", "plain is not a template"),
        ("plain((", "no kernel named"),
        ("_Z4fillIZ4mainEUlfE_Li1EEvPT_", "a template on a lambda"),
        ("_Zx", "no kernel named"),
    ],
)
def test_a_wrong_name_lists_the_choices(request_, message, no_nvidia):
    with pytest.raises(SourceError, match=re.escape(message)) as caught:
        compiled(MANY, request_)
    assert not isinstance(caught.value, CompileError)


def test_parameters_have_the_layout_of_the_device():
    kernel = compiled("""
        enum class Mode : short { A };
        struct Base { char tag; static const int limit = 4; };
        struct Inner { double weights[2][2]; };
        struct Config : Base { Mode mode; Inner inner[2]; float *data; float4 tint; bool on; };
        struct Empty {};
        typedef unsigned Count;
        __global__ void k(const float4 *__restrict__ in, Config config, Empty, const Count n,
                          __half *h, void *raw, cudaTextureObject_t image, float3 *points) {}
    """)
    config = (
        *(Field("tag", 0, "int8", 1), Field("mode", 2, "int16", 1)),
        *(Field("inner[0].weights", 8, "float64", 4), Field("inner[1].weights", 40, "float64", 4)),
        *(Field("data", 72, "uint64", 1), Field("tint", 80, "float32", 4)),
        Field("on", 96, "uint8", 1),
    )
    assert [tuple(vars(p).values()) for p in kernel.parameters] == [
        ("in", "const float4 *__restrict__", "global", 16, (Field("", 0, "float32", 4),)),
        ("config", "Config", "private", 112, config),
        ("arg2", "Empty", "private", 1, (Field("", 0, "uint8", 1),)),
        ("n", "const Count", "private", 4, (Field("", 0, "uint32", 1),)),
        ("h", "__half *", "global", 2, (Field("", 0, "float16", 1),)),
        ("raw", "void *", "global", 1, (Field("", 0, "uint8", 1),)),
        ("image", "cudaTextureObject_t", "private", 8, (Field("", 0, "uint64", 1),)),
        ("points", "float3 *", "global", 12, (Field("", 0, "float32", 3),)),
    ]


def test_a_member_that_only_the_host_uses_keeps_its_room():
    source = """
        template <class T> struct Table { std::vector<T> rows; int n; };
        template <class T> __global__ void k(T table, int *p) { *p = table.n; }
    """
    kernel = compiled(source, "k<Table<float>>")
    assert kernel.parameters[0].fields[-1] == Field("n", 24, "int32", 1)
    assert kernel.notes == ()


CG = "namespace cg = cooperative_groups;"
# (what goes before the kernel, its body, patterns that its IR must have)
FEATURES = {
    "math": (
        "",
        "f[0] = __expf(f[1]) + sqrt(f[2]) + sqrt(n) + pow(f[3], 2) + powf(f[4], f[5]);"
        "sincosf(f[6], f + 7, f + 8); f[9] = fmaxf(fabsf(f[9]), min(n, 4u)) + __popc(n);",
        ["__nv_fast_expf", r"__nv_sqrtf\(", r"__nv_sqrt\(", "__nv_sincosf", "llvm.umin", "ctpop"],
    ),
    "hoisting": (
        "",
        "for (int i = 0; i < 4; i++) f[i] *= logf(n);",
        [r"\A(?s:(?!.*call [^\n]*__nv_logf.*call [^\n]*__nv_logf).*)__nv_logf"],
    ),
    "warps": (
        "",
        "f[0] = __shfl_down_sync(~0u, f[1], 1) + __shfl_xor_sync(~0u, double(n), 2)"
        " + __ballot_sync(~0u, n) + __match_any_sync(~0u, n) + __reduce_add_sync(~0u, n);"
        "__syncwarp(); __syncthreads();",
        ["shfl.sync.down.f32", "shfl.sync.bfly.i32", "vote.ballot", "nvvm.barrier"],
    ),
    "atomics": (
        "__device__ float atomicMax(float *p, float x) { return atomicCAS((int *)p, 0, x); }",
        "atomicAdd(f, 1); atomicMax(f + 1, 2.f); atomicInc((unsigned *)f + 2, 9);"
        "atomicExch(f + 3, 1.f); atomicMin((unsigned *)f + 4, n);",
        ["atomicrmw fadd", "cmpxchg", "uinc_wrap", "atomicrmw xchg", "atomicrmw umin"],
    ),
    "half": (
        "",
        "half *h = (half *)f; half2 *v = (half2 *)f; h[0] = h[1] * h[2]; h[3] += 1.f;"
        "v[4] = __hfma2(v[5], v[6], __float2half2_rn(n)); atomicAdd(h, __shfl_sync(~0u, h[7], 0));"
        "__nv_bfloat16 *b = (__nv_bfloat16 *)f; b[20] = b[21] + __nv_bfloat16(h[22]);"
        "f[30] = float(__nv_fp8_e4m3(h[23]));",
        ["fmul contract half", "llvm.fma.v2f16", "fadd contract bfloat", "atomicrmw fadd .* half"],
    ),
    "memory spaces": (
        "static __constant__ float a[4]; namespace { __device__ float b; } __managed__ int c;",
        "extern __shared__ float s[]; f[0] = s[n] + a[1] + b + c + __ldg(f + 9);",
        [
            r"external .*addrspace\(3\)",
            r"load float.*addrspace\(4\)",
            r"load float.*addrspace\(1\)",
        ],
    ),
    "textures": (
        "texture<uchar4, 2, cudaReadModeNormalizedFloat> old;",
        "f[0] = tex2D<float4>(n, 1, 2).y + tex1Dfetch<int>(n, 3) + tex2D(old, 4, 5).w;"
        "surf2Dwrite(f[1], n, 8, 1);",
        [rf"__llmperf_texture\(i64 .*, i32 noundef {n}," for n in (16, 4)] + ["surface_write"],
    ),
    "groups": (
        CG,
        "auto block = cg::this_thread_block();"
        "cg::thread_block_tile<16> tile = cg::tiled_partition<16>(block);"
        "f[cg::this_grid().thread_rank()] = cg::reduce(tile, f[0], cg::plus<float>());"
        "cg::sync(block); f[1] = cg::coalesced_threads().size();",
        ["shfl.sync.bfly.f32", "nvvm.barrier", "ctaid.z"],
    ),
    "random numbers": (
        "static_assert(sizeof(curandState) == 48);",
        "curandState s; curand_init(n, threadIdx.x, 0, &s); f[0] = curand_normal(&s);",
        ["__nv_logf", "xor i32"],
    ),
    "complex numbers": (
        "",
        "f[0] = cuCabsf(cuCmulf(make_cuComplex(f[1], f[2]), *(cuComplex *)f));"
        "std::complex<float> z(f[3], f[4]); f[5] = std::exp(z * z + 1.f).real();",
        ["__nv_hypotf", "__nv_expf"],
    ),
    "tensor cores": (
        "using namespace nvcuda;",
        "wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;"
        "wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;"
        "wmma::fragment<wmma::accumulator, 16, 16, 16, float> c; wmma::fill_fragment(c, 0.f);"
        "wmma::load_matrix_sync(a, (half *)f, n); wmma::load_matrix_sync(b, (half *)f + 256, n);"
        "wmma::mma_sync(c, a, b, c); wmma::store_matrix_sync(f, c, n, wmma::mem_row_major);",
        [r"__llmperf_tensor\(i32 noundef 256,"],
    ),
    "the standard library": (
        "using namespace std;",
        "conditional_t<is_same_v<uint32_t, unsigned>, float, void> x = std::exp(f[1]);"
        "float y; thrust::tie(x, y) = thrust::make_pair(x, std::pow(f[2], f[3]));"
        "f[0] = std::min(x, numeric_limits<float>::max()) + max(y, 1.f) + std::abs(n);",
        ["__nv_expf", "__nv_powf"],
    ),
    "min, max and swap": (
        "",
        "std::swap(f[0], f[std::max(n, 1)]); f[2] = std::sqrt(f[3]) + std::size_t(n);",
        ["llvm.smax", "__nv_sqrtf"],
    ),
    "cub": (
        "",
        "typedef cub::BlockReduce<float, 128> R; __shared__ R::TempStorage r;"
        "typedef cub::BlockScan<int, 128> S; __shared__ S::TempStorage s;"
        "S(s).ExclusiveSum(n, n); f[n] = R(r).Sum(f[threadIdx.x]);",
        ["shfl.sync.down", "shfl.sync.up"],
    ),
    "operators": (
        "__device__ float4 operator*(float4 a, float b) { return make_float4(a.x * b, 0, 0, 0); }",
        "*(float4 *)f = ((float4 *)f)[1] * 2;",
        ["load float.*align 16"],
    ),
    "a definition that leaves __device__ to its prototype": (
        "template <class T> struct S { __device__ T f(T); };"
        "template <class T> T S<T>::f(T x) { return x * 41; }",
        "*f = S<int>().f(n);",
        [r"mul nsw i32 %n, 41"],
    ),
    "volatile halves": (
        "",
        "volatile half *h = (half *)f; h[0] = h[1]; half x = h[2]; x++; h[3] = x; f[9] = h[4];",
        ["store volatile half"],
    ),
    "what nvcc tolerates": (
        "#define TRIPS (1 + 1)\ntypedef unsigned long long uint64_t; const dim3 shape(4, 2);\n",
        'register int i = 0; char c[] = {n}; assert(n); printf("%d", c[0]); uint64_t u = shape.y;'
        'asm("mov.u32 %0, %%laneid;" : "=r"(i));\n#pragma unroll\nf[u] = 0;\n'
        "#pragma unroll TRIPS\nfor (; i < n; i++) f[i] = 1;",
        ["vprintf", "laneid"],
    ),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_features_need_no_toolkit(feature, no_nvidia):
    before, body, patterns = FEATURES[feature]
    kernel = compiled(f"{before}\n__global__ void k(float *f, int n) {{\n{body}\n}}")
    assert [p for p in patterns if not re.search(p, kernel.ir)] == []
    assert bool(kernel.notes) == (feature == "cub")


def test_what_is_left_out_is_noted(no_nvidia):
    kernel = compiled("""
        #include "settings.h"
        struct Job { MPI_Comm world; int n; };
        __device__ int elsewhere(int);
        __global__ void child(int n) {}
        __global__ void k(Job job, int *p) { if (*p) child<<<1, 1>>>(2); *p = elsewhere(job.n); }
    """, "k")  # fmt: skip
    assert len(kernel.notes) == 4
    for note, word in zip(
        kernel.notes, ("settings.h", "world", "launch", "elsewhere"), strict=True
    ):
        assert word in note


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "\n__global__ void k(int *p) {  *p   =   oops; }",
            r"2:39: use of undeclared .*'oops'\. M",
        ),
        ("__global__ void k(int *p) {\n  *p = 1\n}", "2:9: expected ';'"),
        ("__global__ void k(int *p) {\n  if (*p) {\n}", "1:27: this '{' is not closed"),
        ("#error no size\n__global__ void k() {}", "1:2: no size"),
        ("static_assert(3 % 2 == 0);\n__global__ void k() {}", "1:15: static assertion failed"),
        (
            "__device__ int f() { return oops; }\n__device__ int g() { return f(); }\n"
            "__global__ void k(int *p) { *p = g(); }",
            "1:29: use of undeclared identifier 'oops'",
        ),
        (
            "template <class T> __device__ T f(T x) {\n return x.y; }\n"
            "__global__ void k(int *p) { *p = f(*p); }",
            "2:10: member reference",
        ),
        ("int f() { return 1; }\n__global__ void k(int *p) { *p = f(); }", "2:34: .*it __device__"),
        ("__global__ void k() { cub::BlockRadixSort<int, 32, 1> s; }", r"1:28: .*\.\[nvidia\]"),
    ],
)
def test_errors_point_at_the_users_line(source, message, no_nvidia):
    with pytest.raises(CompileError, match=rf"^kernel\.cu:{message}"):
        compiled(source)


@needs_nvidia
def test_nvidias_headers_serve_what_ours_lack():
    kernel = compiled("""
        #include <cub/block/block_radix_sort.cuh>
        #include <mpi.h>
        __global__ void k(float *p) {
          typedef cub::BlockRadixSort<float, 64, 2> Sort;
          __shared__ Sort::TempStorage storage;
          float keys[2] = {p[threadIdx.x], expf(fabsf(p[0]))};
          Sort(storage).Sort(keys);
          p[threadIdx.x] = keys[0];
        }
        int main() { MPI_Finalize(); }
    """)
    assert "__nv_expf" in kernel.ir
    assert "llvm.fabs" in kernel.ir
    assert kernel.headers == ()
