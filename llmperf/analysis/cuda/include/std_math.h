// <cmath>, as our own functions.
#pragma once
#include "math.h"

#define __EXPORT(op) using ::op, ::op##f;
namespace std {
__EXPORT(acos) __EXPORT(acosh) __EXPORT(asin) __EXPORT(asinh) __EXPORT(atan) __EXPORT(atan2)
__EXPORT(atanh) __EXPORT(cbrt) __EXPORT(ceil) __EXPORT(copysign) __EXPORT(cos) __EXPORT(cosh)
__EXPORT(erf) __EXPORT(erfc) __EXPORT(exp) __EXPORT(exp2) __EXPORT(expm1) __EXPORT(fabs)
__EXPORT(fdim) __EXPORT(floor) __EXPORT(fma) __EXPORT(fmax) __EXPORT(fmin) __EXPORT(fmod)
__EXPORT(frexp) __EXPORT(hypot) __EXPORT(ilogb) __EXPORT(ldexp) __EXPORT(lgamma) __EXPORT(llrint)
__EXPORT(llround) __EXPORT(log) __EXPORT(log10) __EXPORT(log1p) __EXPORT(log2) __EXPORT(logb)
__EXPORT(lrint) __EXPORT(lround) __EXPORT(modf) __EXPORT(nan) __EXPORT(nearbyint)
__EXPORT(nextafter) __EXPORT(pow) __EXPORT(remainder) __EXPORT(remquo) __EXPORT(rint)
__EXPORT(round) __EXPORT(scalbn) __EXPORT(sin) __EXPORT(sinh) __EXPORT(sqrt) __EXPORT(tan)
__EXPORT(tanh) __EXPORT(tgamma) __EXPORT(trunc)
using ::abs, ::labs, ::llabs, ::isfinite, ::isinf, ::isnan, ::signbit;
}
