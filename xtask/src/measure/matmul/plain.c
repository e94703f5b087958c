// Prints the seconds that one matrix product takes, and then the sum of the result.
#include <stdio.h>
#include <time.h>

enum { N = 512 };

static float a[N * N], b[N * N], c[N * N];

__attribute__((noinline)) void multiply(const float* a, const float* b, float* c, int n) {
  for (int i = 0; i < n; ++i)
    for (int j = 0; j < n; ++j) {
      float sum = 0;
      for (int k = 0; k < n; ++k) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(void) {
  for (int i = 0; i < N * N; ++i) a[i] = i % 7, b[i] = i % 5;
  double start = now();
  multiply(a, b, c, N);
  double seconds = now() - start, sum = 0;
  for (int i = 0; i < N * N; ++i) sum += c[i];
  printf("%f %f\n", seconds, sum);
}
