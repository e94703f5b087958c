// Scales some numbers with one module's kernel, and sums them with another's. Two kernels share a variable with the host.
#include <cstdio>

#include "ported/kernels.hpp"

#define TRY(call) \
  if (hipError_t error = call) return std::printf("%s gave %d\n", #call, error), 1

struct Line {
  float slope, intercept;
};

int main() {
  translated::Library library("ported");
  float* numbers;
  int *bonus, *total, *copy;
  TRY(hipMalloc((void**)&numbers, 96 * sizeof(float)));
  TRY(hipMalloc((void**)&copy, sizeof(int)));
  TRY(hipMalloc((void**)&total, sizeof(int)));
  TRY(library.find_bonus((void**)&bonus));
  for (int i = 0; i < 96; ++i) numbers[i] = i;
  *bonus = 1000;
  TRY(library.launch_scale_float({dim3(1), dim3(96)}, numbers, Line{2.0f, 1.0f}));
  TRY(library.launch_add_up({dim3(1), dim3(96)}, numbers, 96, total));
  TRY(library.launch_report({dim3(1), dim3(1)}, copy));
  std::printf("%d %d\n", *total, *copy);
}
