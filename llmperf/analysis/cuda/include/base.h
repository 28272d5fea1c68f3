// What our headers share, with or without NVIDIA's.
#pragma once

// With no debug information, a function's instructions take the line of its caller.
#define __INLINE __attribute__((device, nodebug, always_inline)) inline
#define __BOTH __attribute__((host)) __INLINE
// As a template, a function is parsed only if it is called, and yields to one of the user's own.
#define __LAZY template <class = void> __INLINE
// Such calls may be hoisted and merged.
#define __PURE extern "C" __attribute__((device, const, noconvergent, nothrow))
#define __IF(...) typename ::__llmperf::only_if<(__VA_ARGS__)>::type = 0

namespace __llmperf {
template <bool> struct only_if {};
template <> struct only_if<true> { typedef int type; };
// A parameter of this type takes no part in deduction.
template <class T> struct given { typedef T type; };
}
