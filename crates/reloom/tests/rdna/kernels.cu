// Built by nvcc and by clang. Each runs as 2 blocks of 80 threads, so that the last wave of a block is partial.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define SHUFFLE(value, lanes) __shfl_xor(value, lanes)
#define BALLOT(condition) (unsigned)(__ballot(condition) >> (__lane_id() & (warpSize - 32)))
#define SYNC_WARP(mask) (__builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront"), __builtin_amdgcn_wave_barrier())
#else
#include <cuda_fp16.h>
#include <stdio.h>
#define SHUFFLE(value, lanes) __shfl_xor_sync(~0u, value, lanes)
#define BALLOT(condition) __ballot_sync(~0u, condition)
#define SYNC_WARP(mask) __syncwarp(mask)
#endif

#define KERNEL(name) __global__ void name(const int* in, int* out, int n)
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(branches) {
  int x = in[ID], sum = 0;
  if (ID >= n) return;
  if (x & 1) out[ID + 200] = x;
  else if (x & 2) out[ID + 400] = in[ID + 1];
  for (int i = 0; i < (x & 15); ++i) {
    int y = in[i + ID];
    if (y % 5 == 0) continue;
    if (y % 7 == 0) break;
    sum ^= y + i;
  }
  out[ID] = sum;
}

KERNEL(uniform_float) {
  float limit = n * 0.37f;
  for (int i = 0; i * 1.5f < limit; ++i) out[ID] ^= in[i];
}

KERNEL(divisions) {
  int a = in[ID], b = (in[ID + 1] >> (ID % 28)) | 2;
  out[ID] = a / b;
  out[ID + 200] = (unsigned)a % (unsigned)b;
  out[ID + 400] = __float_as_int(sqrtf(fabsf((float)a / b)));
  ((double*)out)[ID + 300] = sqrt(fabs((double)a / b));
}

KERNEL(long_divisions) {
  const unsigned long long* wide = (const unsigned long long*)in;
  unsigned long long a = wide[ID], b = wide[ID + 1] >> (ID % 60) | 1;
  ((unsigned long long*)out)[ID] = a / b;
  ((long long*)out)[ID + 200] = (long long)a % 86400000;
}

KERNEL(tiles) {
  __shared__ int fixed[80];
  extern __shared__ int dynamic[];
  fixed[threadIdx.x] = in[ID];
  dynamic[threadIdx.x] = in[ID + 7];
  __syncthreads();
  for (int step = 32; step > 0; step /= 2) {
    if (threadIdx.x < step) fixed[threadIdx.x] ^= fixed[threadIdx.x + step];
    __syncthreads();
  }
  out[ID] = fixed[0] ^ dynamic[79 - threadIdx.x] ^ gridDim.x;
}

KERNEL(waves) {
  int value = in[ID];
  for (int row = threadIdx.x / 32; row < 4; row += 2) {
    if (value & 4) value ^= in[row];
    value ^= SHUFFLE(value, 5) >> 1;
    value += __popc(BALLOT(value & 1));
  }
  out[ID] = value;
}

KERNEL(in_step) {
  __shared__ int slots[32];
  if (threadIdx.x < 16) {
    slots[threadIdx.x] = in[ID];
    SYNC_WARP(0xffff);
    out[ID] = slots[15 - threadIdx.x];
  }
}

__device__ __noinline__ int inner(const int* from, int count) { return count > 2 ? from[count] : from[0] ^ 5; }
__device__ __noinline__ int outer(const int* from, int a) { return inner(from, a & 7) ^ inner(from, a >> 4 & 3) * 2u; }

KERNEL(calls) {
  __shared__ int copy[80][8];
  int own[8];
  for (int i = 0; i < 8; ++i) copy[threadIdx.x][i] = ~(own[i] = in[ID + i]);
  if (in[ID] & 64) out[ID] = outer(ID % 3 == 0 ? own : ID % 3 == 1 ? copy[threadIdx.x] : in, in[ID]);
}

__device__ int primes[5] = {2, 3, 5, 7, 11}, squares[5] = {1, 4, 9, 16, 25};
__device__ int* lists[2] = {primes, squares + 1};

KERNEL(tables) { out[ID] = lists[in[ID] & 1][ID % 4] + "a;b//c\"\n"[ID % 8]; }

KERNEL(scratch) {
  unsigned counts[70] = {};
  for (int i = 0; i < n; ++i) counts[(unsigned)in[i] % 70] += i + ID;
  out[ID] = counts[(unsigned)in[ID] % 70];
}

KERNEL(unaligned) {
  const unsigned char* from = (const unsigned char*)in + 7 * ID;
  unsigned char* to = (unsigned char*)out + 5 * ID;
  unsigned char a = from[0], b = from[1], c = from[2], d = from[3];
  to[0] = d, to[1] = c, to[2] = b + 1, to[3] = a;
}

KERNEL(atomics) {
  if (in[ID] & 1) atomicAdd(out, 3);
  atomicMax(out + 1, in[ID]);
  atomicXor(out + 2 + ID % 3, in[ID]);
  out[ID + 8] = atomicCAS(out + 200 + ID, 0, n) + 1;
}

KERNEL(halves) {
  __half2 a = __floats2half2_rn(in[ID] % 100, ID), b = __floats2half2_rn(0.25f, in[ID + 1] % 9);
  ((__half2*)out)[ID] = __hfma2(a, b, a);
  ((short*)out)[ID + 400] = (short)in[ID] >> 3;
}

KERNEL(printing) {
  if (ID % 50 == 1) printf("thread %d of %s has %.3f and %lld\n", ID, "many", in[ID] / 7.0, (long long)in[ID] << 9);
  if (ID == 3) printf("a line with no arguments that is longer than one packet can hold, which is 56 bytes\n");
}

struct Weights { int values[12]; };

__global__ void structs(const int* in, int* out, Weights a, Weights b, int n) {
  unsigned sum = a.values[ID % 12];
  for (int i = 0; i < n % 13; ++i) sum += (unsigned)b.values[i] * in[ID + i];
  out[ID] = sum;
}

__global__ void vectors(const int4* in, int2* out, int n) { out[ID] = make_int2(in[ID].x ^ in[ID].w, n); }
