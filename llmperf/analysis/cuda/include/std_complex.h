// <complex> by the textbook formulas, as on a GPU: libc++ adds branches for infinities.
#pragma once
#include "std_math.h"

// The inner namespace is libc++'s, whose other headers declare this class.
namespace std { inline namespace __1 {
template <class T> class alignas(2 * sizeof(T)) complex {
  T re, im;

public:
  typedef T value_type;
  complex() = default;
  __BOTH constexpr complex(T re, T im = T()) : re(re), im(im) {}
  template <class U> __BOTH constexpr complex(const complex<U> &z) : re(z.real()), im(z.imag()) {}
  __BOTH constexpr T real() const { return re; }
  __BOTH constexpr T imag() const { return im; }
  __BOTH void real(T x) { re = x; }
  __BOTH void imag(T x) { im = x; }
  template <class U> __BOTH complex &operator+=(const U &z) { return *this = *this + z; }
  template <class U> __BOTH complex &operator-=(const U &z) { return *this = *this - z; }
  template <class U> __BOTH complex &operator*=(const U &z) { return *this = *this * z; }
  template <class U> __BOTH complex &operator/=(const U &z) { return *this = *this / z; }

#define __FRIEND friend __BOTH constexpr
  __FRIEND complex operator+(complex a) { return a; }
  __FRIEND complex operator-(complex a) { return {-a.re, -a.im}; }
  __FRIEND complex operator+(complex a, complex b) { return {a.re + b.re, a.im + b.im}; }
  __FRIEND complex operator+(complex a, T b) { return {a.re + b, a.im}; }
  __FRIEND complex operator+(T a, complex b) { return b + a; }
  __FRIEND complex operator-(complex a, complex b) { return {a.re - b.re, a.im - b.im}; }
  __FRIEND complex operator*(complex a, complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  __FRIEND complex operator*(complex a, T b) { return {a.re * b, a.im * b}; }
  __FRIEND complex operator*(T a, complex b) { return b * a; }
  __FRIEND complex operator/(complex a, T b) { return {a.re / b, a.im / b}; }
  __FRIEND complex operator/(complex a, complex b) {
    return a * complex(b.re, -b.im) / (b.re * b.re + b.im * b.im);
  }
  __FRIEND bool operator==(complex a, complex b) { return a.re == b.re && a.im == b.im; }
  __FRIEND bool operator!=(complex a, complex b) { return !(a == b); }
};

#define __OF_COMPLEX(R, op) template <class T> __INLINE R op(const complex<T> &z)
__OF_COMPLEX(T, real) { return z.real(); }
__OF_COMPLEX(T, imag) { return z.imag(); }
__OF_COMPLEX(T, norm) { return z.real() * z.real() + z.imag() * z.imag(); }
__OF_COMPLEX(T, abs) { return ::hypot(z.real(), z.imag()); }
__OF_COMPLEX(T, arg) { return ::atan2(z.imag(), z.real()); }
__OF_COMPLEX(complex<T>, conj) { return {z.real(), -z.imag()}; }
template <class T> __INLINE complex<T> polar(T length, T angle = T()) {
  return {length * ::cos(angle), length * ::sin(angle)};
}
__OF_COMPLEX(complex<T>, exp) { return polar(::exp(z.real()), z.imag()); }
__OF_COMPLEX(complex<T>, log) { return {::log(abs(z)), arg(z)}; }
__OF_COMPLEX(complex<T>, sqrt) { return polar(::sqrt(abs(z)), arg(z) / 2); }
__OF_COMPLEX(complex<T>, sin) {
  return {::sin(z.real()) * ::cosh(z.imag()), ::cos(z.real()) * ::sinh(z.imag())};
}
__OF_COMPLEX(complex<T>, cos) {
  return {::cos(z.real()) * ::cosh(z.imag()), -::sin(z.real()) * ::sinh(z.imag())};
}
template <class T, class U> __INLINE complex<T> pow(const complex<T> &z, const U &power) {
  return exp(log(z) * power);
}
}}
