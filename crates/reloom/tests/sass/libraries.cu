// Kernels in the manner of inference libraries: wide loads of 16-bit floats, 64-bit sizes, and shared arithmetic.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define KERNEL extern "C" __global__ void

KERNEL rows_by_weights(float* out, const int4* rows, const float* __restrict__ factors) {
#pragma unroll
  for (int row = 0; row < 4; ++row) {
    int4 packed = rows[row * 256 + threadIdx.x];
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < 8; ++i) sum += factors[i] * __bfloat162float(((__nv_bfloat16*)&packed)[i]);
    out[row * 256 + threadIdx.x] = sum;
  }
}

KERNEL guarded_rows(float* out, const float4* in, int n) {
  float4 held[4] = {};
  if (threadIdx.x < n) {
#pragma unroll
    for (int i = 0; i < 4; ++i) held[i] = in[i * 64 + threadIdx.x];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 16; ++i) out[i * 64 + threadIdx.x] = ((float*)held)[i] * out[1024];
}

KERNEL capped_softmax(float* out, const float* in, float scale) {
  float scores[16], largest = -INFINITY, sum = 0.0f;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    scores[i] = tanhf(in[i * 32 + threadIdx.x] * scale);
    largest = fmaxf(largest, scores[i]);
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    scores[i] = expf(scores[i] - largest);
    sum += scores[i];
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) out[i * 32 + threadIdx.x] = scores[i] / sum;
}

KERNEL flushed_maximum(float* out, const float* in) {
  float largest = out[threadIdx.x];
#pragma unroll
  for (int i = 0; i < 16; ++i) asm("max.ftz.f32 %0, %0, %1;" : "+f"(largest) : "f"(in[i * 32 + threadIdx.x]));
  out[threadIdx.x] = largest;
}

KERNEL narrowed_pairs(unsigned* out, unsigned short* bytes, const float2* in) {
  float2 pair = in[threadIdx.x];
  __half2 halves = __floats2half2_rn(pair.x, pair.y);
  out[threadIdx.x] = *(unsigned*)&halves ^ 0x10001;
#if __CUDA_ARCH__ >= 890
  bytes[threadIdx.x] = __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
#endif
}

KERNEL long_sizes(int4* out, long bytes) {
  for (int i = threadIdx.x; i < bytes / 16; i += blockDim.x) out[i] = make_int4(i, i, i, i);
}

KERNEL long_page(long* out, const long* slots, int page) {
  long slot = slots[threadIdx.x];
  out[threadIdx.x] = slot / page * 1000 + slot % page;
}

KERNEL owner(int* out, const int* in) {
  out[threadIdx.x] = in[threadIdx.x] / 8 % 2;
}

KERNEL sum_of_eight(float* out, const float* in) {
  float sum = in[threadIdx.x];
  for (int stride = 4; stride > 0; stride /= 2) sum += __shfl_xor_sync(0xff << (threadIdx.x & 24), sum, stride);
  out[threadIdx.x] = sum;
}

KERNEL signal(unsigned* counters, long* flags, unsigned step) {
#if __CUDA_ARCH__ >= 1000
  asm volatile("red.async.release.gpu.global.add.u32 [%0], %1;" : : "l"(counters + threadIdx.x), "r"(step) : "memory");
  asm volatile("st.async.release.sys.global.u64 [%0], %1;" : : "l"(flags + threadIdx.x), "l"(7l) : "memory");
#endif
}
