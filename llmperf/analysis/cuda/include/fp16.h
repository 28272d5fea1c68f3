// cuda_fp16.h.
#pragma once
#include "sixteen_bits.h"

__SIXTEEN_BITS(__half, __half2, _Float16, half)
typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;
