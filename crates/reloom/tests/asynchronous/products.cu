// D = A * transposed B, for one tile. One warp fills a ring of stages with tensor copies, and the others empty it.
// Hopper multiplies in a warp group's registers, and Blackwell in tensor memory.

struct alignas(64) TensorMap { char opaque[128]; };

constexpr int M = __CUDA_ARCH__ < 1000 ? 64 : 128, N = 16, ROW_BYTES = 128, STAGES = 2;
constexpr int A_BYTES = M * ROW_BYTES, STAGE_BYTES = A_BYTES + N * ROW_BYTES;

__device__ __forceinline__ bool elect() {
    int is_elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }" : "=r"(is_elected));
    return is_elected;
}

__device__ __forceinline__ void wait(unsigned barrier, unsigned parity) {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                 :: "r"(barrier), "r"(parity) : "memory");
}

__device__ __forceinline__ void copy(unsigned to, const TensorMap& map, int column, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, 0}], [%3];"
                 :: "r"(to), "l"(&map), "r"(column), "r"(barrier) : "memory");
}

// Rows of 128 bytes, swizzled, in groups of eight.
__device__ __forceinline__ unsigned long long descriptor(unsigned address) {
    unsigned long long common = (address & 0x3ffff) >> 4 | 1 << 16 | 64ull << 32 | 1ull << 62;
    return __CUDA_ARCH__ < 1000 ? common : common | 1ull << 46;
}

extern "C" __global__ void __launch_bounds__(160)
product(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, float* d, int steps) {
    extern __shared__ __align__(1024) char memory[];
    unsigned ring = __cvta_generic_to_shared(memory);
    unsigned full = ring + STAGES * STAGE_BYTES, empty = full + STAGES * 8, done = empty + STAGES * 8;
    int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; stage++) {
            asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(full + 8 * stage));
            asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(empty + 8 * stage), "n"(M == 64 ? 128 : 1));
        }
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(done));
        asm volatile("fence.proxy.async;" ::: "memory");
    }
#if __CUDA_ARCH__ >= 1000
    if (warp == 0) {
        asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" :: "r"(done + 8) : "memory");
        asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    }
#endif
    __syncthreads();

    if (warp == 4) {
        if (!elect()) return;
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            int stage = step % STAGES;
            wait(empty + 8 * stage, step / STAGES & 1 ^ 1);  // Until it is empty.
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                         :: "r"(full + 8 * stage), "n"(STAGE_BYTES) : "memory");
            copy(ring + stage * STAGE_BYTES, a, step * 64, full + 8 * stage);
            copy(ring + stage * STAGE_BYTES + A_BYTES, b, step * 64, full + 8 * stage);
        }
        return;
    }

#if __CUDA_ARCH__ < 1000
    float sum[8] = {};
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        unsigned stage = step % STAGES, tile = ring + stage * STAGE_BYTES;
        wait(full + 8 * stage, step / STAGES & 1);  // Until it is full.
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        for (int k = 0; k < ROW_BYTES; k += 32)
            asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 "
                         "{%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 0;"
                         : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]),
                           "+f"(sum[4]), "+f"(sum[5]), "+f"(sum[6]), "+f"(sum[7])
                         : "l"(descriptor(tile + k)), "l"(descriptor(tile + A_BYTES + k)));
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");  // Until it is read.
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(empty + 8 * stage) : "memory");
    }
    for (int i = 0; i < 8; i++) d[(warp * 16 + lane / 4 + (i & 2) * 4) * N + lane % 4 * 2 + i / 4 * 8 + i % 2] = sum[i];
#else
    unsigned sums = *(unsigned*)(memory + done + 8 - ring);
    if (warp == 0 && elect()) {
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            unsigned stage = step % STAGES, tile = ring + stage * STAGE_BYTES;
            wait(full + 8 * stage, step / STAGES & 1);  // Until it is full.
            asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
            for (int k = 0; k < ROW_BYTES; k += 32)
                asm volatile("{ .reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, p; }"
                             :: "r"(sums), "l"(descriptor(tile + k)), "l"(descriptor(tile + A_BYTES + k)),
                                "r"(1 << 4 | N / 8 << 17 | M / 16 << 24), "r"(step | k) : "memory");
            asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" :: "r"(empty + 8 * stage) : "memory");
        }
        asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" :: "r"(done) : "memory");
    }
    __syncwarp();
    wait(done, 0);  // Until it is summed.
    asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
    for (int column = 0; column < N; column += 4) {
        float4 sum;
        asm volatile("tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0, %1, %2, %3}, [%4]; tcgen05.wait::ld.sync.aligned;"
                     : "=f"(sum.x), "=f"(sum.y), "=f"(sum.z), "=f"(sum.w) : "r"(sums + (warp << 21) + column) : "memory");
        *(float4*)&d[(warp * 32 + lane) * N + column] = sum;
    }
    asm volatile("tcgen05.fence::before_thread_sync; bar.sync 1, 128;" ::: "memory");
    if (warp == 0) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" :: "r"(sums));
#endif
}
