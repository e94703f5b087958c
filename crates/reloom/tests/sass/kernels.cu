// Kernels that need more than arithmetic: symbols, calls, tables, the stack, and a warp's cooperation.
#include <stdio.h>

__constant__ float weights[4] = {1, 2, 3, 4};
__constant__ int steps[3] = {5, -6, 7};
__device__ int primes[3] = {7, 11, 13};
__device__ int* second_prime = &primes[1];

struct View {
  int stride;
  float* data;
  short bias;
};

__device__ __noinline__ float bump(float x, int* count) {
  *count += 1;
  return x * weights[*count & 3];
}

__global__ void __launch_bounds__(32) symbols(float* out, View view, char shift, int n) {
  int count = n + threadIdx.x;
  float x = bump(view.data[threadIdx.x * view.stride], &count);
  out[threadIdx.x] = x + view.bias + shift + steps[threadIdx.x % 3] + *second_prime + count;
}

__global__ void table(int* out, const int* in) {
  int x = in[threadIdx.x];
  switch (x % 9) {
    case 0: x += in[1]; break;
    case 1: out[40] = 1; break;
    case 2: x -= in[5]; out[41] = 2; break;
    case 3: x *= in[7]; break;
    case 4: out[42] = 3; x = 0; break;
    case 5: x ^= in[9]; break;
    case 6: out[43] = 5; x = -x; break;
    case 7: x |= in[11]; out[44] = 6; break;
  }
  out[threadIdx.x] = x;
}

__global__ void both_shared(int* out, const int* in) {
  __shared__ int fixed[32];
  extern __shared__ int given[];
  int tid = threadIdx.x;
  fixed[tid] = in[tid];
  given[tid] = in[tid + 32];
  __syncthreads();
  int* either = in[tid] & 1 ? fixed : out + 32;
  out[tid] = fixed[31 - tid] * (tid ? given[tid - 1] : 1) + either[tid ^ 1];
}

__global__ void stack(int* out, const int* in) {
  int counts[16] = {};
  for (int i = 0; i < 16; ++i) counts[in[i + threadIdx.x] & 15] += i;
  out[threadIdx.x] = counts[in[threadIdx.x] & 15];
}

__global__ void warp(int* out, const int* in) {
  __shared__ int exchanged[32];
  int tid = threadIdx.x, x = in[tid];
  exchanged[tid] = x;
  __syncwarp();
  x += exchanged[tid ^ 1];
  if (tid < 16) x += __shfl_xor_sync(0xffff, x, 3);
  if (x & 1) atomicAdd(out + 40, 1);
  if (x & 2) atomicAdd(out + 41, x);
  out[tid] = x;
}

__global__ void divide(int* out, const int* in) {
  long long wide = in[threadIdx.x] * 0x123456789ll;
  out[threadIdx.x] = in[0] / (in[threadIdx.x] + 1) + wide % (in[1] + 0x100000000ll) + sqrtf(in[2]) / (in[3] + 1);
}

__global__ void report(float x, int n) { printf("%.17g %d\n", x * 3 + 1, n); }
