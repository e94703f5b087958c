// Code of the user's own that looks like something that ptxas makes, and is not.
#define KERNEL(name) extern "C" __global__ void name(const unsigned* in, unsigned* out)

__device__ float estimate(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The last step of a division, from another estimate, beside a real division of the same operands.
KERNEL(newton_step) {
  float a = in[threadIdx.x], b = in[threadIdx.x + 32] | 1, r = 1e-9f, q = __fmul_rn(a, r);
  out[threadIdx.x] = __float_as_uint(a / b);
  out[threadIdx.x + 32] = __float_as_uint(fmaf(r, fmaf(-b, q, a), q));
}

// The fast path of a reciprocal and its check, with another slow path.
KERNEL(own_slow_path) {
  float x = __uint_as_float(in[threadIdx.x] >> threadIdx.x | 1), r = estimate(x), error = -fmaf(x, r, -1.0f);
  asm("add.ftz.f32 %0, %0, 0f80000000;" : "+f"(error));
  bool is_fast = (__float_as_uint(x) + 0x1800000 & 0x7f800000) > 0x1ffffff;
  out[threadIdx.x] = __float_as_uint(is_fast ? fmaf(r, error, r) : 7.0f);
}

__device__ unsigned rough_quotient(unsigned a, unsigned b) {
  unsigned z = __float2uint_rz(__uint_as_float(__float_as_uint(estimate(__uint2float_ru(b))) + 0xffffffe));
  return __umulhi(z + __umulhi(z, -b * z), a);
}

KERNEL(uncorrected_quotient) {
  unsigned b = in[threadIdx.x] >> 20 | 1;
  out[threadIdx.x] = rough_quotient(b * 1000003, b);
}

// The constant that leaves the index lands two arrays before.
__constant__ unsigned first[4] = {1, 2, 3, 4}, second[4] = {5, 6, 7, 8}, third[4] = {9, 10, 11, 12};

KERNEL(moved_constant) {
  size_t i = in[0] % 10;
  out[threadIdx.x] = first[i - 9] + 16 * second[i - 9] + 256 * third[i - 7];
}
