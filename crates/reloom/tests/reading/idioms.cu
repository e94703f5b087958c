// Kernels that each show one thing that nvcc does, and near misses that only look like it.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL signed_division(const int* in, int* out) { out[ID] = in[ID] / 7 + in[ID + 1] % 10; }
KERNEL unsigned_division(const unsigned* in, unsigned* out) { out[ID] = in[ID] / 9; }
KERNEL wide_division(const long long* in, long long* out) { out[ID] = in[ID] / 1000; }
KERNEL inexact_magic(const unsigned* in, unsigned* out) { out[ID] = __umulhi(in[ID], 0x38e38e38u) >> 1; }
KERNEL bypass(const unsigned long long* in, unsigned long long* out) { out[ID] = in[ID] / in[ID + 1]; }
KERNEL narrower_bypass(const unsigned long long* in, unsigned long long* out) {
  unsigned long long a = in[ID], b = in[ID + 1] | 1;
  out[ID] = a >> 32 == 0 ? (unsigned)a / (unsigned)b : a / b;
}
KERNEL rotation(const unsigned* in, unsigned* out) { out[ID] = in[ID] << 7 | in[ID] >> 25; }
KERNEL gapped_rotation(const unsigned* in, unsigned* out) { out[ID] = in[ID] << 7 | in[ID] >> 26; }
KERNEL digits(const float* in, float* out) { out[threadIdx.x] = in[blockIdx.x / 7 * 98 + threadIdx.x % 14]; }

#define UNARY(name) \
  KERNEL name##_single(const float* in, float* out) { out[ID] = name##f(in[ID]); } \
  KERNEL name##_double(const double* in, double* out) { out[ID] = name(in[ID]); }
#define BINARY(name) \
  KERNEL name##_single(const float* in, float* out) { out[ID] = name##f(in[ID], in[ID + 1]); } \
  KERNEL name##_double(const double* in, double* out) { out[ID] = name(in[ID], in[ID + 1]); }
UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(expm1) UNARY(sin) UNARY(cos) UNARY(tan)
UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(erf) UNARY(round)
BINARY(pow) BINARY(atan2) BINARY(fmod)

KERNEL sigmoid(const float* in, float* out) { out[ID] = 1.0f / (1.0f + expf(-in[ID])); }
KERNEL patched_exp(const float* in, float* out) { out[ID] = in[ID] == 3.125f ? 0.0f : expf(in[ID]); }
KERNEL own_exp(const float* in, float* out) {
  float x = in[ID], whole = floorf(fmaf(x, 0.00572498f, 0.5f) * 252.0f) - 126.0f, rest = fmaf(x, 1.442695f, -whole);
  out[ID] = (1.0f + rest * (0.6565f + rest * 0.3435f)) * __int_as_float(((int)whole + 127) << 23);
}
KERNEL fast_exp(const float* in, float* out) { out[ID] = __expf(in[ID]); }
KERNEL other_base(const float* in, float* out) { out[ID] = exp2f(in[ID] * 1.4427f); }
KERNEL biased_round(const float* in, float* out) { out[ID] = truncf(__fadd_rz(in[ID], copysignf(0.4f, in[ID]))); }
KERNEL rounding_error(const float* in, float* out) {
  float product = __fmul_rn(in[ID], in[ID + 1]);
  out[ID] = fmaf(in[ID], in[ID + 1], -product);
}

KERNEL packed(const __half2* in, __half2* out) { out[ID] = __hfma2(in[ID], in[ID + 1], out[ID]); }
KERNEL unlike_halves(const __half2* in, __half2* out) {
  __half2 a = in[ID], b = in[ID + 1];
  out[ID] = __halves2half2(__hadd(__low2half(a), __low2half(b)), __hmul(__high2half(a), __high2half(b)));
}

KERNEL dot(const float* a, const float* b, float* out, int n) {
  float sum = 0.0f;
  for (int k = 0; k < n; ++k) sum += a[ID * n + k] * b[k];
  out[ID] = sum;
}
KERNEL lopsided_dot(const float* a, float* out, int n) {
  float sum = 0.0f;
  int k = 0;
#pragma unroll 1
  for (; k < n - (n & 3); k += 4) sum = sum + a[k] + a[k + 1] + a[k + 3] + a[k + 3];
#pragma unroll 1
  for (int left = 0; left < (n & 3); ++left) sum += a[k + left];
  out[ID] = sum;
}
// Under `lost`, what the unrolled loop has summed is lost, but not what follows it.
#define INTERRUPTED_SUMS(name, lost) \
  KERNEL name##_remainder(const float* a, float* out, int n) { \
    float sum = 0; \
    if (int k = 0; n > 0) { \
      _Pragma("unroll 1") for (; k < n - (n & 3); k += 4) sum = sum + a[k] + a[k + 1] + a[k + 2] + a[k + 3]; \
      if (lost) sum = 1; \
      _Pragma("unroll 1") for (int left = 0; left < (n & 3); ++left) sum += a[k + left]; \
    } \
    out[ID] = sum; \
  } \
  KERNEL name##_plain_loop(const float* a, float* out, int n) { \
    float sum = 0; \
    long long k = 0; \
    if (int left = n; n > 0) { \
      _Pragma("unroll 1") for (; left > 4; k += 4, left -= 4) sum = sum + a[k] + a[k + 1] + a[k + 2] + a[k + 3]; \
      if (lost) sum = 1; \
      _Pragma("unroll 1") do sum += a[k++]; while (--left != 0); \
    } \
    out[ID] = sum; \
  }
INTERRUPTED_SUMS(never, false)
INTERRUPTED_SUMS(one_size, n == 23)
INTERRUPTED_SUMS(one_count, k == 400)
INTERRUPTED_SUMS(one_bit, n & 256)
// The main loop skips one rare value, which the remainder does not.
KERNEL choosy_sum(const int* a, int* out, int n) {
  int sum = 0, k = 0;
#pragma unroll 1
  for (; k < n - (n & 3); k += 4) sum += a[k] + a[k + 1] + (a[k + 2] == 123456 ? 0 : a[k + 2]) + a[k + 3];
#pragma unroll 1
  for (int left = 0; left < (n & 3); ++left) sum += a[k + left];
  out[ID] = sum;
}
// The main loop reads before it writes, which differs if the arrays overlap.
KERNEL eager_copy(const float* a, float* out, int n) {
  int k = 0;
#pragma unroll 1
  for (; k < n - (n & 1); k += 2) {
    float first = a[k], second = a[k + 1];
    out[k] = first, out[k + 1] = second;
  }
#pragma unroll 1
  for (int left = 0; left < (n & 1); ++left) out[k + left] = a[k + left];
}
KERNEL fill_tile(const float* in, float* out) {
  __shared__ float tile[512];
  for (int k = threadIdx.x; k < 512; k += 128) tile[k] = in[blockIdx.x * 512 + k];
  __syncthreads();
  out[ID] = tile[511 - threadIdx.x];
}
KERNEL hash_bytes(const unsigned char* text, unsigned long long* out, int n) {
  unsigned long long hash = 7;
  for (int k = 0; k < n; ++k) hash = (hash ^ text[ID * n + k]) * 1099511628211ull;
  out[ID] = hash;
}
KERNEL wide_limit(const long long* in, int* out, unsigned limit, long long n) {
  if ((long long)limit - 5 > n) out[ID] = in[ID];
}
KERNEL shuffle_bits(unsigned* state) {
  unsigned x = state[ID];
#pragma unroll
  for (int round = 0; round < 6; ++round) x ^= x << 13, x ^= x >> 17;
  state[ID] = x;
}
KERNEL warp_argmax(const int* in, int* out) {
  int best = in[ID], where = threadIdx.x;
  for (int mask = 16; mask > 0; mask /= 2) {
    int score = __shfl_xor_sync(~0u, best, mask), place = __shfl_xor_sync(~0u, where, mask);
    if (score > best || (score == best && place < where)) best = score, where = place;
  }
  out[ID] = where + best;
}
KERNEL __launch_bounds__(32) outer_product(const float* __restrict__ a, const float* __restrict__ b, float* out) {
  float sum[2][3] = {};
#pragma unroll 1
  for (int k = 0; k < 9; ++k)
    for (int row = 0; row < 2; ++row)
      for (int column = 0; column < 3; ++column) sum[row][column] += a[k * 99 + row * 32 + threadIdx.x] * b[k * 3 + column];
  for (int row = 0; row < 2; ++row)
    for (int column = 0; column < 3; ++column) out[row * 500 + column * 32 + threadIdx.x] = sum[row][column];
}
KERNEL __launch_bounds__(144) regroup(const float* __restrict__ in, float* out) {
#pragma unroll
  for (int part = 0; part < 8; ++part) {
    int at = blockIdx.x * 1152 + part * 144 + threadIdx.x;
    out[at] = in[(unsigned)at / 7 * 9 + (unsigned)at % 7];
  }
}
KERNEL warp_sum(const float* in, float* out) {
  float sum = in[ID];
  for (int stride = 16; stride > 0; stride /= 2) sum += __shfl_down_sync(~0u, sum, stride);
  out[ID] = sum;
}
KERNEL __launch_bounds__(96) padded_copy(const float* __restrict__ in, float* out) {
  __shared__ float tile[1000];
#pragma unroll
  for (int part = 0; part < 11; ++part) {
    int at = part * 96 + threadIdx.x;
    if (at < 1000) tile[at] = at % 10 > 0 && at % 10 < 9 ? in[at / 10 * 8 + at % 10 - 1] : 0.0f;
  }
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x * 10 + 3];
}
KERNEL odd_one_out(const float* __restrict__ in, float* out) {
#pragma unroll
  for (int part = 0; part < 12; ++part) out[part * 1024 + threadIdx.x] = in[part * 1024 + threadIdx.x] * (part == 11 ? 3 : 5);
}

struct Particle {
  float position, speed;
  int age;
};
__global__ void advance(Particle* particles, float step) {
  particles[ID].position += particles[ID].speed * step;
  particles[ID].age = 0;
}
KERNEL dispatch(const int* codes, float* out) {
  switch (codes[ID]) {
    case 0: out[ID] += 2.0f; break;
    case 1: out[ID + 1] *= 3.0f; break;
    case 2: atomicAdd(out, 1.0f); break;
    case 3: out[ID + 2] = 7.0f, out[ID + 5] = 1.0f; break;
    case 5: out[ID + 3] /= 9.0f; break;
  }
}
KERNEL search(const int* in, int* out, int n) {
#pragma unroll 1
  for (int row = 0; row < n; ++row)
#pragma unroll 1
    for (int column = 0; column < n; ++column)
      if (in[row * n + column] == threadIdx.x) {
        out[ID] = row;
        return;
      }
  out[ID] = -1;
}
// The second loop looks like the plain copy that follows a faster one, but the first does other work.
KERNEL two_loops(const int* in, int* out, int n) {
  int a = 0, b = 0, i = 0, j = 0;
#pragma unroll 1
  do a += in[i]; while (++i != n);
#pragma unroll 1
  do b ^= in[j + 64]; while (++j != n);
  out[0] = a;
  out[1] = b;
}
KERNEL signed_field(const int* in, int* out) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  out[id] = in[(int)(id << 24) >> 25 & 1023];
}
// The test around the loop leaves it at most five iterations.
KERNEL partial_tile(const float* __restrict__ in, float* out, int n) {
  float sum = 0.0f;
  if (n < 1280)
    for (int i = threadIdx.x; i < n; i += 256) sum += in[i];
  out[threadIdx.x] = sum;
}
KERNEL float_flag(const float* in, int* out) {
  int bits;
  asm("mov.b32 %0, %1;" : "=r"(bits) : "f"(in[threadIdx.x] > 0.0f ? 1.0f : 0.0f));
  if (bits != 0) out[threadIdx.x] = 7;
}

struct Lookup {
  int entries[16];
};

__device__ __noinline__ int look_up(const int* entries, int index) { return entries[index & 7]; }

__global__ void parameter_by_address(const __grid_constant__ Lookup lookup, int* out) {
  out[threadIdx.x] = look_up(lookup.entries, threadIdx.x) + look_up(lookup.entries + 8, threadIdx.x);
}

__global__ void parameter_by_value(const __grid_constant__ Lookup lookup, int* out) {
  out[threadIdx.x] = lookup.entries[3] + lookup.entries[threadIdx.x & 7];
}
KERNEL cube(const float* in, float* out) { out[ID] = powf(in[ID], 3.0f); }
struct Functor {
  const float* in;
  int* out;
  float scale;
};
__global__ void apply(Functor functor) { functor.out[ID] = functor.in[ID] * functor.scale; }
// `size` and the tile's start may both be past 2^31, and what is left is not.
KERNEL last_tile(long long size, float* out) {
  long long start = blockIdx.x * 512ll;
  int left = size - start;
  if ((int)threadIdx.x < left) out[start + threadIdx.x] = 1.0f;
}
KERNEL square(const double* in, double* out) { out[ID] = pow(in[ID], 2.0); }
KERNEL nibbles(const unsigned char* in, const float* table, float* out) {
  out[ID] = table[in[ID] >> 4] - table[in[ID] & 15];
}
// The carry out of negating a word, which is set only if the word is 0.
KERNEL low_word_carry(int* out, long long n) {
  unsigned low;
  unsigned long long wide, rest;
  asm("cvt.u32.u64 %0, %1;" : "=r"(low) : "l"(threadIdx.x / n));
  asm("cvt.u64.u32 %0, %1;" : "=l"(wide) : "r"(low));
  asm("sub.s64 %0, 0x100000000, %1;" : "=l"(rest) : "l"(wide));
  out[threadIdx.x] = rest >= 1ull << 32;
}
KERNEL repeat(const float* in, float* out, unsigned start, unsigned period) {
  out[threadIdx.x] = in[(start + threadIdx.x) % period];
}

struct SparseRows {
  const int* starts;
  const int* columns;
  const float* values;
};

__global__ void sparse_row(SparseRows rows, const float* __restrict__ x, float* __restrict__ y) {
  float sum = 0;
  for (int at = rows.starts[blockIdx.x] + threadIdx.x % 32; at < rows.starts[blockIdx.x + 1]; at += 32) {
    int column = rows.columns[at];
    if (column >= 0) sum += rows.values[at] * x[column];
  }
  y[blockIdx.x * 32 + threadIdx.x] = sum;
}

__global__ void salted(unsigned* filter, const unsigned* __restrict__ keys) {
  unsigned key = keys[threadIdx.x], block = __umulhi(key, 1000) * 2;
  atomicOr(filter + block, 1u << (key * 0x47b6137b >> 27));
  atomicOr(filter + block + 1, 1u << (key * 0x44974d91 >> 27));
}

KERNEL wide_bits(unsigned long long* out, const unsigned long long* in) {
  unsigned long long a = in[threadIdx.x] + in[32], b = a ^ (a << 13 | a >> 51);
  out[threadIdx.x] = (b << 47 | b >> 17) + (a << 32 | a >> 32) + __popcll(b);
}

KERNEL hashed(int* out, const int* table, const unsigned* keys) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = table[keys[i] % 512] + table[(i + 3) & 255];
}

static __device__ __noinline__ int squared(int x) { return x * x + 1; }

KERNEL calls_static(int* out) { out[threadIdx.x] = squared(out[32]); }

KERNEL coded_nibbles(float* out, const unsigned* words, const float* values) {
  unsigned word = words[threadIdx.x];
  for (int i = 0; i < 8; ++i) out[threadIdx.x * 8 + i] = values[word >> 4 * i & 15];
}

KERNEL torus(double* out, const double* in) { out[threadIdx.x] = in[blockIdx.y * 256 + ((threadIdx.x + 1) & 255)]; }

KERNEL corner(float* out, const float* in, int x, int y, int width) {
  if (x >= 0 && y >= 0) out[threadIdx.x] = in[y * width + x];
}

KERNEL last_column(float* out, const float* in, int n) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  out[row] = in[row * n + (n - 1)];
}

KERNEL grey(unsigned char* out, const unsigned char* in) {
  int at = threadIdx.x * 3;
  out[threadIdx.x] = (77 * in[at] + 150 * in[at + 1] + 29 * in[at + 2]) >> 8;
}

KERNEL two_steps(float* out, const float* in) {
  __shared__ float tile[24];
#pragma unroll 1
  for (int step = 0; step < 2; ++step) {
    int at = step * 16 + threadIdx.x;
    if (at < 24) tile[at] = in[at / 4 * 8 + at % 4];
  }
#pragma unroll 1
  for (int step = 0; step < 2; ++step) {
    int at = step * 16 + threadIdx.x;
    out[at / 4 * 5 + at % 4 + 64] = in[at + 64];
  }
  __syncthreads();
  out[threadIdx.x] = tile[23 - threadIdx.x];
}
