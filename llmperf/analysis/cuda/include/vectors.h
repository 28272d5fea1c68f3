// Vector types. Those of two and four elements are aligned to their size, up to 16 bytes.
#pragma once
#include "core.h"

#define __VECTOR3(name, T) struct name##3 { T x, y, z; };
#define __VECTORS(name, T) \
  struct name##1 { T x; }; \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  __MAKER name##1 make_##name##1(T x) { return {x}; } \
  __MAKER name##2 make_##name##2(T x, T y) { return {x, y}; } \
  __MAKER name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  __MAKER name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
#define __MAKER template <class = void> __BOTH constexpr
#define __FAMILY(name, T) __VECTOR3(name, T) __VECTORS(name, T)

__FAMILY(char, signed char)
__FAMILY(uchar, unsigned char)
__FAMILY(short, short)
__FAMILY(ushort, unsigned short)
__FAMILY(int, int)
__VECTORS(uint, unsigned)
__FAMILY(long, long)
__FAMILY(ulong, unsigned long)
__FAMILY(longlong, long long)
__FAMILY(ulonglong, unsigned long long)
__FAMILY(float, float)
__FAMILY(double, double)
