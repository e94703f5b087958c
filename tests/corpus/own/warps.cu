// The last warp finishes the sum in lockstep, as code did before __syncwarp.
__global__ void __launch_bounds__(128) lockstep_sum(const int* in, int* out) {
  __shared__ int partial[128];
  int tid = threadIdx.x;
  partial[tid] = in[blockIdx.x * 128 + tid];
  __syncthreads();
  if (tid < 64) partial[tid] += partial[tid + 64];
  __syncthreads();
  if (tid < 32) {
    volatile int* cells = partial;
    for (int step = 32; step > 0; step /= 2) cells[tid] += cells[tid + step];
  }
  if (tid == 0) out[blockIdx.x] = partial[0];
}

__global__ void __launch_bounds__(32) rotate(const float* in, float* out) {
  __shared__ float cells[32];
  cells[threadIdx.x] = in[threadIdx.x];
  __syncwarp();
  out[threadIdx.x] = cells[(threadIdx.x + 1) % 32];
}

__global__ void __launch_bounds__(64) collectives(const int* in, unsigned* out) {
  const unsigned all = 0xffffffff;
  int value = in[threadIdx.x];
  unsigned* row = out + threadIdx.x * 12;
  row[0] = __shfl_sync(all, value, value, 8);
  row[1] = __shfl_up_sync(all, value, 3, 16);
  row[2] = __shfl_down_sync(all, value, 5);
  row[3] = __shfl_xor_sync(all, value, 9);
  row[4] = __any_sync(all, value == 3) + 2 * __all_sync(all, value >= 0);
  row[5] = __match_any_sync(all, value & 3);
  row[6] = __reduce_max_sync(all, value);
  row[7] = __syncthreads_count(value > 0);
  row[8] = __syncthreads_and(value != 1) + 2 * __syncthreads_or(value == 2);
  unsigned odd = __ballot_sync(all, value & 1);
  if (value & 1) {
    row[9] = __reduce_add_sync(odd, value);
    row[10] = __activemask();
  }
  __syncwarp();
  row[11] = __activemask();
}

__global__ void atomics(const unsigned* in, unsigned* cells, unsigned long long* total) {
  unsigned value = in[threadIdx.x];
  unsigned* own = cells + (blockIdx.x * blockDim.x + threadIdx.x) * 8;
  own[7] = atomicInc(own, value) ^ atomicDec(own + 1, value) ^ atomicExch(own + 2, value) ^ atomicCAS(own + 3, value, 5);
  atomicMin(reinterpret_cast<int*>(own + 4), int(value));
  atomicXor(own + 5, value);
  __threadfence();
  atomicAdd(total, 1ull * value);
}
