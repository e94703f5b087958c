// The source of matmul.ptx: nvcc -ptx -arch=sm_80 matmul.cu
__global__ void __launch_bounds__(64) matmul(const float* __restrict__ a, const float* __restrict__ b, float* c) {
  __shared__ float left[16][16], right[16][16];
  int row = threadIdx.x / 8 * 2, column = threadIdx.x % 8 * 2;
  float sum[2][2] = {};
#pragma unroll 1
  for (int tile = 0; tile < 8; ++tile) {
    __syncthreads();
    for (int part = 0; part < 4; ++part) {
      int y = part * 4 + threadIdx.x / 16, x = threadIdx.x % 16;
      left[y][x] = a[(blockIdx.y * 16 + y) * 128 + tile * 16 + x];
      right[y][x] = b[(tile * 16 + y) * 128 + blockIdx.x * 16 + x];
    }
    __syncthreads();
    for (int k = 0; k < 16; ++k)
      for (int y = 0; y < 2; ++y)
        for (int x = 0; x < 2; ++x) sum[y][x] += left[row + y][k] * right[k][column + x];
  }
  for (int y = 0; y < 2; ++y)
    for (int x = 0; x < 2; ++x)
      c[(blockIdx.y * 16 + row + y) * 128 + blockIdx.x * 16 + column + x] = 1.0f / (1.0f + expf(-sum[y][x]));
}
