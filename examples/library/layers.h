// A names file for layers.cu: `reloom decompile --names layers.h`.
__global__ void rms_norm(const float* x, float* y, float epsilon);
