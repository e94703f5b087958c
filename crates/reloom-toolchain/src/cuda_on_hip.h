// The names that CUDA's device code has and HIP's lacks, for waves of 32 lanes.
#include <hip/hip_runtime.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#ifdef __HIPCC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
#define FLT_EPSILON __FLT_EPSILON__
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define INT_MAX __INT_MAX__
#define INT_MIN (-__INT_MAX__ - 1)
#define UINT_MAX 0xffffffffu
#define M_E 2.7182818284590452354
#define M_PI 3.14159265358979323846
#endif

// The lanes of a wave run in step, so a shuffle needs no mask.
#define __shfl_sync(mask, ...) __shfl(__VA_ARGS__)
#define __shfl_up_sync(mask, ...) __shfl_up(__VA_ARGS__)
#define __shfl_down_sync(mask, ...) __shfl_down(__VA_ARGS__)
#define __shfl_xor_sync(mask, ...) __shfl_xor(__VA_ARGS__)
#define __ballot_sync(mask, ...) ((unsigned)__ballot(__VA_ARGS__) & (mask))
#define __any_sync(mask, ...) (__ballot_sync(mask, __VA_ARGS__) != 0)
#define __all_sync(mask, ...) (__ballot_sync(mask, !(__VA_ARGS__)) == 0)
#define __syncwarp(...)                                                                       \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront"), __builtin_amdgcn_wave_barrier(), \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront"))

__device__ __forceinline__ int __dp4a(int a, int b, int c) { return __builtin_amdgcn_sudot4(true, a, true, b, c, false); }
__device__ __forceinline__ unsigned __dp4a(unsigned a, unsigned b, unsigned c) { return __builtin_amdgcn_udot4(a, b, c, false); }

struct __nv_bfloat16 : hip_bfloat16 {
  __nv_bfloat16() = default;
  __device__ __nv_bfloat16(float value) : hip_bfloat16(value) {}
};
__device__ __forceinline__ float __bfloat162float(__nv_bfloat16 value) { return value; }
__device__ __forceinline__ __nv_bfloat16 __float2bfloat16(float value) { return value; }
__device__ __forceinline__ __nv_bfloat16 __float2bfloat16_rn(float value) { return value; }
