constexpr int TILE = 16;

__global__ void multiply(const float* a, const float* b, float* c, int n) {
  __shared__ float aTile[TILE][TILE], bTile[TILE][TILE];
  int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    aTile[threadIdx.y][threadIdx.x] = a[row * n + start + threadIdx.x];
    bTile[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; ++k) sum += aTile[threadIdx.y][k] * bTile[k][threadIdx.x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
