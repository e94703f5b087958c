// Each gives another result if a load moves past a store through another pointer.
__global__ void reload(float* a, float* b, float* c) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float before = b[i];
  a[i] = before + 1;
  c[i] = b[i] - before;
}

__global__ void unrolled_scan(int* out, const int* in) {
  int base = (blockIdx.x * blockDim.x + threadIdx.x) * 9;
#pragma unroll
  for (int i = 0; i < 8; ++i) out[base + i + 1] = in[base + i] ^ 5;
}

__global__ void loads_first(int* out, const int* in) {
  int base = (blockIdx.x * blockDim.x + threadIdx.x) * 9, held[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) held[i] = in[base + i];
#pragma unroll
  for (int i = 0; i < 8; ++i) out[base + i + 1] = held[i];
}

__global__ void swap_slots(int* slots, const unsigned char* choices) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  int *row = slots + thread * 4, from = choices[thread] & 3, to = choices[thread] >> 2 & 3, held = row[to];
  row[to] = row[from] + 1;
  row[from] = held;
}
