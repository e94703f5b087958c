// Tensor-core kernels. A name that starts with `apart_` has warps that may be on different paths at a product.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void

__device__ __forceinline__ void multiply(float* sum, const unsigned* a, const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

__device__ __forceinline__ void load(unsigned* fragment, const __half* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row))
                 : "memory");
}

// c = a * transpose(b), with a tile of 128 x 128 for each block and of 64 x 32 for each warp.
KERNEL __launch_bounds__(256) tiled(const __half* a, const __half* b, float* c, int n, int k) {
    __shared__ __align__(16) __half left[128][40], right[128][40];
    int lane = threadIdx.x % 32, top = threadIdx.x / 128 * 64, side = threadIdx.x / 32 % 4 * 32;
    float sums[4][4][4] = {};
#pragma unroll 1
    for (int step = 0; step < k; step += 32) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            int row = half * 64 + threadIdx.x / 4, column = threadIdx.x % 4 * 8;
            *(uint4*)&left[row][column] = *(const uint4*)&a[(blockIdx.y * 128 + row) * k + step + column];
            *(uint4*)&right[row][column] = *(const uint4*)&b[(blockIdx.x * 128 + row) * k + step + column];
        }
        __syncthreads();
#pragma unroll
        for (int depth = 0; depth < 32; depth += 16) {
            unsigned rows[4][4], columns[2][4];
#pragma unroll
            for (int i = 0; i < 4; ++i) load(rows[i], &left[top + i * 16 + lane % 16][depth + lane / 16 * 8]);
#pragma unroll
            for (int j = 0; j < 2; ++j) load(columns[j], &right[side + j * 16 + lane / 16 * 8 + lane % 8][depth + (lane & 8)]);
#pragma unroll
            for (int i = 0; i < 16; ++i) multiply(sums[i / 4][i % 4], rows[i / 4], columns[i % 4 / 2] + i % 2 * 2);
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 64; ++i) {
        int row = blockIdx.y * 128 + top + i / 16 * 16 + i / 2 % 2 * 8 + lane / 4;
        c[row * n + blockIdx.x * 128 + side + i / 4 % 4 * 8 + lane % 4 * 2 + i % 2] = sums[i / 16][i / 4 % 4][i % 4];
    }
}

// The sums leave AMD's layout in every turn, and only some lanes store them.
KERNEL rescaled(const __half* a, const __half* b, float* c, int n, int k) {
    float sum[4] = {c[threadIdx.x], 1, 2, 3};
#pragma unroll 1
    for (int step = 0; step < k; step += 16) {
        multiply(sum, (const unsigned*)a + threadIdx.x * 4 + step, (const unsigned*)b + threadIdx.x * 2 + step);
        sum[1] *= 0.5f;
    }
    if (threadIdx.x % 3)
        for (int i = 0; i < 4; ++i) c[n * i + threadIdx.x] = sum[i];
}

KERNEL apart_by_trips(const __half* a, const __half* b, float* c, int n, int k) {
    float sum[4] = {1, 2, 3, 4};
#pragma unroll 1
    for (int step = threadIdx.x / 32 * 16; step < k; step += 16)
        multiply(sum, (const unsigned*)a + threadIdx.x * 4 + step, (const unsigned*)b + threadIdx.x * 2 + step);
    for (int i = 0; i < 4; ++i) c[n * i + threadIdx.x] = sum[i];
}
