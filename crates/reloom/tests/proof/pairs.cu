// Each pair is a kernel and its twin. Those named `same_` do the same, and those named `near_` just fail to.

#define TWINS(name, parameters, ...)                                              \
  extern "C" __global__ void name parameters {                                    \
    [[maybe_unused]] constexpr bool twin = false;                                 \
    __VA_ARGS__                                                                   \
  }                                                                               \
  extern "C" __global__ void name##_twin parameters {                             \
    [[maybe_unused]] constexpr bool twin = true;                                  \
    __VA_ARGS__                                                                   \
  }
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
// Hides a value from nvcc, which would otherwise make the twins one.
#define HIDDEN(value) ([&] { auto copy = value; asm("mov.b32 %0, %0;" : "+r"(copy)); return copy; }())
#define ROLLED _Pragma("unroll 1")

TWINS(same_division, (const int* in, int* out),
  out[ID] = twin ? in[ID] / HIDDEN(7) : in[ID] / 7;)

TWINS(near_division, (const unsigned* in, unsigned* out),
  out[ID] = twin ? __umulhi(in[ID], 0x24924925) : in[ID] / 7;)

TWINS(same_unrolling, (const float* in, float* out, int n),
  float sum = 0;
  if (twin) { ROLLED for (int i = 0; i < n; ++i) sum += in[i]; }
  else for (int i = 0; i < n; ++i) sum += in[i];
  out[ID] = sum;)

TWINS(near_late_iteration, (const float* in, float* out, int n),
  float sum = 0;
  ROLLED for (int i = 0; i < n; ++i) sum += twin && i == 3000000 ? 0.0f : in[i];
  out[ID] = sum;)

TWINS(near_longer_loop, (float* out, int n),
  ROLLED for (int i = 0; i < n + (twin && n == 1 << 20); ++i) out[i] = 1.0f;)

TWINS(same_bits, (const unsigned* in, unsigned* out),
  unsigned a = in[2 * ID], b = in[2 * ID + 1];
  out[ID] = twin ? HIDDEN(a | b) & ~HIDDEN(a & b) : a ^ b;)

TWINS(near_one_value, (const int* in, int* out),
  out[ID] = twin && in[ID] == 0x5eed1234 ? 0 : in[ID] + 1;)

TWINS(near_one_argument, (int* out, int key),
  out[ID] = twin && key * 3 == 1234567893 ? 1 : 2;)

TWINS(near_one_block, (int* out),
  out[threadIdx.x] = twin && blockIdx.x * 5 == 1000000005 ? 1 : 2;)

TWINS(same_order_of_stores, (int* out, int a, int b),
  if (twin) { out[1] = b; asm volatile("" ::: "memory"); out[0] = a; }
  else { out[0] = a; asm volatile("" ::: "memory"); out[1] = b; })

TWINS(near_order_of_stores, (int* first, int* second),
  if (twin) { *second = 2; *first = 1; } else { *first = 1; *second = 2; })

TWINS(near_load_after_store, (int* first, int* second, int* out),
  int before = *second;
  *first = 1;
  *out = twin ? *second : before;)

TWINS(near_load_across_barrier, (int* out),
  __shared__ int tile[64];
  tile[threadIdx.x] = out[ID];
  int early = tile[threadIdx.x ^ 1];
  __syncthreads();
  out[ID] = twin ? early : tile[threadIdx.x ^ 1];)

TWINS(near_unguarded_load, (const int* in, int* out, int n),
  int eager = twin ? HIDDEN(in[ID]) : 0;
  if (twin) asm volatile("" :: "r"(eager));
  out[ID] = ID < n ? (twin ? eager : in[ID]) : 0;)

TWINS(near_read_only_load, (const int* in, int* out),
  out[ID] = twin ? __ldg(in + ID) : in[ID];)

TWINS(near_wider_load, (const int* in, int* out),
  int2 pair = twin ? *(const int2*)in : make_int2(in[0], in[1]);
  out[ID] = pair.x * pair.y;)

TWINS(near_plain_add, (int* total),
  if (twin) *total += 1; else atomicAdd(total, 1);)

TWINS(same_wider_scope, (int* total),
  if (twin) atomicAdd_system(total, 1); else atomicAdd(total, 1);)

TWINS(near_narrower_scope, (int* total),
  if (twin) atomicAdd_block(total, 1); else atomicAdd(total, 1);)

TWINS(near_lost_fence, (int* data, volatile int* flag),
  *data = 1;
  if (!twin) __threadfence();
  *flag = 1;)

TWINS(near_lost_volatile, (int* flag, int* out),
  if (twin) out[ID] = *flag; else out[ID] = *(volatile int*)flag;)

TWINS(near_rounding, (const float* in, float* out),
  out[ID] = twin ? floorf(in[ID] + 0.5f) : roundf(in[ID]);)

TWINS(near_association, (const float* in, float* out),
  out[ID] = twin ? in[0] + (in[1] + in[2]) : (in[0] + in[1]) + in[2];)

TWINS(near_forbidden_fusion, (const float* in, float* out),
  out[ID] = twin ? fmaf(in[0], in[1], in[2]) : __fmul_rn(in[0], in[1]) + in[2];)

TWINS(near_wrapped_difference, (const int* in, int* out, int now, int base),
  out[ID] = twin ? in[(long long)now - base] : in[(int)((unsigned)now - base)];)

TWINS(near_unsigned_index, (const int* in, int* out, unsigned at),
  out[ID] = twin ? in[(int)at] : in[at];)

TWINS(same_inline_ptx, (unsigned* out),
  unsigned time;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(time));
  out[ID] = twin ? HIDDEN(time) + time : 2 * time;)

TWINS(same_largest_at_a_tie, (const long long* in, long long* out, int n),
  long long best = 0;
  ROLLED for (int i = 0; i < n; ++i) best = twin ? (HIDDEN(in[i] >= best ? 1 : 0) ? in[i] : best) : max(in[i], best);
  out[ID] = best;)

TWINS(near_index_at_a_tie, (const int* in, int* out, int n),
  int best = 0, at = 0;
  ROLLED for (int i = 0; i < n; ++i)
    if (twin ? in[i] >= best : in[i] > best) best = in[i], at = i;
  out[ID] = at;)

TWINS(same_long_reciprocal, (const unsigned* in, unsigned* out),
  out[ID] = twin ? in[ID] / HIDDEN(7u) : in[ID] / 7;)

TWINS(near_long_reciprocal, (const unsigned* in, unsigned* out),
  unsigned high = __umulhi(in[ID], 0x24924926);
  out[ID] = twin ? (in[ID] - high) / 2 + high >> 2 : in[ID] / 7;)

TWINS(near_after_the_counter_wraps, (const int* in, long long* out, unsigned n),
  long long count = 0, sum = 0;
  ROLLED for (unsigned i = 0; i != n || in[count] != 0; ++i, ++count) sum += twin && count == 5ll << 32 ? 1 : i;
  out[ID] = sum;)

TWINS(near_equal_in_one_branch, (const int* in, int* out),
  int a = in[0], b = in[1], either = twin ? HIDDEN(b) : HIDDEN(a);
  if (a == b) atomicAdd(out, either);
  out[1] = either;)

TWINS(same_constant_in_a_difference, (const int* in, int* out, unsigned now, unsigned base),
  out[ID] = twin ? in[HIDDEN((int)(now - base + 1))] : (in + HIDDEN((int)(now - base)))[1];)

TWINS(near_large_constant_in_a_difference, (const int* in, int* out, unsigned now, unsigned base),
  out[ID] = twin ? in[HIDDEN((int)(now - base + (1 << 28)))] : (in + HIDDEN((int)(now - base)))[1 << 28];)

// A product and a sum that ptxas may fuse, or not.
#define PLAIN(operation, x, y) \
  ([&] { float result; asm(operation " %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y)); return result; }())

TWINS(same_product_on_another_path, (float* out, float a, float b, float c),
  if (threadIdx.x == 0) *out = a * b;
  else atomicAdd(out + 1, twin ? PLAIN("add.f32", PLAIN("mul.f32", a, b), c) : fmaf(a, b, c));)

TWINS(near_product_on_the_same_path, (float* out, float a, float b, float c),
  if (threadIdx.x == 0) *out = a * b;
  atomicAdd(out + 1, twin ? PLAIN("add.f32", PLAIN("mul.f32", a, b), c) : fmaf(a, b, c));)

// The first peels an iteration, which in the twin is a loop of its own.
#define PEELED(first)                                                                        \
  float sum = 0;                                                                             \
  if (twin) {                                                                                \
    ROLLED for (int i = 0; i < n; ++i) ROLLED for (int j = 0; j < 3; ++j) sum += in[i * 3ll + j]; \
  } else if (n > 0) {                                                                        \
    sum = sum + in[first] + in[1] + in[2];                                                   \
    ROLLED for (int i = 1; i < n; ++i) for (int j = 0; j < 3; ++j) sum += in[i * 3ll + j];   \
  }                                                                                          \
  out[ID] = sum;

TWINS(same_peeled_nest, (const float* in, float* out, int n), PEELED(0))

TWINS(near_peeled_nest, (const float* in, float* out, int n), PEELED(3))

TWINS(same_nan_test, (float* data), float x = data[ID]; data[ID] = (twin ? isnan(x) : x != x) ? 1.0f : x;)
TWINS(near_nan_test, (float* data), float x = data[ID]; data[ID] = (twin ? !isfinite(x) : x != x) ? 1.0f : x;)
