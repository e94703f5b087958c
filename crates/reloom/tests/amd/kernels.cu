#include <cassert>
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__global__ void __launch_bounds__(64) fast(const float* in, float* out) {
  float x = in[threadIdx.x];
  out[threadIdx.x] = __expf(x);
  out[threadIdx.x + 64] = __exp10f(x);
  out[threadIdx.x + 128] = __powf(x, in[threadIdx.x + 64]);
}

__global__ void __launch_bounds__(32) guarded(const int* in, int* out) {
  assert(in[threadIdx.x] != 123456789);
  out[threadIdx.x] = in[threadIdx.x] + 1;
}

// HIP mangles these types differently, and aligns a `long4` to 32 bytes.
__global__ void __launch_bounds__(32) layouts(char tag, long4 wide, float4 narrow, __nv_bfloat16 scale, double* out) {
  out[threadIdx.x] = tag + wide.w + narrow.y * __bfloat162float(scale);
}

__global__ void __launch_bounds__(32) pairs(const __half2* a, const __nv_bfloat162* b, __half2* c, __nv_bfloat162* d) {
  c[threadIdx.x] = __hmax2(__hfma2(a[threadIdx.x], a[threadIdx.x + 32], a[threadIdx.x + 64]), a[threadIdx.x]);
  d[threadIdx.x] = __hadd2(b[threadIdx.x], b[threadIdx.x + 32]);
}

// The address of shared memory passes through memory as an offset.
__global__ void __launch_bounds__(32) offsets(const int* in, int* out) {
  __shared__ int cells[32];
  __shared__ volatile unsigned places[32];
  cells[threadIdx.x] = in[threadIdx.x];
  places[31 - threadIdx.x] = __cvta_generic_to_shared(cells + threadIdx.x);
  __syncthreads();
  out[threadIdx.x] = *(int*)__cvta_shared_to_generic(places[threadIdx.x]);
}

// AMD's `atan` divides by a magnitude that it takes in two ways.
__global__ void __launch_bounds__(32) angle(double* data) { data[threadIdx.x] = atan(data[threadIdx.x] * 3.0); }

// The check also passes bytes other than 0 and 1.
__global__ void __launch_bounds__(32) flags(const bool* mask, bool inverts, int* out) {
  if (mask[threadIdx.x]) out[threadIdx.x] = inverts ? -1 : 1;
}

__constant__ float4 rows[2] = {{1.0f, 2.0f, 3.0f, 4.0f}, {5.0f, 0.0f, 0.0f, 0.0f}};

__global__ void __launch_bounds__(32) table(float4* out) { out[threadIdx.x] = rows[threadIdx.x % 2]; }

// Each block reads what the next has written.
__global__ void __launch_bounds__(64) meet(int* cells, int* out) {
  cells[blockIdx.x * 64 + threadIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  out[blockIdx.x * 64 + threadIdx.x] = cells[(blockIdx.x + 1) % gridDim.x * 64 + threadIdx.x];
}
