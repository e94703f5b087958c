namespace shapes {
template <class T, int N> __global__ void scale(T* values, T factor, int count) {
  int start = (blockIdx.x * blockDim.x + threadIdx.x) * N;
  for (int i = start; i < start + N && i < count; ++i) values[i] *= factor;
}
template __global__ void scale<float, 4>(float*, float, int);
template __global__ void scale<short, 3>(short*, short, int);
}

struct Range { float low, high; int steps; };

__device__ __noinline__ Range widen(Range range, float by) { return {range.low - by, range.high + by, range.steps / 2}; }
__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ void bump(unsigned* counter, unsigned by) { *counter += by; }

__global__ void calls(Range* ranges, unsigned* out) {
  __shared__ unsigned cells[1024];
  unsigned own = threadIdx.x;
  cells[own] = 3;
  bump(cells + threadIdx.x, own);
  bump(&own, cells[threadIdx.x]);
  bump(out + blockIdx.x * blockDim.x + threadIdx.x, fibonacci(own % 7));
  Range* range = ranges + blockIdx.x * blockDim.x + threadIdx.x;
  *range = widen(*range, 0.25f);
}

struct Table { const int* keys; float* values; int length; };

__device__ int lookups;
__constant__ float weights[4];

__global__ void through_pointers(const Table* table) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= table->length) return;
  table->values[i] = weights[table->keys[i] & 3];
  atomicAdd(&lookups, 1);
}
