// A small library for the walk-throughs in docs/. -DVERSION=2 builds its second release.

__device__ int clipped;

__device__ __forceinline__ float warp_sum(float value) {
  for (int stride = 16; stride > 0; stride /= 2) value += __shfl_xor_sync(0xffffffff, value, stride);
  return value;
}

// One warp normalises one row of 128 values.
__global__ void __launch_bounds__(32) rms_norm(const float* __restrict__ x, float* y, float epsilon) {
  int start = blockIdx.x * 128 + threadIdx.x;
  float squares = 0;
  for (int i = 0; i < 4; ++i) squares += x[start + i * 32] * x[start + i * 32];
  float scale = rsqrtf(warp_sum(squares) / 128 + epsilon);
  for (int i = 0; i < 4; ++i) y[start + i * 32] = x[start + i * 32] * scale;
}

// Caps each value, and counts those that were too large.
template <class T>
__global__ void clip(T* x, T limit, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
#if VERSION == 2
  if (x[i] < limit) return;
#else
  if (x[i] <= limit) return;
#endif
  x[i] = limit;
  atomicAdd(&clipped, 1);
}

template __global__ void clip(int*, int, int);
