#include <cstdio>

__global__ void report(float x, int steps) {
  for (int i = 0; i < steps && i < 9; ++i) x = x * 0.5f + i;
  if (threadIdx.x == 0) printf("%.17g\n", x);
}

__global__ void describe(const long long* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  printf("\"%s\"\t%5d %lld %c 100%%\n", values[i] % 2 ? "odd" : "even", i, values[i], 'a' + i % 26);
  if (values[i] < 0) printf("negative\n");
}
