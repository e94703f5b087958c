// As much of CUDA as generated kernels use, for a CPU. Each thread of a block is a coroutine that a barrier suspends.
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __launch_bounds__(...)

static struct { unsigned x; } threadIdx, blockIdx, blockDim = {BLOCK};
static ucontext_t scheduler, threads[BLOCK];

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

// Generated kernels use a collective only where the whole block does.
static const unsigned long long* gather(unsigned long long value) {
  static unsigned long long values[BLOCK];
  __syncthreads();
  values[threadIdx.x] = value;
  __syncthreads();
  return values + threadIdx.x / 32 * 32;
}
static int lane() { return threadIdx.x % 32; }
template <class T> T __shfl_sync(unsigned, T x, int from, int width) { return gather(x)[lane() / width * width + from % width]; }
template <class T> T __shfl_up_sync(unsigned, T x, int by, int width) { return gather(x)[lane() % width < by ? lane() : lane() - by]; }
template <class T> T __shfl_down_sync(unsigned, T x, int by, int width) { return gather(x)[lane() % width + by < width ? lane() + by : lane()]; }
template <class T> T __shfl_xor_sync(unsigned, T x, int mask, int width) { return gather(x)[(lane() ^ mask) / width > lane() / width ? lane() : lane() ^ mask]; }
static unsigned __ballot_sync(unsigned, bool vote) {
  const unsigned long long* votes = gather(vote);
  unsigned mask = 0;
  for (int i = 0; i < 32; ++i) mask |= votes[i] << i;
  return mask;
}
static int __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
static int __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T update(T* place, T value) { T old = *place; *place = value; return old; }
template <class T> T atomicAdd(T* p, T x) { return update(p, T((unsigned long long)*p + x)); }
template <class T> T atomicSub(T* p, T x) { return update(p, T((unsigned long long)*p - x)); }
template <class T> T atomicMin(T* p, T x) { return update(p, min(*p, x)); }
template <class T> T atomicMax(T* p, T x) { return update(p, max(*p, x)); }
template <class T> T atomicAnd(T* p, T x) { return update(p, *p & x); }
template <class T> T atomicOr(T* p, T x) { return update(p, *p | x); }
template <class T> T atomicXor(T* p, T x) { return update(p, *p ^ x); }
template <class T> T atomicExch(T* p, T x) { return update(p, x); }
template <class T> T atomicCAS(T* p, T expected, T x) { return update(p, *p == expected ? x : *p); }
static unsigned atomicInc(unsigned* p, unsigned x) { return update(p, *p >= x ? 0 : *p + 1); }
static unsigned atomicDec(unsigned* p, unsigned x) { return update(p, *p == 0 || *p > x ? x : *p - 1); }
static void __threadfence() {}
static void __threadfence_block() {}

static int __popc(unsigned x) { return __builtin_popcount(x); }
static int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
static int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
static int __ffs(int x) { return __builtin_ffs(x); }
static unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int i = 0; i < 32; ++i) reversed |= (x >> i & 1) << (31 - i);
  return reversed;
}
static int __mulhi(int a, int b) { return (long long)a * b >> 32; }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return ((unsigned long long)high << 32 | low) >> by % 32; }
static unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}

#define UNARY(name) \
  static float name##f(float x) { return __builtin_##name##f(x); } \
  static double name(double x) { return __builtin_##name(x); }
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt)
// A GPU takes -0 to be less than +0, and C leaves that open.
template <class T> T fmin(T a, T b) { return b != b || a < b || (a == b && __builtin_signbit(a)) ? a : b; }
template <class T> T fmax(T a, T b) { return -fmin(-a, -b); }
static float fminf(float a, float b) { return fmin(a, b); }
static float fmaxf(float a, float b) { return fmax(a, b); }
static float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
static float __fmul_rn(float a, float b) { return a * b; }
static double __dmul_rn(double a, double b) { return a * b; }
static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

static void* arguments[32];
static void (*kernel)();
static bool has_ended[BLOCK];

static void thread_main() {
  kernel();
  has_ended[threadIdx.x] = true;
}

static void run_block(bool backwards) {
  static char stacks[BLOCK][1 << 16];
  for (int i = 0; i < BLOCK; ++i) {
    getcontext(&threads[i]);
    threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    threads[i].uc_link = &scheduler;
    makecontext(&threads[i], thread_main, 0);
    has_ended[i] = false;
  }
  for (bool is_running = true; is_running;) {
    is_running = false;
    for (int i = 0; i < BLOCK; ++i) {
      threadIdx.x = backwards ? BLOCK - 1 - i : i;
      if (has_ended[threadIdx.x]) continue;
      swapcontext(&scheduler, &threads[threadIdx.x]);
      is_running = true;
    }
  }
}

// Reads each argument from standard input, and writes each to standard output when the kernel has run.
static void launch(void (*call)(), unsigned first_block, int count, const unsigned* sizes, bool backwards) {
  for (int i = 0; i < count; ++i) {
    arguments[i] = aligned_alloc(256, (sizes[i] + 255) / 256 * 256);
    if (fread(arguments[i], 1, sizes[i], stdin) != sizes[i]) abort();
  }
  kernel = call;
  for (int i = 0; i < BLOCKS; ++i) {
    blockIdx.x = first_block + (backwards ? BLOCKS - 1 - i : i);
    run_block(backwards);
  }
  for (int i = 0; i < count; ++i) {
    fwrite(arguments[i], 1, sizes[i], stdout);
    free(arguments[i]);
  }
}
