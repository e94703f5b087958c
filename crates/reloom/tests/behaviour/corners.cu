#define ID int(blockIdx.x * blockDim.x + threadIdx.x)

// A kernel `name` and a kernel `name_twin`, in whose bodies `twin` is false and true.
#define TWINS(name, parameters, ...) \
  __global__ void name parameters { constexpr bool twin = false; __VA_ARGS__ } \
  __global__ void name##_twin parameters { constexpr bool twin = true; __VA_ARGS__ }

TWINS(just_below_a_half, (const float* __restrict__ in, float* out),
  out[ID] = twin ? truncf(fabsf(in[ID]) + 0.5f) : roundf(fabsf(in[ID]));)

TWINS(flushed, (const float* __restrict__ in, float* out),
  out[ID] = twin && fabsf(in[ID]) < 1.17549435e-38f ? 0.0f : in[ID] * 3.0f;)

TWINS(least_integer, (const int* __restrict__ in, int* out),
  out[ID] = twin ? (int)(0u - in[ID]) > 0 : in[ID] < 0;)

TWINS(far_block, (const int* __restrict__ in, int* out),
  out[ID] = in[ID] + (twin && blockIdx.x == 123456);)

TWINS(short_id, (const int* __restrict__ in, int* out, int n),
  int i = twin ? ID & 0xffffff : ID;
  if (i < n) out[i] = in[i] + 1;)

TWINS(short_count, (const int* __restrict__ in, int* out, int n),
  int sum = 0, count = twin && n > 0 ? n & 0xffff : n;
  for (int j = 0; j < count; ++j) sum += in[j];
  out[ID] = sum;)

TWINS(needs_alignment, (const float* __restrict__ in, float* out),
  float2 pair = twin ? ((const float2*)in)[ID] : make_float2(in[2 * ID], in[2 * ID + 1]);
  out[ID] = pair.x - pair.y;)

TWINS(overlap, (const int* in, int* out),
  int early = twin ? in[2 * ID + 1] : 0;
  out[2 * ID] = in[2 * ID] + 1;
  out[2 * ID + 1] = (twin ? early : in[2 * ID + 1]) + 1;)

TWINS(restricted, (int* __restrict__ a, int* __restrict__ b),
  if (twin) b[ID] = 2;
  asm volatile("" ::: "memory");
  a[ID] = 1;
  asm volatile("" ::: "memory");
  if (!twin) b[ID] = 2;)

TWINS(lost_fence, (int* data, int* ready),
  data[ID] = 1;
  __threadfence();
  data[ID] += 1;
  if (!twin) __threadfence();
  atomicExch(&ready[ID], 1);)

TWINS(narrowed_fence, (int* data, int* ready),
  data[ID] = 1;
  if (twin) __threadfence_block();
  else __threadfence();
  atomicExch(&ready[ID], 1);)

TWINS(lost_volatile, (int* data, int* __restrict__ out),
  out[ID] = twin ? +data[ID] : +((volatile int*)data)[ID];)

TWINS(lost_atomic, (int* data),
  if (twin) data[ID] += 1;
  else atomicAdd(&data[ID], 1);)

TWINS(odd_block, (const float* __restrict__ x, float* y),
  __shared__ float s[55];
  int t = threadIdx.y * 11 + threadIdx.x;
  s[t] = x[t];
  __syncthreads();
  y[t] = twin ? s[54 - t] * 2.0f : s[54 - t] + s[54 - t];)

TWINS(moved_fence, (int* data, int* ready),
  data[ID] = 1;
  if (!twin) __threadfence();
  atomicExch(&ready[ID], 1);
  if (twin) __threadfence();)

TWINS(reversed_blocks, (const int* __restrict__ in, int* out),
  int i = (twin ? gridDim.x - 1 - blockIdx.x : blockIdx.x) * blockDim.x + threadIdx.x;
  out[i] = in[i] + 1;)

TWINS(long_id, (const char* __restrict__ in, char* out, size_t n),
  size_t i = (twin ? blockIdx.x * blockDim.x : (size_t)blockIdx.x * blockDim.x) + threadIdx.x;
  if (i < n) out[i] = in[i] + 1;)

TWINS(long_row, (const int* __restrict__ in, int* out, int width),
  int row = blockIdx.x, t = threadIdx.x;
  out[t] = twin ? in[row * width + t] : in[(long long)row * width + t];)

TWINS(all_masked, (const float* __restrict__ in, int* out),
  float best = twin ? -3.4028235e38f : -INFINITY;
  for (int j = 0; j < 24; ++j) best = fmaxf(best, in[ID * 24 + j]);
  out[ID] = __float_as_int(best);)

TWINS(signed_start, (const char* __restrict__ in, char* out, unsigned first, unsigned end),
  long long start = twin ? (long long)(int)first : first;
  if (first + ID < end) out[ID] = in[start + ID];)

TWINS(last_writer, (const int* __restrict__ in, int* out),
  if (blockDim.x != 64) return;
  atomicExch(out, (threadIdx.x ^ (twin ? 9 : 0)) == 54 ? in[0] : 7);)

TWINS(wrong_writer, (const int* __restrict__ in, int* out),
  atomicExch(&out[ID], in[ID] + twin);)

TWINS(guarded, (const int* __restrict__ in, int* out),
  if (blockDim.x != 72 || blockDim.y * blockDim.z != 3 || gridDim.y != 7 || gridDim.z != 1) return;
  int i = (blockIdx.y * 3 + threadIdx.y + threadIdx.z) * 72 + (twin ? 71 - threadIdx.x : threadIdx.x);
  out[i] = in[i];)

TWINS(even_grid, (const int* __restrict__ in, int* out),
  if (gridDim.x % 2) return;
  int i = (twin ? blockIdx.x ^ 1 : blockIdx.x) * blockDim.x + threadIdx.x;
  out[i] = in[i];)

TWINS(unwritten_local, (const int* __restrict__ in, int* out),
  int marks[16];
  if (!twin) for (int j = 0; j < 16; ++j) marks[j] = 0;
  marks[in[2 * ID] & 15] = 1;
  out[ID] = marks[in[2 * ID + 1] & 15];)

TWINS(unguarded_division, (const unsigned* __restrict__ in, unsigned* out),
  unsigned divisor = in[2 * ID + 1];
  out[ID] = twin || divisor ? in[2 * ID] / divisor : ~0u;)

TWINS(least_start, (const float* __restrict__ in, int* out, int n),
  float least = twin ? 1e30f : INFINITY;
  int where = -1;
  for (int j = 0; j < n; ++j) if (in[ID * n + j] < least) least = in[ID * n + j], where = j;
  out[ID] = where;)

TWINS(clamped_hash, (const unsigned* __restrict__ in, unsigned* out),
  unsigned hash = in[ID] * 0x9e3779b1u + 12345;
  hash = (hash ^ hash >> 13) * 0x85ebca6bu;
  hash = (hash ^ hash >> 16) * 0xc2b2ae35u;
  out[ID] = __float_as_uint(twin ? hash * 0x1p-32f : fminf(hash * 0x1p-32f, 0x1.fffffep-1f));)

TWINS(late_barrier, (const int* __restrict__ in, int* out, int n),
  __shared__ int s[64];
  int sum = 0, t = threadIdx.x;
  if (blockDim.x != 64) return;
  for (int j = 0; j < n; ++j) {
    s[t] = in[j * 64 + t];
    __syncthreads();
    sum += s[63 - t];
    if (!twin || j % 2048 != 2047) __syncthreads();
  }
  out[ID] = sum;)

TWINS(float_count, (const char* __restrict__ in, int* out, int n),
  int whole = 0;
  float rounded = 0;
  for (int j = 0; j < n; ++j) whole += in[j] & 1, rounded += in[j] & 1 ? 1.0f : 0.0f;
  out[ID] = twin ? (int)rounded : whole;)

TWINS(rounded_twice, (const double* __restrict__ in, unsigned short* out),
  if (twin) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out[ID]) : "f"((float)in[ID]));
  else asm("cvt.rn.f16.f64 %0, %1;" : "=h"(out[ID]) : "d"(in[ID]));)

TWINS(early_load, (int* data, volatile int* ready, int* __restrict__ out),
  int first = twin ? +data[ID] : +ready[0];
  __threadfence();
  int second = twin ? +ready[0] : +data[ID];
  out[ID] = first + second;)

TWINS(long_checksum, (const unsigned char* __restrict__ in, unsigned* out, int n),
  unsigned low = 1, high = 0;
  for (int j = 0; j < n; ++j) {
    low += in[j], high += low;
    if (!twin) low %= 65521, high %= 65521;
  }
  out[ID] = high % 65521;)

TWINS(rare_day, (const unsigned* __restrict__ in, unsigned* out),
  unsigned day = in[ID] % 146097;
  out[ID] = (day - day / 1460 + day / 36524 - (twin ? 0 : day / 146096)) / 365;)

TWINS(rare_arm, (const unsigned* __restrict__ in, float* out),
  unsigned hash = in[ID] * 0xcc9e2d51u;
  hash = (hash ^ hash >> 17) * 0x1b873593u;
  out[ID] = hash == 0xdeadbeefu ? 1.0f + twin : hash * 0x1p-32f;)

TWINS(double_rounding_bits, (const long long* __restrict__ in, int* out),
  out[ID] = __float_as_int(twin ? __double2float_rn(__ll2double_rn(in[ID])) : __ll2float_rn(in[ID])) & 255;)

TWINS(rare_limit, (const unsigned* __restrict__ in, unsigned* out),
  unsigned p = in[2 * ID], q = in[2 * ID + 1];
  _Pragma("unroll 1") for (int step = 0; step < (twin ? 40 : 48) && q; ++step) {
    unsigned rest = p % q;
    p = q, q = rest;
  }
  out[ID] = p;)

TWINS(far_overlap, (int* out, const int* in),
  if (ID) return;
  int early = twin ? in[0] : 0;
  out[37] = 1;
  out[38] = twin ? early : in[0];)

TWINS(early_unlock, (int* lock, volatile int* data),
  if (threadIdx.x) return;
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  data[0] = data[0] + 2;
  if (!twin) data[1] = data[1] + 1;
  __threadfence();
  atomicExch(lock, 0);
  if (twin) data[1] = data[1] + 1;)

TWINS(one_shape, (const float* __restrict__ in, float* out, int count, int pitch),
  float sum = 0;
  if (count == 96 && pitch == 104)
    for (int j = 0; j < 96; ++j) sum += in[ID * (twin ? 96 : 104) + j];
  else
    for (int j = 0; j < count; ++j) sum += in[ID * pitch + j];
  out[ID] = sum;)

TWINS(bit_tricks, (const uint2* __restrict__ in, uint2* out),
  uint2 pair = in[ID];
  unsigned odd = pair.x >> 1 | 1, smeared = odd;
  for (int count = 1; count < 32; count *= 2) smeared |= smeared >> count;
  unsigned mean = twin ? (pair.x & pair.y) + ((pair.x ^ pair.y) >> 1) : ((size_t)pair.x + pair.y) / 2;
  out[ID] = make_uint2(mean, twin ? smeared : ~0u >> __clz(odd));)

TWINS(long_number, (const unsigned char* __restrict__ text, long long* out),
  long long whole = 0;
  double rounded = 0;
  for (int at = 0; at < 18; ++at) {
    unsigned digit = text[18 * ID + at] - '0';
    if (digit > 9) break;
    whole = whole * 10 + digit, rounded = rounded * 10 + digit;
  }
  out[ID] = twin ? (long long)rounded : whole;)

TWINS(deep_slice, (unsigned char* out, unsigned width, unsigned height),
  unsigned x = ID, y = blockIdx.y, z = blockIdx.z;
  if (x >= width || y >= height || width > 4096 || height > 4096) return;
  out[(twin ? size_t(z * width * height) : size_t(z) * width * height) + y * width + x] = x ^ y ^ z;)

TWINS(long_chain, (const int* __restrict__ parents, int* out),
  int node = ID;
  for (int step = 0; (!twin || step < 64) && parents[node] < node && parents[node] >= 0; ++step) node = parents[node];
  out[ID] = node;)

TWINS(flushed_tail, (const float* __restrict__ in, float* out),
  out[ID] = twin && in[ID] < -60.0f ? 0.0f : __expf(in[ID]);)

TWINS(widened_half, (const double* __restrict__ in, int* out),
  unsigned short bits;
  if (twin) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"((float)in[ID]));
  else asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(in[ID]));
  out[ID] = bits;)

TWINS(float_quotient, (const int* __restrict__ in, int* out, int width, int n),
  if (ID < n) out[ID] = in[twin ? (int)((float)ID / width) : ID / width];)

// The twin is what nvcc may make of the first.
TWINS(moved_constant, (const char* __restrict__ in, char* out),
  int index = blockIdx.x * 16;
  if (twin) asm("add.s32 %0, %0, 16;" : "+r"(index));
  out[threadIdx.x] = twin ? in[index - 16ll] : in[index];)

TWINS(capped_trips, (const int* __restrict__ in, int* out, int n),
  int most = 0;
  for (int i = blockIdx.x * 1024, trips = 0; i < n && (!twin || trips++ < 30000); i += gridDim.x * 1024)
    most = max(most, in[i]);
  out[ID] = most;)

TWINS(wrapping_count, (unsigned* out, int n),
  __shared__ unsigned count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) twin ? atomicInc(&count, 100000000) : atomicAdd(&count, 1);
  __syncthreads();
  out[ID] = count;)

TWINS(short_row, (const int* __restrict__ in, int* out, int width, int height),
  int x = ID, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[(size_t)y * width + x] = in[(size_t)(twin ? y & 0xffffff : y) * width + x];)

TWINS(by_reciprocal, (const float* __restrict__ in, float* out, float scale),
  out[ID] = twin ? in[ID] * (1.0f / scale) : in[ID] / scale;)

TWINS(capped_maximum, (const int* __restrict__ in, int* out, int n),
  int most = 0;
  for (int i = blockIdx.x * 16, trips = 0; i < n && (!twin || trips++ < 300); i += gridDim.x * 16)
    most = max(most, in[i]);
  out[ID] = most;)
