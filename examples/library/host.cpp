// Calls a kernel of layers.cu on an AMD GPU, through the header of `reloom translate --package ported`.
#include "ported/kernels.hpp"

// Normalises `rows` rows of `x` into `y`. Both are in device memory.
hipError_t normalise(const float* x, float* y, unsigned rows) {
  static translated::Library library("ported");
  return library.launch_rms_norm({dim3(rows), dim3(32)}, x, y, 1e-6f);
}
