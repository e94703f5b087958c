// Code that nvcc inlines more than once, and near misses.

__device__ float warp_total(float value) {
  for (int offset = 16; offset > 0; offset >>= 1) value += __shfl_xor_sync(0xffffffff, value, offset);
  return value;
}

__global__ void variance(const float* in, float* out) {
  float x = in[threadIdx.x], centred = x - warp_total(x) / 32;
  out[threadIdx.x] = warp_total(centred * centred);
}

__global__ void peak_and_total(const float* in, float* out) {
  float peak = in[threadIdx.x];
  for (int offset = 16; offset > 0; offset >>= 1) peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, offset));
  out[threadIdx.x] = warp_total(in[threadIdx.x] - peak);
}

__device__ float block_total(float value, float* scratch) {
  value = warp_total(value);
  if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = value;
  __syncthreads();
  return scratch[0] + scratch[1] + scratch[2] + scratch[3];
}

__global__ void two_scratch_arrays(const float* in, float* out) {
  __shared__ float first[4], second[4];
  float x = in[threadIdx.x], centred = x - block_total(x, first) / 128;
  out[threadIdx.x] = block_total(centred * centred, second);
}

__device__ unsigned turn(unsigned x, int count) { return x << count | x >> (32 - count); }

__device__ void quarter(unsigned& a, unsigned& b, unsigned& c, unsigned& d) {
  a += b, d = turn(d ^ a, 16), c += d, b = turn(b ^ c, 12);
  a += b, d = turn(d ^ a, 8), c += d, b = turn(b ^ c, 7);
}

__global__ void rounds(uint4* state, int count) {
  uint4 x = state[2 * threadIdx.x], y = state[2 * threadIdx.x + 1];
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    quarter(x.x, x.y, x.z, x.w), quarter(y.x, y.y, y.z, y.w);
    quarter(x.x, y.y, x.z, y.w), quarter(y.x, x.y, y.z, x.w);
  }
  state[2 * threadIdx.x] = x, state[2 * threadIdx.x + 1] = y;
}

__device__ unsigned divide(unsigned n, unsigned magic, unsigned shift) { return (__umulhi(n, magic) + n) >> shift; }

__global__ void coordinates(unsigned* cells, unsigned magic0, unsigned shift0, unsigned magic1, unsigned shift1) {
  unsigned row = divide(cells[threadIdx.x], magic0, shift0);
  cells[threadIdx.x] = row ^ divide(row, magic1, shift1);
}

__device__ float first_lanes_total(float& value, unsigned mask) {
  for (int offset = 16; offset > 0; offset >>= 1) value += __shfl_down_sync(mask, value, offset);
  return __shfl_sync(mask, value, 0);
}

__global__ void two_results(const float* in, float2* out) {
  float first = in[threadIdx.x], mean = first_lanes_total(first, __activemask());
  float second = in[threadIdx.x] * mean, spread = first_lanes_total(second, __activemask());
  out[threadIdx.x] = make_float2(first * spread, second);
}
