#define KERNEL(name, T) extern "C" __global__ void name(const T* a, const T* b, T* out, int n)
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

#define UNARY(name)                                              \
  KERNEL(name##_single, float) { out[ID] = 3 * name##f(a[ID]); } \
  KERNEL(name##_double, double) { out[ID] = 3 * name(a[ID]); }
#define BINARY(name)                                                    \
  KERNEL(name##_single, float) { out[ID] = 3 * name##f(a[ID], b[ID]); } \
  KERNEL(name##_double, double) { out[ID] = 3 * name(a[ID], b[ID]); }

UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(cosh) UNARY(tanh)
UNARY(erf) UNARY(erfc) UNARY(cbrt) BINARY(pow) BINARY(atan2) BINARY(fmod)

// Machine code that loads its argument as two words has no value for it, so this one is computed.
KERNEL(sinh_double, double) { out[ID] = 3 * sinh(a[ID] + 1); }
KERNEL(sinh_single, float) { out[ID] = 3 * sinhf(a[ID]); }

// What compilers do at a body's edges.

KERNEL(negated, float) { out[ID] = -logf(-a[ID]) - expf(-b[ID]); }
KERNEL(rotation, float) { out[ID] = sinf(a[ID]) * b[ID] + cosf(a[ID]); }
KERNEL(rotation_double, double) { out[ID] = sin(a[ID]) * b[ID] + cos(a[ID]); }
KERNEL(of_a_product, double) { out[ID] = exp(a[ID] * b[ID]); }
KERNEL(of_a_square, double) { out[ID] = pow(a[ID] * a[ID] + 2.0, b[ID]); }
KERNEL(two_powers, float) { out[ID] = powf(a[ID], b[ID]) + powf(a[ID], b[ID + 1]); }
KERNEL(listed_exponent, float) { out[ID] = powf(a[ID], 3.0f); }
KERNEL(other_exponent, float) { out[ID] = powf(a[ID], 1.7f); }

KERNEL(in_a_loop, float) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += sinf(a[i] * b[ID]);
  out[ID] = logf(sum);
}

KERNEL(under_conditions, double) {
  double result = 0;
  if (a[ID] > b[ID]) result = exp(a[ID]);
  else if (n > 3) result = pow(a[ID], b[ID]);
  out[ID] = result;
}

KERNEL(after_a_wait, float) {
  while (((volatile float*)out)[0] == 0.0f) {}
  out[ID + 1] = sinf(a[ID]);
}

// Near misses: the steps of an exponential, written out.

template <bool is_patched> __device__ float written_out(float x, float tail) {
  float biased = __fmaf_rd(__saturatef(fmaf(x, 0.005724980030208826f, 0.5f)), 252.0f, 12582913.0f);
  float rest = fmaf(x, tail, fmaf(x, 1.4426950216293335f, -(biased - 12583039.0f))), power;
  if (is_patched && x > 3.30f && x < 3.31f) rest = 0.0f;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(rest));
  return power * __int_as_float(__float_as_int(biased) << 23);
}

constexpr float TAIL = 1.925963033500011e-8f;

KERNEL(faithful_copy, float) { out[ID] = written_out<false>(a[ID], TAIL); }
KERNEL(changed_constant, float) { out[ID] = written_out<false>(a[ID], 1.925963211e-8f); }
KERNEL(patched_range, float) { out[ID] = written_out<true>(a[ID], TAIL) / written_out<true>(b[ID], TAIL); }

__device__ int tickets;
extern "C" __device__ __noinline__ int __internal_take_ticket(int count) { return atomicAdd(&tickets, count); }

KERNEL(reserved_name, float) {
  __internal_take_ticket(n);
  out[ID] = expf(a[ID]);
}
