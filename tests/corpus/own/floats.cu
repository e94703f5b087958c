#include "edges.cuh"

#define SINGLE(instruction) [&] { float r; asm(instruction : "=f"(r) : "f"(a), "f"(b), "f"(c)); return r; }()

EDGE_KERNEL single(float* out) {
  float a = __uint_as_float(first(singles)), b = __uint_as_float(second(singles)), c = __uint_as_float(third(singles));
  emit(out, __fadd_rn(a, b), __fadd_rd(a, b), __fsub_ru(a, b), __fmul_rz(a, b), a / b, __fdiv_ru(a, b), fmaf(a, b, c),
       __fmaf_rd(a, b, c), sqrtf(a), __fsqrt_rz(a), __frcp_rn(a), fminf(a, b), fmaxf(a, b), fabsf(a), -a,
       copysignf(a, b), __saturatef(a), floorf(a), ceilf(a), truncf(a), rintf(a), roundf(a),
       SINGLE("add.rn.ftz.f32 %0, %1, %2;"), SINGLE("fma.rn.ftz.sat.f32 %0, %1, %2, %3;"),
       SINGLE("min.NaN.f32 %0, %1, %2;"), SINGLE("max.ftz.f32 %0, %1, %2;"));
}

EDGE_KERNEL approximate(float* out) {
  float a = __uint_as_float(first(singles)), b = __uint_as_float(second(singles)), c = 0;
  emit(out, __expf(a), __log2f(a), __sinf(a), __cosf(a), __fdividef(a, b), rsqrtf(a), SINGLE("ex2.approx.ftz.f32 %0, %1;"),
       SINGLE("rcp.approx.f32 %0, %1;"), SINGLE("sqrt.approx.f32 %0, %1;"), SINGLE("tanh.approx.f32 %0, %1;"),
       SINGLE("div.full.f32 %0, %1, %2;"));
}

EDGE_KERNEL twice(double* out) {
  double a = __longlong_as_double(first(doubles)), b = __longlong_as_double(second(doubles));
  double c = __longlong_as_double(third(doubles));
  emit(out, __dadd_rn(a, b), __dadd_ru(a, b), __dmul_rd(a, b), a / b, __ddiv_rz(a, b), fma(a, b, c), __fma_rz(a, b, c),
       sqrt(a), __drcp_ru(a), fmin(a, b), fmax(a, b), fabs(a), floor(a), rint(a));
}

EDGE_KERNEL comparisons(int* out) {
  float a = __uint_as_float(first(singles)), b = __uint_as_float(second(singles));
  emit(out, a < b, a <= b, a == b, a != b, !(a < b), !(a >= b), a < b || a > b, isnan(a) || isnan(b), isinf(a), signbit(a));
}

EDGE_KERNEL to_integers(uint64_t* out) {
  float a = __uint_as_float(first(singles));
  double b = __longlong_as_double(second(doubles));
  emit(out, __float2int_rz(a), __float2int_rn(a), __float2uint_rd(a), __float2ll_ru(a), __float2ull_rz(a),
       __double2int_rz(b), __double2uint_rn(b), __double2ll_rd(b), __double2ull_ru(b));
}

EDGE_KERNEL to_floats(double* out) {
  uint32_t a = first(words);
  uint64_t b = second(longs);
  double c = __longlong_as_double(first(doubles));
  emit(out, float(int(a)), float(a), __int2float_rz(a), __uint2float_ru(a), float(int64_t(b)), __ull2float_rd(b),
       double(b), __ll2double_ru(b), float(int16_t(a)), float(c), __double2float_rz(c), __double2float_ru(c));
}
