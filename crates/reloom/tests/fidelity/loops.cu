// Each takes 64 threads and 128 zeros.
#define KERNEL extern "C" __global__ void

KERNEL loaded_bound(int* x) {
  if (threadIdx.x) return;
  x[1] = 5;
  volatile int first = 0;
  for (int i = x[first]; i < x[first + 1]; ++i) x[8 + i] = 7;
}

// The body shortens the loop, and lengthens its step.
KERNEL loaded_bound_and_step(int* x) {
  if (threadIdx.x) return;
  volatile int first = 0;
  int* limits = x + first;
  limits[0] = 20, limits[1] = 1;
  #pragma unroll 1
  for (int i = 0; i < limits[0]; i += limits[1]) x[8 + i] = 7, x[i % 2] += i % 2 ? 1 : -2;
}

KERNEL weak_wait(int* x) {
  if (threadIdx.x == 32) x[0] = 7;
  if (threadIdx.x == 0) {
    asm volatile("{ .reg .b32 r; .reg .pred p; again: ld.global.u32 r, [%0]; setp.eq.u32 p, r, 0; @p bra again; }" ::"l"(x) : "memory");
    x[8] = x[0];
  }
}

KERNEL wait_that_stores(volatile int* x) {
  if (threadIdx.x == 1) x[0] = 7;
  if (threadIdx.x == 0) {
    while (!x[0]) x[1] = 1;
    x[1] = 0, x[8] = x[0];
  }
}

KERNEL wait_that_sleeps(int* x) {
  if (threadIdx.x == 63) __stcg(x, 7);
  if (threadIdx.x == 0) {
    while (!__ldcg(x)) __nanosleep(20);
    x[8] = __ldcg(x);
  }
}

// With 0, the sequence never comes to 1.
KERNEL may_not_end(int* x) {
  asm volatile("{ .reg .b32 r; .reg .pred p; mov.b32 r, %0; again: shr.u32 r, r, 1; setp.ne.u32 p, r, 1; @p bra again; }" ::"r"(x[0]) : "memory");
  x[8] = 7;
}

// The test reads what its iteration loaded, so it cannot come first, although it would hold there for any value.
KERNEL tests_what_it_loaded(int* x) {
  if (threadIdx.x) return;
  int i = 0, seen;
  #pragma unroll 1
  do seen = x[8 + i], x[8 + i] = 7, ++i;
  while (seen != 0 || i != 3);
}
