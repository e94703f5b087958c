// The kernels whose names start with `plain` need no `volatile`. The others have lost it by the time that ptxas is done.
#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out, int n)
#define tid threadIdx.x

KERNEL(waiting) {
  __shared__ volatile int flag, data;
  if (tid == 0) flag = data = 0;
  __syncthreads();
  if (tid == 32) data = 7, flag = 1;
  if (tid == 0) {
    while (flag == 0) {}
    *out = data;
  }
}

KERNEL(testing_once) {
  __shared__ volatile int flag;
  if (tid == 0) flag = 0;
  __syncthreads();
  if (tid == 32) flag = in[0];
  if (tid == 64) *out = flag;
}

KERNEL(lockstep_sum) {
  __shared__ volatile int sums[64];
  sums[tid] = in[tid];
  __syncthreads();
  if (tid < 32) {
    #pragma unroll 1
    for (int step = n; step > 0; step /= 2) sums[tid] += sums[tid + step];
  }
  __syncthreads();
  out[tid] = sums[0];
}

KERNEL(lockstep_mirror) {
  __shared__ volatile int row[64];
  row[tid] = in[tid];
  if (in[tid + 64] > n) out[tid] = row[tid ^ 31];
}

KERNEL(plain_tree) {
  __shared__ int sums[256];
  sums[tid] = in[tid];
  __syncthreads();
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    if (tid < step) sums[tid] += sums[tid + step];
    __syncthreads();
  }
  if (tid == 0) *out = sums[0];
}

KERNEL(plain_double_buffer) {
  __shared__ int tiles[2][64];
  int sum = 0;
  tiles[0][tid] = in[tid];
  __syncthreads();
  for (int i = 0; i < n; ++i) {
    tiles[~i & 1][tid] = in[i * 64 + tid];
    for (int k = 0; k < 8; ++k) sum += tiles[i & 1][tid / 8 * 8 + k];
    __syncthreads();
  }
  out[tid] = sum;
}

KERNEL(plain_own_places) {
  extern __shared__ int kept[];
  int most = 0;
  for (int i = tid; i < n; i += blockDim.x) most = max(most, kept[i] = in[i]);
  for (int i = tid; i < n; i += blockDim.x) out[i] = kept[i] - most;
}

KERNEL(plain_syncwarp) {
  __shared__ int row[64];
  row[tid] = in[tid];
  __syncwarp();
  out[tid] = row[tid ^ 1];
}

KERNEL(plain_float_atomics) {
  __shared__ float bins[64];
  bins[tid] = 0;
  __syncthreads();
  atomicAdd(&bins[in[tid] & 63], 1.5f);
  atomicAdd(&bins[in[tid + 64] & 63], 2.5f);
  __syncthreads();
  out[tid] = bins[tid];
}

KERNEL(plain_acquire) {
  if (tid == 0) {
    int seen;
    asm volatile("ld.acquire.cta.global.s32 %0, [%1];" : "=r"(seen) : "l"(in) : "memory");
    out[1] = out[2] + seen;
  }
  __syncthreads();
  out[3] = 1;
}

// For a block of 16 by 2, which is one warp.
extern "C" __global__ void lockstep_rows(int* x) {
  __shared__ volatile int rows[65][64];
  rows[threadIdx.y][threadIdx.x] = x[threadIdx.y * 16 + threadIdx.x];
  if (threadIdx.y == 0) x[threadIdx.x] = rows[1][threadIdx.x];
}

extern "C" __global__ void lockstep_writes(int* x) {
  __shared__ int row[64];
  volatile int* own = row + threadIdx.x % 32;
  own[1] = x[threadIdx.x];
  own[0] = 7;
  __syncthreads();
  x[threadIdx.x] = row[threadIdx.x % 32];
}
