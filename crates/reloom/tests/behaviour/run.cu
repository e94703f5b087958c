#include <cstdio>

#define KERNEL(name) __global__ void name(int* out)
#define TID int(threadIdx.x)
constexpr unsigned ALL = 0xffffffff;

KERNEL(reconverge) {
  int value = TID;
#pragma unroll 1
  for (int i = 0; i < TID % 5; ++i) {
    if (out[64 + i] == 7) break;
    value += i;
  }
  if (TID % 4 == 0) out[32 + TID] = __activemask();
  out[TID] = __activemask() + value;
}

KERNEL(lockstep) {
  __shared__ volatile int cells[64];
  cells[TID] = TID;
  __syncthreads();
  if (TID < 32)
    for (int step = 32; step > 0; step /= 2) cells[TID] += cells[TID + step];
  if (TID == 0) out[0] = cells[0];
}

KERNEL(shuffles) {
  out[TID] = __shfl_up_sync(ALL, TID, 3, 8);
  out[32 + TID] = __shfl_down_sync(ALL, TID, 3, 8);
  out[64 + TID] = __shfl_sync(ALL, TID, 10, 8);
  out[96 + TID] = __match_any_sync(ALL, TID / 4) ^ __ballot_sync(ALL, TID == 1) ^ __reduce_add_sync(ALL, TID);
}

KERNEL(split_shuffle) {
  if (TID % 2)
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // odd" : "=r"(out[TID]) : "r"(TID));
  else
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // even" : "=r"(out[TID]) : "r"(-TID));
}

KERNEL(count_survivors) {
  if (TID >= 70) return;
  out[TID] = __syncthreads_count(TID % 2);
}

KERNEL(producer_consumer) {
  __shared__ int cells[32];
  if (TID >= 32) {
    cells[TID - 32] = TID;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[TID] = cells[TID];
  }
}

KERNEL(spin_lock) {
  while (atomicCAS(out, 0, 1) != 0) {}
  ++*static_cast<volatile int*>(out + 1);
  __threadfence();
  atomicExch(out, 0);
}

KERNEL(take_tickets) {
  if (TID == 0) out[1 + atomicAdd(out, 1)] = blockIdx.x;
}

KERNEL(race) {
  out[TID] = out[TID] * 3 % 1001 + blockIdx.x;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int square(int n) { return n * n; }
__device__ int (*functions[2])(int) = {fibonacci, square};

KERNEL(calls) { out[TID] = functions[TID % 2](TID % 12); }

KERNEL(greet) { printf("%s %03d %.2f %llx %c %u%%\n", TID ? "bye" : "hi", -TID, TID / 4.0, 1ull << 40, 'a' + TID, -1); }

KERNEL(past_the_end) { out[blockIdx.x * 100 + TID] = 1; }

KERNEL(misaligned) { *reinterpret_cast<int*>(reinterpret_cast<char*>(out) + TID) = 1; }

KERNEL(wild) { *reinterpret_cast<int*>(0x7ffc00001000ull + out[0]) = 1; }

KERNEL(past_shared) {
  __shared__ int a[32], b[32];
  b[TID] = 1;
  a[TID + 1] = 2;
  __syncthreads();
  out[TID] = a[TID] + b[31 - TID];
}

template <int use> __global__ void half_written(int* out) {
  __shared__ int cells[32];
  if (TID < 16) cells[TID] = TID;
  __syncthreads();
  int value = static_cast<volatile int*>(cells)[TID];
  if (use == 0) out[TID] = TID < 16 ? value : -1;
  if (use == 1) out[TID] = value + 1;
  if (use == 2) out[value] = 1;
  if (use == 3 && value) __trap();
}
template __global__ void half_written<0>(int*);
template __global__ void half_written<1>(int*);
template __global__ void half_written<2>(int*);
template __global__ void half_written<3>(int*);

KERNEL(stuck_barrier) { asm volatile("bar.sync 1, 96;"); }

KERNEL(stuck_warp) {
  if (TID < 16) asm volatile("bar.warp.sync -1;"); else asm volatile("bar.sync 0;");
}

KERNEL(forever) {
  while (*static_cast<volatile int*>(out) == 0) {}
}

__device__ __noinline__ int descend(int* out, int n) { return out[0] ? n : descend(out, n + 1) % (n + 2); }

KERNEL(bottomless) { out[1] = descend(out, 0); }

KERNEL(opaque) { asm volatile("brkpt;"); }

KERNEL(reserved_shared) { asm("mov.u32 %0, %%reserved_smem_offset_1;" : "=r"(*out)); }
