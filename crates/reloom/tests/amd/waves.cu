// Each kernel's name says on which waves it must be refused: `never_`, `wide_` for 64 lanes only, or `always_`.
#define KERNEL extern "C" __global__ void
constexpr unsigned ALL = ~0u;

KERNEL always_shuffle_in_two_arms(int* x) {
  int lane = threadIdx.x;
  if (lane % 2) x[lane] = __shfl_xor_sync(ALL, x[lane], 1);
  else x[lane + 32] = __shfl_xor_sync(ALL, x[lane + 64], 3);
}

KERNEL always_vote_in_and_after_a_loop(int* x) {
  #pragma unroll 1
  for (int left = x[threadIdx.x]; left > 0; --left) x[threadIdx.x] = __any_sync(ALL, left == 3);
  x[32 + threadIdx.x] = __any_sync(ALL, x[64]);
}

KERNEL always_unaligned_barriers(int* x) {
  if (threadIdx.x % 2) { x[0] = 1; __barrier_sync(0); x[1] = x[2]; }
  else { x[2] = 2; asm volatile("barrier.sync 0; // The other." ::: "memory"); x[3] = x[0]; }
}

KERNEL wide_barrier_for_each_role(int* x) {
  if (threadIdx.x < 32) { x[0] = 1; __syncthreads(); x[1] = x[2]; }
  else { x[2] = 2; asm volatile("bar.sync 0; // The other." ::: "memory"); x[3] = x[0]; }
}

KERNEL always_lock(int* lock, volatile int* sum) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  *sum = *sum + 1;
  atomicExch(lock, 0);
}

__device__ __noinline__ void take(int* lock) { while (atomicExch(lock, 1)) {} }

KERNEL always_lock_in_a_callee(int* lock, volatile int* sum) {
  take(lock);
  *sum = *sum + 1;
  atomicExch(lock, 0);
}

KERNEL always_lock_released_in_its_loop(int* lock, volatile int* sum) {
  for (bool done = false; !done;)
    if (atomicCAS(lock, 0, 1) == 0) { *sum = *sum + 1; atomicExch(lock, 0); done = true; }
}

KERNEL always_ticket_lock(int* next, volatile int* serving) {
  int ticket = atomicAdd(next, 1);
  while (*serving != ticket) {}
  *serving = ticket + 1;
}

KERNEL always_wait_for_a_neighbour(volatile int* ready) {
  while (!ready[threadIdx.x]) {}
  ready[threadIdx.x + 1] = 1;
}

KERNEL wide_wait_for_another_warp(volatile int* box, int* out) {
  if (threadIdx.x >= 32) { while (*box == 0) {} *out = *box; }
  if (threadIdx.x == 0) *box = 15;
}

KERNEL never_lock_for_one_thread(int* lock, volatile int* sum) {
  if (threadIdx.x == 0) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    *sum = *sum + 1;
    atomicExch(lock, 0);
  }
}

KERNEL never_retry(unsigned* product, volatile int* done) {
  unsigned old = *product, assumed;
  do old = atomicCAS(product, assumed = old, old * 3); while (old != assumed);
  *done = 1;
}

KERNEL never_probe(int* table, int* count) {
  for (unsigned slot = threadIdx.x * 7; atomicCAS(table + slot % 256, 0, threadIdx.x + 1) != 0; ++slot) {}
  atomicAdd(count, 1);
}

KERNEL never_queue(int* next, volatile int* out, int n) {
  for (int item; (item = atomicAdd(next, 1)) < n;) out[item] = item;
  out[n] = 1;
}

KERNEL never_grid_barrier(int* arrived, volatile int* out) {
  if (threadIdx.x == 0) { atomicAdd(arrived, 1); while (*(volatile int*)arrived < gridDim.x) {} }
  __syncthreads();
  out[threadIdx.x] = 1;
}

KERNEL never_early_exit(int* x, int n) {
  if (threadIdx.x >= n) return;
  x[threadIdx.x] = 1;
  __syncthreads();
  x[n + threadIdx.x] = x[0];
  __syncthreads();
}

// Two warps may make their collectives apart, but one cannot wait for the other's flag past its own.
KERNEL never_shuffle_for_each_role(int* x) {
    if (threadIdx.x < 32) x[threadIdx.x] = __shfl_xor_sync(ALL, x[threadIdx.x], 1);
    else x[threadIdx.x + 32] = __shfl_xor_sync(ALL, x[threadIdx.x + 64], 3);
}

KERNEL wide_flag_after_a_shuffle(volatile int* box, int* out) {
    if (threadIdx.x >= 32) { while (*box == 0) {} *out = *box; }
    else *box = __shfl_sync(ALL, out[threadIdx.x], 3);
}

KERNEL never_halves_apart(int* x) {
    unsigned half = 0xffffu << (threadIdx.x & 16);
    if (x[threadIdx.x / 16]) x[threadIdx.x + 64] = __shfl_xor_sync(half, x[threadIdx.x + 128], 1);
    x[threadIdx.x + 192] = __shfl_xor_sync(half, x[threadIdx.x + 256], 2);
}

KERNEL always_quarters_apart(int* x) {
    unsigned half = 0xffffu << (threadIdx.x & 16);
    if (x[threadIdx.x / 8]) x[threadIdx.x + 64] = __shfl_xor_sync(half, x[threadIdx.x + 128], 1);
    x[threadIdx.x + 192] = __shfl_xor_sync(half, x[threadIdx.x + 256], 2);
}

KERNEL never_warned_of_its_blocks(int* x) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (x[thread / 32]) x[thread + 64] = __shfl_xor_sync(ALL, x[thread + 128], 1);
    x[thread + 192] = __shfl_xor_sync(ALL, x[thread + 256], 2);
}

KERNEL always_warps_out_of_line(int* x) {
    unsigned thread = blockIdx.x * 48 + threadIdx.x;
    if (x[thread / 32]) x[thread + 64] = __shfl_xor_sync(ALL, x[thread + 128], 1);
    x[thread + 192] = __shfl_xor_sync(ALL, x[thread + 256], 2);
}

// The first thread's own path leads past a barrier that nobody then reaches.
KERNEL never_threaded_past_a_barrier(volatile int* x, int n) {
    if (threadIdx.x == 0) {
        if (n == 0) goto past;
        x[0] = 1;
    }
    if (n != 0 && x[1]) { __syncthreads(); x[2] = 2; }
past:
    __syncthreads();
    x[3] = 3;
}

KERNEL never_reductions(int* x, int n) {
  if (threadIdx.x >= n) return;
  int sum = x[threadIdx.x];
  if (threadIdx.x < 32) sum += __shfl_xor_sync(ALL, sum, 1);
  #pragma unroll 1
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(ALL, sum, step);
  x[threadIdx.x] = __shfl_sync(ALL, sum, 0);
}
