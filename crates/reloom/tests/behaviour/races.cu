#include <cuda/atomic>

// A kernel `name` that is free of races, and a kernel `name_twin` in which `lacks` is true and takes that away.
#define PAIR(name, ...) \
  __global__ void name(int* out) { constexpr bool lacks = false; int t = threadIdx.x; __VA_ARGS__ } \
  __global__ void name##_twin(int* out) { constexpr bool lacks = true; int t = threadIdx.x; __VA_ARGS__ }

// A barrier to the compiler alone, which would otherwise pass a value on in a register.
#define OPAQUE asm volatile("" ::: "memory")

PAIR(read_after_write,
  __shared__ int s[64];
  s[t] = t + 1;
  if (!lacks) __syncthreads();
  out[blockIdx.x * 64 + t] = s[t / 2];)

PAIR(write_after_read,
  __shared__ int s[64];
  s[t] = t + 1;
  __syncthreads();
  int first = s[t / 32 * 32 ^ 32];
  if (!lacks) __syncthreads();
  s[t] = -t;
  __syncthreads();
  out[blockIdx.x * 64 + t] = first + s[63 - t];)

PAIR(within_a_warp,
  __shared__ int s[64];
  s[t] = t + 1;
  if (!lacks) __syncwarp();
  out[blockIdx.x * 64 + t] = s[t ^ 1];)

PAIR(volatile_data,
  __shared__ volatile float s[64];
  s[t] = t;
  if (!lacks) __syncthreads();
  s[t] = s[t] + s[t ^ 1];
  if (t >= 32) out[blockIdx.x * 64 + t] = __float_as_int(lacks ? s[t - 32] : s[t]);)

PAIR(volatile_flag,
  __shared__ volatile int flag;
  __shared__ int data;
  if (t == 0) flag = 0;
  __syncthreads();
  if (t == 32) {
    data = out[299] + 7;
    if (!lacks) __threadfence_block();
    OPAQUE;
    flag = 1;
  } else if (t == 0) {
    while (!flag) {}
    OPAQUE;
    out[blockIdx.x] = data;
  })

PAIR(half_a_warp,
  __shared__ int s[64];
  s[t] = t + 1;
  __syncwarp(t & 16 ? 0xffff0000 : 0xffff);
  out[blockIdx.x * 64 + t] = s[t ^ (lacks ? 16 : 8)];)

PAIR(bytes_of_a_word,
  __shared__ char s[64];
  s[lacks ? t / 2 : t] = t + 1;
  __syncthreads();
  out[blockIdx.x * 64 + t] = s[t / 2];)

PAIR(one_value,
  __shared__ int s;
  s = lacks ? t : 7;
  OPAQUE;
  out[blockIdx.x * 64 + t] = s;)

PAIR(cleared_sum,
  __shared__ int s;
  if (t == 0) s = 5;
  if (!lacks) __syncthreads();
  atomicAdd(&s, t);
  __syncthreads();
  out[blockIdx.x * 64 + t] = s;)

PAIR(named_barrier,
  __shared__ int s[32];
  if (t < 32) {
    if (!lacks) s[t] = t;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    if (lacks) s[t] = t;
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[blockIdx.x * 64 + t] = s[t - 32];
  })

PAIR(across_blocks,
  if (t == 0) {
    if (lacks) out[0] += blockIdx.x + 1;
    else atomicAdd(out, blockIdx.x + 1);
  })

PAIR(narrow_scope,
  if (lacks) atomicAdd_block(out, t);
  else atomicAdd(out, t);)

PAIR(last_block_sums,
  __shared__ bool is_last;
  out[blockIdx.x * 64 + t + 1] = t + 1;
  if (!lacks) __threadfence();
  __syncthreads();
  if (t == 0) is_last = atomicAdd(out, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last) out[200 + t] = out[t + 1];)

PAIR(release_and_acquire,
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(out[0]);
  if (t == 0 && blockIdx.x == 0) {
    out[1] = 5;
    flag.store(1, lacks ? cuda::memory_order_relaxed : cuda::memory_order_release);
  } else if (t == 0 && flag.load(cuda::memory_order_acquire)) {
    out[1 + blockIdx.x] = out[1];
  })

PAIR(copy_and_wait,
  __shared__ int s[2][64];
  for (int stage = 0; stage < 2; ++stage) {
    unsigned to = __cvta_generic_to_shared(&s[stage][t]);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(to), "l"(out + 200 + t) : "memory");
  }
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  out[blockIdx.x * 64 + t] = s[lacks][63 - t];)

PAIR(divergent_barrier,
  if (t < (lacks ? 16 : 32)) {
    out[blockIdx.x * 64 + t] = 1;
    asm volatile("bar.sync 0; // one" ::: "memory");
  } else {
    asm volatile("bar.sync 0; // other" ::: "memory");
  })

__global__ void read_too_early(int* out) {
  __shared__ int s[64];
  s[threadIdx.x] = 1;
  OPAQUE;
  out[threadIdx.x] = s[63 - threadIdx.x];
}

// As a reader of machine code gives it: the store is volatile only because it may race.
__global__ void volatile_start(int* out) {
  __shared__ int count;
  if (threadIdx.x == 0) *(volatile int*)&count = 0;
  atomicAdd(&count, 1);
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = count;
}
