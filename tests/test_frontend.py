import pytest
from conftest import SAXPY

from llmperf import LlmperfError
from llmperf.analysis.frontend import parse
from llmperf.arguments import Field


def test_signatures_come_from_the_compiler():
    unit = parse(
        """
        // __kernel void commented(int x) {}
        typedef float real;
        #define MAKE(name) void __kernel name(__global const real *in, __local int *tmp, uint n) {}
        MAKE(first)
        void helper(void) {}
        kernel void second(constant float3 *v, float3 w);
        kernel void second(constant float3 *v, float3 w) { helper(); }
        kernel void third(global int rows[], global int (*grid)[4], global void *any) {}
        """
    )
    found = {k.name: [(p.name, p.space, p.size_bytes) for p in k.parameters] for k in unit.kernels}
    assert found == {
        "first": [("in", "global", 4), ("tmp", "local", 4), ("n", "private", 4)],
        "second": [("v", "constant", 16), ("w", "private", 16)],
        "third": [("rows", "global", 4), ("grid", "global", 16), ("any", "global", 1)],
    }


def test_struct_layout_has_its_padding():
    source = """
        typedef struct { char tag; float3 at; struct { short a; double b; } in; } S;
        kernel void k(S s) {}"""
    (parameter,) = parse(source).select(None).parameters
    assert parameter.size_bytes == 48
    assert parameter.fields == (
        Field("tag", 0, "int8", 1),
        Field("at", 16, "float32", 4),
        Field("in.a", 32, "int16", 1),
        Field("in.b", 40, "float64", 1),
    )


@pytest.mark.parametrize("size", ["T, T / 2, 1", "(16), (4 + 4), (1)", "WIDE, 8, 1"])
def test_required_local_size_is_evaluated(size):
    source = f"""enum {{ WIDE = 16 }};
        __attribute__((reqd_work_group_size({size}))) kernel void k(global int *a) {{}}"""
    kernel = parse(source, {"T": 16}).select(None)
    assert (kernel.required_lsize, kernel.dimensions) == ((16, 8, 1), 2)


def test_the_excerpt_holds_only_what_the_kernel_reaches():
    source = """
        int used(int x) { return x + get_global_id(2); } // remark
        int unused(int x) { return x; }
        kernel void a(global int *p) { p[0] = used(N); }
        kernel void b(global int *p) { p[0] = unused(1); }"""
    kernel = parse(source, {"N": 77}).select("a")
    assert "used(77)" in kernel.excerpt and "int used" in kernel.excerpt
    assert "unused" not in kernel.excerpt and "remark" not in kernel.excerpt
    assert kernel.dimensions == 3


def test_includes_are_written_in(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "once.h").write_bytes(b"\xef\xbb\xbf#pragma once\r\ntypedef float real; // caf\xe9")
    (tmp_path / "sub/outer.h").write_text('#include "../once.h"\n#include "sibling.h"\n')
    (tmp_path / "sub/sibling.h").write_text(
        "#ifndef G\n#define G\nreal two() { return 2; }\n#endif"
    )
    source = """#include "sub/outer.h" /* runs
        on */
        #include <once.h>
        #include "sub/sibling.h"
        #if 0
        #include "absent.h"
        #endif
        kernel void k(global real *a) { a[0] = two() * SCALE + __LINE__; }"""
    unit = parse(source, {"SCALE": 3}, [tmp_path])
    alone = parse(unit.program.source, unit.program.defines)
    assert alone.kernels == unit.kernels and not alone.headers
    assert "two() * 3 + 8" in alone.kernels[0].excerpt


def test_an_edited_header_is_read_again(tmp_path):
    source = '#include "t.h"\nkernel void k(global T *a) {}'
    for type_, size in (("int", 4), ("double", 8)):
        (tmp_path / "t.h").write_text(f"typedef {type_} T;")
        assert parse(source, None, [tmp_path]).kernels[0].parameters[0].size_bytes == size


def test_pasted_no_break_spaces_are_spaces():
    assert parse(SAXPY.replace(" ", "\xa0")).program.source == SAXPY


def test_a_later_standard_is_chosen_where_needed():
    source = "kernel void k(global int *a) { a[0] = work_group_reduce_add(1); }"
    assert (parse(SAXPY).program.options, parse(source).program.options) == ("", "-cl-std=CL2.0")


@pytest.mark.parametrize(
    ("source", "kernel", "message"),
    [
        ("\n\nkernel void k() { oops; }", None, r"kernel.cl:3:19: use of undeclared"),
        ('#include "gone.h"\nkernel void k() {}', None, "gone.h.*include_dirs"),
        ("kernel void a() {} kernel void b() {}", None, "2 kernels: set kernel to one of"),
        (SAXPY, "saxpi", "no kernel named 'saxpi'.*saxpy"),
        ("int f() { return 1; }", None, "defines no kernel"),
        ("kernels/saxpy.cl", None, "not a path"),
        (b"kernel void k() {}", None, "is a bytes"),
        ("kernel void k() {}" + " " * (3 << 20), None, "limit of 2 MiB"),
        ("kernel void k() { int x = " + "(" * 5000 + "1" + ")" * 5000 + "; }", None, "nesting"),
    ],
    ids=range(9),
)
def test_bad_source_is_explained(source, kernel, message):
    with pytest.raises(LlmperfError, match=message):
        parse(source, {"A": 1, "B": 2}).select(kernel)


def test_a_runaway_macro_is_refused_and_the_next_source_works():
    macros = "".join(f"#define M{i + 1}(x) M{i}(M{i}(x))\n" for i in range(8))
    with pytest.raises(LlmperfError, match="runaway macros"):
        parse(f"#define M0(x) x+x\n{macros}kernel void k(global int *a) {{ a[0] = M8(1); }}")
    assert parse(SAXPY + "\n").kernels[0].name == "saxpy"
