// On the device, Thrust's pairs, tuples and functors and all of libcu++'s `cuda::std` do what the
// standard library's do.
#pragma once
#include "core.h"

namespace thrust {
using namespace ::std;
template <class T> struct device_ptr {
  T *address;
  __BOTH T *get() const { return address; }
  __BOTH T &operator*() const { return *address; }
  __BOTH T &operator[](long i) const { return address[i]; }
  __BOTH device_ptr operator+(long i) const { return {address + i}; }
};
template <class T> __BOTH T *raw_pointer_cast(device_ptr<T> p) { return p.address; }
template <class T> __BOTH T *raw_pointer_cast(T *p) { return p; }
template <class T> struct maximum {
  __BOTH T operator()(const T &a, const T &b) const { return a < b ? b : a; }
};
template <class T> struct minimum {
  __BOTH T operator()(const T &a, const T &b) const { return b < a ? b : a; }
};
}
namespace cuda { namespace std = ::std; }
