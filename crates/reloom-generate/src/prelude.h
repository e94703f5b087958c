typedef signed char i8; typedef unsigned char u8; typedef short i16; typedef unsigned short u16;
typedef int i32; typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
typedef float f32; typedef double f64;
template <class T> __device__ __forceinline__ T divisor(T x) { return x == 0 || x == T(-1) ? T(3) : x; }
template <class T> __device__ __forceinline__ T within(T x, T low, T high) { return x >= low && x <= high ? x : T(1); }
template <class T> __device__ __forceinline__ T not_nan(T x) { return x == x ? x : T(1); }
template <class T> struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) Quad { T x, y, z, w; };
