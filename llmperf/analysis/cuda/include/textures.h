// Textures and surfaces. Each access is one call, which says how many bytes it moves, and where.
#pragma once
#include "vectors.h"

typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };
enum { cudaTextureType1D = 1, cudaTextureType2D, cudaTextureType3D };

__PURE float __llmperf_texture(unsigned long long handle, int bytes, float x, float y, float z);
extern "C" __attribute__((device, noconvergent, nothrow))
void __llmperf_surface_write(unsigned long long handle, int bytes, float x, float y, float z,
  float);

namespace __llmperf {
template <class T> __INLINE T fetch(unsigned long long handle, float x, float y, float z) {
  float texel = __llmperf_texture(handle, sizeof(T), x, y, z);
  if constexpr (__is_constructible(T, float) && !__is_aggregate(T)) return T(texel);
  else {
    T vector;
    auto *parts = &vector.x;
#pragma unroll
    for (unsigned i = 0; i < sizeof(T) / sizeof(*parts); i++) parts[i] = texel;
    return vector;
  }
}
// All of the value is used, so that none of the work behind it is optimised away.
template <class T> __INLINE void put(T value, unsigned long long handle, int x, int y, int z) {
  int words[(sizeof(T) + 3) / 4] = {}, all = 0;
  __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int word : words) all ^= word;
  __llmperf_surface_write(handle, sizeof(T), x / sizeof(T), y, z, __builtin_bit_cast(float, all));
}
template <class T, int mode> struct texel { typedef T type; };
template <class T> struct texel<T, cudaReadModeNormalizedFloat> {
  template <class U> static auto widen(U *u, int) -> decltype(u->w, float4());
  template <class U> static auto widen(U *u, long) -> decltype(u->y, float2());
  static float widen(...);
  typedef decltype(widen((T *)0, 0)) type;
};
}

// The texture references of CUDA 11 and earlier. Only the address of one is used, as its handle.
template <class T, int dimensions = 1, cudaTextureReadMode mode = cudaReadModeElementType>
struct __llmperf_reference { char unused; };

#define __LIST(...) __VA_ARGS__
#define __TEXTURE(name, parameters, place) \
  template <class T> __INLINE T name(cudaTextureObject_t handle, __LIST parameters) { \
    return __llmperf::fetch<T>(handle, __LIST place); \
  } \
  template <class T> __INLINE void name(T *to, cudaTextureObject_t handle, __LIST parameters) { \
    *to = __llmperf::fetch<T>(handle, __LIST place); \
  } \
  template <class T, int n, cudaTextureReadMode mode> \
  __INLINE auto name(const __llmperf_reference<T, n, mode> &reference, __LIST parameters) { \
    typedef typename __llmperf::texel<T, mode>::type Texel; \
    return __llmperf::fetch<Texel>((unsigned long long)&reference, __LIST place); \
  }
__TEXTURE(tex1Dfetch, (int x), (x, 0, 0))
__TEXTURE(tex1D, (float x), (x, 0, 0))
__TEXTURE(tex2D, (float x, float y), (x, y, 0))
__TEXTURE(tex3D, (float x, float y, float z), (x, y, z))
__TEXTURE(tex1DLod, (float x, float), (x, 0, 0))
__TEXTURE(tex2DLod, (float x, float y, float), (x, y, 0))
__TEXTURE(tex3DLod, (float x, float y, float z, float), (x, y, z))
__TEXTURE(tex1DLayered, (float x, int layer), (x, layer, 0))
__TEXTURE(tex2DLayered, (float x, float y, int layer), (x, y, layer))
__TEXTURE(tex2Dgather, (float x, float y, int = 0), (x, y, 0))
__TEXTURE(texCubemap, (float x, float y, float z), (x, y, z))

// A surface's x is in bytes; the calls get it in elements, like a texture's.
#define __SURFACE(name, parameters, y, z) \
  template <class T> \
  __INLINE T name##read(cudaSurfaceObject_t handle, __LIST parameters, int = 0) { \
    return __llmperf::fetch<T>(handle, x / sizeof(T), y, z); \
  } \
  template <class T> \
  __INLINE void name##read(T *to, cudaSurfaceObject_t handle, __LIST parameters, int = 0) { \
    *to = __llmperf::fetch<T>(handle, x / sizeof(T), y, z); \
  } \
  template <class T> \
  __INLINE void name##write(T value, cudaSurfaceObject_t handle, __LIST parameters, int = 0) { \
    __llmperf::put(value, handle, x, y, z); \
  }
__SURFACE(surf1D, (int x), 0, 0)
__SURFACE(surf2D, (int x, int y), y, 0)
__SURFACE(surf3D, (int x, int y, int z), y, z)
__SURFACE(surf2DLayered, (int x, int y, int z), y, z)
