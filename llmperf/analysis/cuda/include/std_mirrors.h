// On the device, Thrust's pairs, tuples and functors and all of libcu++'s `cuda::std` do what the
// standard library's do.
#pragma once
#include "core.h"

namespace thrust {
using namespace ::std;
template <class T> struct maximum {
  __BOTH T operator()(const T &a, const T &b) const { return a < b ? b : a; }
};
template <class T> struct minimum {
  __BOTH T operator()(const T &a, const T &b) const { return b < a ? b : a; }
};
}
namespace cuda { namespace std = ::std; }
