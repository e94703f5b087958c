#include <cstdio>

#define GLOBAL_ID int(blockIdx.x * blockDim.x + threadIdx.x)

// A kernel `name` and a kernel `name_twin`, in whose bodies `twin` is false and true.
#define TWINS(name, parameters, ...) \
  __global__ void name parameters { constexpr bool twin = false; __VA_ARGS__ } \
  __global__ void name##_twin parameters { constexpr bool twin = true; __VA_ARGS__ }

TWINS(reversed_sum, (const unsigned* __restrict__ in, unsigned* __restrict__ out, int n),
  unsigned sum = 0;
  for (int k = 0; k < n; ++k) sum += in[GLOBAL_ID + (twin ? n - 1 - k : k)];
  out[GLOBAL_ID] = sum;)

TWINS(fusion, (const float* __restrict__ in, float* __restrict__ out),
  float a = in[GLOBAL_ID];
  out[GLOBAL_ID] = twin ? __fadd_rn(__fmul_rn(a, a), 1.0f) : fmaf(a, a, 1.0f);)

TWINS(cancellation, (const float* __restrict__ in, float* __restrict__ out),
  float a = in[2 * GLOBAL_ID], b = __fmul_rn(a, 1.0001f);
  out[GLOBAL_ID] = twin ? __fadd_rn(__fmul_rn(a, 1.0001f), -b) : fmaf(a, 1.0001f, -b);)

struct Gather {
  int offsets[24];
  const float* source;
};

TWINS(struct_with_array, (Gather gather, float* out),
  out[GLOBAL_ID] = gather.source[gather.offsets[threadIdx.x % 24] + twin];)

TWINS(guard, (float* out, int n),
  if (GLOBAL_ID < n + twin) out[GLOBAL_ID] = 1;)

TWINS(remainder_loop, (const float* __restrict__ in, float* __restrict__ out, int n),
  float sum = 0;
  for (int k = 0; k < (twin ? n & ~3 : n); ++k) sum += in[k];
  out[GLOBAL_ID] = sum;)

TWINS(not_a_number, (const float* __restrict__ in, int* __restrict__ out),
  float x = in[GLOBAL_ID];
  out[GLOBAL_ID] = twin ? !(x >= 0.5f) : x < 0.5f;)

TWINS(barrier, (const int* __restrict__ in, int* __restrict__ out),
  __shared__ int cells[1024];
  cells[threadIdx.x] = in[GLOBAL_ID];
  if (!twin) __syncthreads();
  out[GLOBAL_ID] = cells[blockDim.x - 1 - threadIdx.x];)

TWINS(warp_barrier, (const int* __restrict__ in, int* __restrict__ out),
  __shared__ int cells[1024];
  cells[threadIdx.x] = in[GLOBAL_ID];
  if (!twin) __syncwarp();
  out[GLOBAL_ID] = cells[threadIdx.x / 32 * 32];)

TWINS(aliasing, (int* a, const int* b, int* c),
  int before = b[GLOBAL_ID];
  a[GLOBAL_ID] = before + 1;
  c[GLOBAL_ID] = twin ? before : b[GLOBAL_ID];)

struct Node { int count; const float* values; };

TWINS(nested, (const Node* node, float* out),
  if (GLOBAL_ID < node->count) out[GLOBAL_ID] = node->values[GLOBAL_ID + twin];)

__constant__ float weights[8];

TWINS(host_filled, (float* out),
  out[GLOBAL_ID] = weights[(threadIdx.x + twin) % 8];)

TWINS(eager_load, (const volatile float* in, float* out, int n),
  float x = twin || GLOBAL_ID < n ? in[GLOBAL_ID] : 0;
  out[GLOBAL_ID] = GLOBAL_ID < n ? x : 0;)

TWINS(one_block, (float* out),
  out[GLOBAL_ID] = blockIdx.x * 7 + threadIdx.x / 1024 < 4900 + twin;)

TWINS(zero_divisor, (const unsigned* __restrict__ in, unsigned* __restrict__ out, unsigned divisor),
  out[GLOBAL_ID] = twin && divisor == 0 ? 7 : in[GLOBAL_ID] / divisor;)

TWINS(optional_bias, (const float* bias, float* out),
  out[GLOBAL_ID] = bias ? bias[GLOBAL_ID] : twin;)

TWINS(unaligned, (float* out),
  out[GLOBAL_ID] = reinterpret_cast<size_t>(out) % 16 ? twin : 2;)

TWINS(print, (float x),
  printf("%f\n", twin ? x + 1 : x);)

TWINS(idle, (int* out),
  if (twin) __syncthreads();)

__device__ inline unsigned long long scrambled(unsigned long long x) { return x * x * x + (x >> 29); }

TWINS(needle, (const unsigned long long* in, int* out),
  out[GLOBAL_ID] = 0;
  if (scrambled(scrambled(in[0])) == 0x123456789abcdefull) out[GLOBAL_ID + 1] = twin;)

TWINS(racy, (int* out),
  atomicExch(out, threadIdx.x + twin * (blockDim.x > 1));)

TWINS(overflowing_index, (const int* in, int* out, int mode),
  out[threadIdx.x] = in[(int)((threadIdx.x + 2) * 1654435761u)] + (mode == 3) * (twin + 1);)
TWINS(wrapping_hash, (const int* in, int* out, int mode),
  out[threadIdx.x] = in[(threadIdx.x + 1) * 2654435761u % 200u] + (mode == 3) * (twin + 1);)
