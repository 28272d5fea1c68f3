// The three functions of <algorithm> that kernels use most, at a hundredth of its cost.
#pragma once
#include "core.h"

namespace std {
template <class T> __BOTH constexpr const T &min(const T &a, const T &b) { return b < a ? b : a; }
template <class T> __BOTH constexpr const T &max(const T &a, const T &b) { return a < b ? b : a; }
template <class T> __BOTH constexpr void swap(T &a, T &b) {
  T first = a;
  a = b;
  b = first;
}
}
