// cuda_bf16.h.
#pragma once
#include "sixteen_bits.h"

__SIXTEEN_BITS(__nv_bfloat16, __nv_bfloat162, __bf16, bfloat16)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
