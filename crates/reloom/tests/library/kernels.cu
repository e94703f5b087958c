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
UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(sinpi) UNARY(cospi) UNARY(rcbrt) UNARY(lgamma) UNARY(tgamma)
UNARY(erfinv) UNARY(erfcinv) UNARY(erfcx) UNARY(normcdf) UNARY(normcdfinv) BINARY(hypot) BINARY(rhypot) BINARY(remainder)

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
KERNEL(odd_exponent, float) { out[ID] = powf(a[ID], 9.0f); }
KERNEL(negative_exponent, double) { out[ID] = pow(a[ID], -0.3); }
KERNEL(large_exponent, float) { out[ID] = powf(a[ID], 70.5f); }
KERNEL(of_a_sum, float) { out[ID] = cbrtf(a[ID] + 1); }
KERNEL(of_a_difference, float) { out[ID] = erfcxf(a[ID] - b[ID]); }
KERNEL(half_turns, float) {
  float sine, cosine;
  sincospif(a[ID], &sine, &cosine);
  out[ID] = sine * b[ID] + cosine;
}
// ptxas chooses each word of the length apart, and then divides it.
KERNEL(divided_length, double) { out[ID] = hypot(a[ID] - 1, b[ID] - 2) / b[ID + 1]; }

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

// The steps of `hypotf` without its case for an infinite argument, and the textbook's `atanhf`.
KERNEL(finite_length, float) {
  int x = __float_as_int(fabsf(a[ID])), y = __float_as_int(fabsf(b[ID])), exponent = max(x, y) & 0xfe000000;
  float small = __int_as_float(min(x, y)), large = __int_as_float(max(x, y));
  float scale = __int_as_float(0x7e800000 - exponent), p = small * scale, q = large * scale;
  out[ID] = small == 0 ? large : sqrtf(fmaf(q, q, p * p)) * __int_as_float(exponent | 0x800000);
}
KERNEL(textbook, float) { out[ID] = 0.5f * log1pf(2 * a[ID] / (1 - a[ID])); }

__device__ int tickets;
extern "C" __device__ __noinline__ int __internal_take_ticket(int count) { return atomicAdd(&tickets, count); }

KERNEL(reserved_name, float) {
  __internal_take_ticket(n);
  out[ID] = expf(a[ID]);
}
