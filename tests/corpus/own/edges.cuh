// Sixteen awkward values of each type. A block of 256 threads tries every pair.
#include <cstdint>

#define EDGE_KERNEL __global__ void __launch_bounds__(256)

__device__ uint32_t words[16] = {0, 1, 2, 7, 31, 32, 33, 64, 0xff, 0x8000, 0x12345678, 0x7fffffff, 0x80000000,
                                 0x80000001, 0xfffffff9, 0xffffffff};
__device__ uint64_t longs[16] = {0, 1, 3, 32, 63, 64, 65, 0x7fffffff, 0x80000000, 0xffffffff, 0x100000000,
                                 0x0123456789abcdef, 0x7fffffffffffffff, 0x8000000000000000, ~6ull, ~0ull};
// Zeros, subnormals, ties, the ends of the integers and of the floats, infinities and a NaN.
__device__ uint32_t singles[16] = {0, 0x80000000, 1, 0x807fffff, 0x00800000, 0x3f000000, 0x3f800001, 0xbfc00000,
                                   0x40200000, 0x477ff000, 0x4f000000, 0xdf000001, 0x7f7fffff, 0x7f800000,
                                   0xff800000, 0x7fc00000};
__device__ uint64_t doubles[16] = {0, 1ull << 63, 1, 0x800fffffffffffff, 0x3fe0000000000000, 0x3ff0000000000001,
                                   0x3ff0000010000000, 0xbff8000000000000, 0x4004000000000000, 0x41dfffffffe00000,
                                   0x43e0000000000000, 0xc7efffffffffffff, 0x7fefffffffffffff, 0x7ff0000000000000,
                                   0xfff0000000000000, 0x7ff8000000000000};
__device__ uint16_t halves[16] = {0, 0x8000, 1, 0x83ff, 0x0400, 0x3800, 0x3c01, 0xbe00, 0x4100, 0x5bff, 0x7bff,
                                  0x7c00, 0xfc00, 0x7e00, 0x7f80, 0x7fc0};

template <class T> __device__ T first(const T* table) { return table[threadIdx.x % 16]; }
template <class T> __device__ T second(const T* table) { return table[threadIdx.x / 16 % 16]; }
template <class T> __device__ T third(const T* table) { return table[(threadIdx.x * 7 / 5 + blockIdx.x) % 16]; }

// Stores the values in a row that belongs to the thread.
template <class T, class... Values> __device__ void emit(T* out, Values... values) {
  T* row = out + (blockIdx.x * 256 + threadIdx.x) * sizeof...(values);
  ((*row++ = values), ...);
}
