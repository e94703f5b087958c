// Each kernel computes c += a * b, for row-major matrices of 32 x 64 and 64 x 32.
#include <mma.h>

using namespace nvcuda::wmma;

template <int m, int n, int k, class Element, class LayoutA, class LayoutB, class Sum, class Precision = Element>
__device__ void product(const float* a, const float* b, float* c, layout_t layout) {
  constexpr bool a_by_rows = __is_same(LayoutA, row_major), b_by_rows = __is_same(LayoutB, row_major);
  __shared__ __align__(32) Element left[32 * 64], right[64 * 32];
  __shared__ __align__(32) Sum sums[32 * 32];
  auto at = [=](int row, int column) { return layout == mem_row_major ? row * 32 + column : column * 32 + row; };
#pragma unroll 1
  for (int i = 0; i < 64; ++i) {
    left[a_by_rows ? threadIdx.x * 64 + i : i * 32 + threadIdx.x] = a[threadIdx.x * 64 + i];
    right[b_by_rows ? i * 32 + threadIdx.x : threadIdx.x * 64 + i] = b[i * 32 + threadIdx.x];
    sums[at(i / 2, threadIdx.x)] = c[i / 2 * 32 + threadIdx.x];
  }
  __syncthreads();
#pragma unroll 1
  for (int tile = 0; tile < 1024 / (m * n); ++tile) {
    int row = tile / (32 / n) * m, column = tile % (32 / n) * n;
    fragment<accumulator, m, n, k, Sum> sum;
    load_matrix_sync(sum, sums + at(row, column), 32, layout);
#pragma unroll 1
    for (int i = 0; i < 64; i += k) {
      fragment<matrix_a, m, n, k, Precision, LayoutA> x;
      fragment<matrix_b, m, n, k, Precision, LayoutB> y;
      load_matrix_sync(x, left + (a_by_rows ? row * 64 + i : i * 32 + row), a_by_rows ? 64 : 32);
      load_matrix_sync(y, right + (b_by_rows ? i * 32 + column : column * 64 + i), b_by_rows ? 32 : 64);
      mma_sync(sum, x, y, sum);
    }
    store_matrix_sync(sums + at(row, column), sum, 32, layout);
  }
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < 32; ++i) c[i * 32 + threadIdx.x] = sums[at(i, threadIdx.x)];
}

#define PRODUCT(name, layout, ...)                                                                    \
  extern "C" __global__ void __launch_bounds__(32) name(const float* a, const float* b, float* c) { \
    product<__VA_ARGS__>(a, b, c, layout);                                                            \
  }

PRODUCT(square, mem_row_major, 16, 16, 16, half, row_major, col_major, float)
PRODUCT(tall, mem_col_major, 32, 8, 16, half, col_major, row_major, float)
PRODUCT(wide, mem_row_major, 8, 32, 16, half, row_major, row_major, half)
PRODUCT(bytes, mem_row_major, 16, 16, 16, signed char, row_major, row_major, int)
#if __CUDA_ARCH__ >= 800
PRODUCT(brain, mem_col_major, 8, 32, 16, __nv_bfloat16, col_major, col_major, float)
PRODUCT(short_floats, mem_row_major, 16, 16, 8, float, col_major, col_major, float, precision::tf32)
PRODUCT(doubles, mem_row_major, 8, 8, 4, double, row_major, row_major, double)

__device__ unsigned offset_of(const void* shared) { return __cvta_generic_to_shared(shared); }

extern "C" __global__ void __launch_bounds__(32) pipelined(const half* a, const half* b, float* c, int depth) {
  __shared__ __align__(16) half left[32 * 32], right[32 * 32];
  int lane = threadIdx.x;
  float sum[2][4][4] = {};
#pragma unroll 1
  for (int k = 0; k < depth; k += 32) {
    for (int i = 0; i < 4; ++i) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(offset_of(left + lane * 32 + i * 8)),
                   "l"(a + lane * 64 + k + i * 8));
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(offset_of(right + lane * 32 + i * 8)),
                   "l"(b + (k + lane) * 32 + i * 8), "r"(k + lane < depth ? 16 : 0));
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    for (int step = 0; step < 32; step += 16) {
      unsigned x[2][4], y[4][2];
      for (int i = 0; i < 2; ++i)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[i][0]), "=r"(x[i][1]), "=r"(x[i][2]), "=r"(x[i][3])
                     : "r"(offset_of(left + (i * 16 + lane % 16) * 32 + step + lane / 16 * 8)));
      for (int j = 0; j < 4; ++j)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(y[j][0]), "=r"(y[j][1])
                     : "r"(offset_of(right + (step + lane % 16) * 32 + j * 8)));
      for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 4; ++j)
          asm volatile(
              "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
              "{%0, %1, %2, %3};"
              : "+f"(sum[i][j][0]), "+f"(sum[i][j][1]), "+f"(sum[i][j][2]), "+f"(sum[i][j][3])
              : "r"(x[i][0]), "r"(x[i][1]), "r"(x[i][2]), "r"(x[i][3]), "r"(y[j][0]), "r"(y[j][1]));
    }
    __syncthreads();
  }
  for (int i = 0; i < 2; ++i)
    for (int j = 0; j < 4; ++j)
      for (int e = 0; e < 4; ++e) c[(i * 16 + e / 2 * 8 + lane / 4) * 32 + j * 8 + lane % 4 * 2 + e % 2] += sum[i][j][e];
}
#endif
