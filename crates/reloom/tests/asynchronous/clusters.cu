// Each kernel gives every block the 32 words of the next block in its cluster, plus that block's rank.

#include <cooperative_groups.h>

extern "C" __global__ void __cluster_dims__(4) by_loads(const int* in, int* out) {
    __shared__ int words[32];
    auto cluster = cooperative_groups::this_cluster();
    words[threadIdx.x] = in[blockIdx.x * 32 + threadIdx.x] + cluster.block_rank();
    cluster.sync();
    int next = (cluster.block_rank() + 1) % cluster.num_blocks();
    out[blockIdx.x * 32 + threadIdx.x] = cluster.map_shared_rank(words, next)[threadIdx.x];
    cluster.sync();
}

extern "C" __global__ void by_copies(const int* in, int* out) {
    __shared__ __align__(16) int sent[32], received[32];
    __shared__ unsigned long long arrived;
    auto cluster = cooperative_groups::this_cluster();
    unsigned from = __cvta_generic_to_shared(sent), to = __cvta_generic_to_shared(received);
    unsigned barrier = __cvta_generic_to_shared(&arrived);
    sent[threadIdx.x] = in[blockIdx.x * 32 + threadIdx.x] + cluster.block_rank();
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" :: "r"(barrier) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    cluster.sync();
    if (threadIdx.x == 0) {
        int previous = (cluster.block_rank() + cluster.num_blocks() - 1) % cluster.num_blocks();
        asm volatile("{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %3; mapa.shared::cluster.u32 barrier, %2, %3;"
                     "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [to], [%1], 128, [barrier]; }"
                     :: "r"(to), "r"(from), "r"(barrier), "r"(previous) : "memory");
    }
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" :: "r"(barrier) : "memory");
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     :: "l"(__cvta_generic_to_global(out + blockIdx.x * 32)), "r"(to) : "memory");
    cluster.sync();
}
