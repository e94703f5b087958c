#include "edges.cuh"

EDGE_KERNEL single_functions(const float* in, float* out) {
  float a = blockIdx.x % 2 ? in[threadIdx.x] : __uint_as_float(first(singles)), b = __uint_as_float(second(singles));
  emit(out, expf(a), logf(a), log1pf(a), sinf(a), tanhf(a), erff(a), atan2f(a, b), powf(a, b));
}

EDGE_KERNEL double_functions(const double* in, double* out) {
  double a = blockIdx.x % 2 ? in[threadIdx.x] : __longlong_as_double(first(doubles));
  emit(out, exp(a), log(a), cos(a));
}
