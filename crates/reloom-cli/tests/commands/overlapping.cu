// A random kernel from `reloom dataset generate`.
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
template <class T> __device__ __forceinline__ T within(T x, T low, T high) { return x >= low && x <= high ? x : T(1); }
struct Item { f64 m0; i64 m1; f32 m2; i64 m3; };

static __device__ __noinline__ Item function1_(f32 v2_, u64 v3_, i64* array) {
  if ((f32)(fmaxf(v2_, v2_)) > (f32)7.75) {
    ((u8*)array)[(u32)v3_ % 3] = (u32)((u8*)array)[(u32)v3_ % 3] * 3 + (u32)(u8)((i16)(u8)((i16)((u8*)array)[0] * (i8)(u8)array[1] + (u16)((u8*)array)[0]) * (i8)(u8)(u64)((u64)(u64)array[((u32)v3_ * 8 + (u32)v3_) % 3] | (u64)v3_) - (u16)(u8)((i16)((u8*)array)[0] * (i8)(u8)array[1] + (u16)((u8*)array)[0]));
  } else {
    v2_ += (f32)((f32)(i32)((u32)(i32)within<f32>(v2_, -2.12600881152e9, 2.12600881152e9) + (u32)(i32)131071) + (f32)(-(f32)((u8*)array)[((u32)v3_ + 3) % 3]));
  }
  return Item{(f64)((u8*)array)[2], ((volatile i64*)array)[((u32)v3_ * 9 + (u32)v3_) % 3], v2_, array[((u32)v3_ + 9) % 3]};
}

__global__ void kernel(i32 n, i32* bounds, const i32* __restrict__ in1, u64* integers, u32* totals, u32* cells, u16 scalar, i64* scratch, const u32* in0, f64* reals, Item given, i32 m) {
  int tid = threadIdx.x, gid = blockIdx.x * blockDim.x + tid;
  i64* mine = scratch + gid * 8;
  i64* alias = mine + (in0[gid] & 3);
  int* range = bounds + gid * 4;
  int* limits = range + (in0[gid] & 1);
  i64 local[7];
  for (int i = 0; i < 7; ++i) local[i] = mine[i];
  u32 v7_ = in0[m + 56];
  f32 v8_ = (f32)in0[m + 43];
  u64 v9_ = (u64)in1[((u32)gid * 7 + (u32)gid) % 512];
  #pragma unroll 3
  for (i64 i10_ = 0; i10_ < m; i10_ += 2) {
    v8_ -= (m > 0 ? (in0[tid + 0] ^ 0) : 0);
    v8_ -= (in0[tid + 1] ^ 1);
    v8_ -= (in0[tid + 2] ^ 2);
    v8_ -= (in0[tid + 3] ^ 3);
  }
  #pragma unroll 3
  for (int i11_ = limits[2]; i11_ < range[1]; i11_ += 1) {
    limits[((u32)i11_ + 5) % 3] = (i32)given.m3 & 15;
    for (int i12_ = 0; i12_ < range[0]; i12_ += (limits[1] & 1) + 1) {
      if (((u64)(i11_ == 296 ? (u64)in0[(u32)gid % 512] : (u64)0xfeffffffffffffff) & 31) == 0) {
        alias[(u32)gid % 4] = (u64)alias[(u32)gid % 4] * 33 ^ (u64)(i64)((i64)within<f32>((f32)(ceilf((f32)v7_)), -9.131138316486228e18, 9.131138316486228e18) >> 44);
      }
      limits[(u32)i12_ % 3] = (i32)within<f32>(v8_, -2.12600881152e9, 2.12600881152e9) & 15;
    }
    { i64 got = function1_((f32)in0[((u32)v7_ * 9 + (u32)gid) % 512], (u64)in1[(u32)v7_ % 512], alias).m3; v7_ = (u32)v7_ * 3 + (u32)(u32)got; }
  }
  integers[gid * 4 + 0] = v7_;
  reals[gid * 4 + 1] = v8_;
  integers[gid * 4 + 2] = v9_;
  integers[gid * 4 + 3] = local[gid % 7];
}
