// The functions that HIP output may need. Each starts at a line `//: name`, and is printed only if it is used, after
// those that it names itself.

//: Rounding
enum class Rounding { zero, down, up };

//: opaque
// The value itself, of which the optimiser then knows nothing.
template <typename T>
__device__ __forceinline__ T opaque(T value) {
  asm("" : "+v"(value));
  return value;
}

//: add_rn
template <typename T>
__device__ __forceinline__ T add_rn(T a, T b) {
  #pragma clang fp contract(off)
  return a + b;
}

//: sub_rn
template <typename T>
__device__ __forceinline__ T sub_rn(T a, T b) {
  #pragma clang fp contract(off)
  return a - b;
}

//: mul_rn
template <typename T>
__device__ __forceinline__ T mul_rn(T a, T b) {
  #pragma clang fp contract(off)
  // LLVM would rewrite `mul_rn(a, -b) + c` as a difference, whose product may be fused.
  return opaque(a * b);
}

//: excess
// Has the sign of a * b + c - r, computed exactly. All are finite, and r is zero or a * b + c rounded.
template <typename T>
__device__ __forceinline__ T excess(T a, T b, T c, T r) {
  #pragma clang fp contract(off)
  constexpr int far = sizeof(T) == 4 ? 56 : 120;
  int a_exponent, b_exponent, c_exponent;
  T x = frexp(a, &a_exponent), y = frexp(b, &b_exponent), z = frexp(c, &c_exponent), product = x * y;
  int scale = a_exponent + b_exponent;
  if (product == 0 || (c != 0 && c_exponent - scale > far))
    return c == r ? product : c - r;
  T parts[4] = {fma(x, y, -product), product, ldexp(z, max(c_exponent - scale, -far)), -ldexp(r, -scale)};
  // Adds without error, until the parts grow in size and do not overlap.
  for (int i = 2; i < 4; ++i) {
    for (int j = 0; j < i; ++j) {
      T sum = parts[i] + parts[j], taken = sum - parts[i];
      parts[j] = (parts[i] - (sum - taken)) + (parts[j] - taken);
      parts[i] = sum;
    }
  }
  return parts[3] != 0 ? parts[3] : parts[2] != 0 ? parts[2] : parts[1] != 0 ? parts[1] : parts[0];
}

//: round_again
// From the nearest number, and the sign of what the exact one has over it, to the one in a direction.
template <typename T>
__device__ __forceinline__ T round_again(T nearest, T over, Rounding mode) {
  bool up = mode == Rounding::up || (mode == Rounding::zero && nearest < 0);
  bool down = mode == Rounding::down || (mode == Rounding::zero && nearest > 0);
  if (!(up && over > 0) && !(down && over < 0))
    return nearest;
  return copysign(nextafter(nearest, up ? (T)INFINITY : -(T)INFINITY), nearest);
}

//: fma_directed
template <typename T>
__device__ __forceinline__ T fma_directed(T a, T b, T c, Rounding mode) {
  T r = fma(a, b, c);
  if (!isfinite(a) || !isfinite(b) || !isfinite(c))
    return r;
  T over = isinf(r) ? -r : excess(a, b, c, r);
  // Rounding down, terms that cancel give -0.
  if (mode == Rounding::down && r == 0 && over == 0)
    return signbit(a) != signbit(b) || signbit(c) ? -(T)0 : (T)0;
  return round_again(r, over, mode);
}

//: add_directed
template <typename T>
__device__ __forceinline__ T add_directed(T a, T b, Rounding mode) {
  return fma_directed(a, (T)1, b, mode);
}

//: sub_directed
template <typename T>
__device__ __forceinline__ T sub_directed(T a, T b, Rounding mode) {
  return fma_directed(a, (T)1, -b, mode);
}

//: mul_directed
template <typename T>
__device__ __forceinline__ T mul_directed(T a, T b, Rounding mode) {
  T r = mul_rn(a, b);
  return isfinite(a) && isfinite(b) ? round_again(r, isinf(r) ? -r : excess(a, b, (T)0, r), mode) : r;
}

//: div_directed
template <typename T>
__device__ __forceinline__ T div_directed(T a, T b, Rounding mode) {
  T r = a / b;
  if (!isfinite(a) || !isfinite(b) || b == 0)
    return r;
  return round_again(r, isinf(r) ? -r : excess(-r, fabs(b), b < 0 ? -a : a, (T)0), mode);
}

//: sqrt_directed
template <typename T>
__device__ __forceinline__ T sqrt_directed(T a, Rounding mode) {
  T r = sqrt(a);
  return isfinite(r) ? round_again(r, excess(-r, r, a, (T)0), mode) : r;
}

//: odd_neighbour
// Of a number rounded down and up, the one that can be rounded to 16 bits as if for the first time.
__device__ __forceinline__ float odd_neighbour(float down, float up) {
  return __float_as_int(down) & 1 ? down : up;
}

//: to_half
// clang makes one instruction of a product and this conversion, which loses the sign of zero.
__device__ __forceinline__ __half to_half(float a) {
  return __ushort_as_half(__half_as_ushort(__float2half(a)) | (__float_as_uint(a) >> 16 & 0x8000));
}

//: native_half
__device__ __forceinline__ _Float16 native_half(__half a) {
  return __half_raw(a).data;
}

//: bits_as_bfloat16
__device__ __forceinline__ hip_bfloat16 bits_as_bfloat16(unsigned short a) {
  return __builtin_bit_cast(hip_bfloat16, a);
}

//: bfloat16_as_bits
__device__ __forceinline__ unsigned short bfloat16_as_bits(hip_bfloat16 a) {
  return a.data;
}

//: bfloat16_directed
__device__ __forceinline__ hip_bfloat16 bfloat16_directed(float a, Rounding mode) {
  unsigned bits = __float_as_uint(a);
  bool outward = mode == (a < 0 ? Rounding::down : Rounding::up);
  return bits_as_bfloat16(isnan(a) ? 0x7fff : (bits + (outward ? 0xffff : 0)) >> 16);
}

//: fma_bfloat16
__device__ __forceinline__ hip_bfloat16 fma_bfloat16(float a, float b, float c) {
  float r = fmaf(a, b, c);
  // Only a sum that was rounded onto a tie would then go the wrong way.
  if (isfinite(r) && (__float_as_uint(r) & 0xffff) == 0x8000) {
    float over = excess(a, b, c, r);
    r = round_again(r, over, over > 0 ? Rounding::up : Rounding::down);
  }
  return hip_bfloat16(r);
}

//: saturate
__device__ __forceinline__ float saturate(float a) {
  return a > 0.0f ? fminf(a, 1.0f) : 0.0f;
}

//: upper_word
__device__ __forceinline__ double upper_word(double a) {
  return __hiloint2double(__double2hiint(a), 0);
}

//: fast_divide
// As on NVIDIA's GPUs, a divisor above 2^126 counts as infinite.
__device__ __forceinline__ float fast_divide(float a, float b) {
  return a / (fabsf(b) > 0x1p126f ? b * INFINITY : b);
}

//: fast_exp
__device__ __forceinline__ float fast_exp(float a) {
  return exp2f(mul_rn(a, 1.442695f));
}

//: fast_exp10
__device__ __forceinline__ float fast_exp10(float a) {
  return exp2f(mul_rn(a, 3.321928f));
}

//: fast_pow
__device__ __forceinline__ float fast_pow(float a, float b) {
  return exp2f(mul_rn(b, log2f(a)));
}

//: byte_permute
__device__ __forceinline__ unsigned byte_permute(unsigned low, unsigned high, unsigned nibbles) {
  unsigned bytes = (nibbles & 7) | (nibbles & 0x70) << 4 | (nibbles & 0x700) << 8 | (nibbles & 0x7000) << 12;
  // LLVM 19 can take the wrong branch where it finds late that such a byte is a constant.
  return opaque(__builtin_amdgcn_perm(high, low, bytes));
}

//: dot4
template <bool a_is_signed, bool b_is_signed>
__device__ __forceinline__ unsigned dot4(unsigned a, unsigned b, unsigned sum) {
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_amdgcn_sudot4(a_is_signed, a, b_is_signed, b, sum, false);
#else
  for (int i = 0; i < 4; ++i, a >>= 8, b >>= 8)
    sum += (a_is_signed ? (signed char)a : (int)(a & 0xff)) * (b_is_signed ? (signed char)b : (int)(b & 0xff));
  return sum;
#endif
}

//: shared_pointer
__device__ __forceinline__ void* shared_pointer(unsigned offset) {
  return (void*)(__attribute__((address_space(3))) void*)(size_t)offset;
}

//: shared_offset
__device__ __forceinline__ size_t shared_offset(const void* pointer) {
  return (unsigned)(size_t)(const __attribute__((address_space(3))) void*)pointer;
}

//: dynamic_shared_size
// The dispatch packet has the size of all of the block's shared memory.
__device__ __forceinline__ unsigned dynamic_shared_size() {
  return ((const unsigned*)__builtin_amdgcn_dispatch_ptr())[7] - __builtin_amdgcn_groupstaticsize();
}

//: reloom_grid_workspace
// Where the blocks of a cooperative launch meet. A meeting leaves it fit for the next, in a later launch too.
__device__ unsigned reloom_grid_workspace[2];

//: grid_workspace_low
__device__ __forceinline__ unsigned grid_workspace_low() {
  return (size_t)reloom_grid_workspace;
}

//: grid_workspace_high
__device__ __forceinline__ unsigned grid_workspace_high() {
  return (size_t)reloom_grid_workspace >> 32;
}

//: fail_assertion
__device__ __forceinline__ void fail_assertion(const char* text, const char* file, unsigned line, const char* function,
    size_t) {
  __assert_fail(text, file, line, function);
}

//: steady_nanoseconds
// The counter of cycles has only 20 bits on RDNA3. This one has 64, and ticks at about 100 MHz.
__device__ __forceinline__ unsigned long long steady_nanoseconds() {
  return __builtin_readsteadycounter() * 10;
}

//: steady_cycles
// Of a clock of 2 GHz.
__device__ __forceinline__ unsigned long long steady_cycles() {
  return steady_nanoseconds() * 2;
}

//: lane_id
// A wave of 64 lanes holds two warps.
__device__ __forceinline__ unsigned lane_id() {
  return __lane_id() % 32;
}

//: warp_read
template <typename T>
__device__ __forceinline__ T warp_read(T value, int lane) {
  return __shfl(value, lane, 32);
}

//: sync_warp
// The lanes of a wave run in step, so only the order of their accesses needs keeping.
__device__ __forceinline__ void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

//: warp_ballot
__device__ __forceinline__ unsigned warp_ballot(unsigned mask, bool condition) {
  return (unsigned)(__ballot(condition) >> (__lane_id() & (warpSize - 32))) & mask;
}

//: warp_any
__device__ __forceinline__ bool warp_any(unsigned mask, bool condition) {
  return warp_ballot(mask, condition) != 0;
}

//: warp_all
__device__ __forceinline__ bool warp_all(unsigned mask, bool condition) {
  return warp_ballot(mask, !condition) == 0;
}

//: warp_agrees
__device__ __forceinline__ bool warp_agrees(unsigned mask, bool condition) {
  unsigned ayes = warp_ballot(mask, condition), noes = warp_ballot(mask, !condition);
  return ayes == 0 || noes == 0;
}

//: warp_leader
__device__ __forceinline__ unsigned warp_leader(unsigned mask) {
  return __builtin_ctz(warp_ballot(mask, true));
}

//: leads_warp
__device__ __forceinline__ bool leads_warp(unsigned mask) {
  return warp_leader(mask) == lane_id();
}

//: warp_match
template <typename T>
__device__ __forceinline__ unsigned warp_match(unsigned mask, T value) {
  unsigned same = 0;
  for (int lane = 0; lane < 32; ++lane)
    same |= (unsigned)(warp_read(value, lane) == value) << lane;
  return same & warp_ballot(mask, true);
}

//: warp_reduce
template <typename T, typename Combine>
__device__ __forceinline__ T warp_reduce(unsigned mask, T value, Combine combine) {
  unsigned members = warp_ballot(mask, true);
  T total = value;
  if (members == ~0u) {
    for (int stride = 16; stride > 0; stride >>= 1)
      total = combine(total, __shfl_xor(total, stride, 32));
    return total;
  }
  for (unsigned lane = 0; lane < 32; ++lane) {
    T other = warp_read(value, lane);
    if (members >> lane & 1 && lane != lane_id())
      total = combine(total, other);
  }
  return total;
}

//: atomic_swap_if
template <typename T>
__device__ __forceinline__ T atomic_swap_if(T* address, T expected, T value) {
  __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

//: atomic_update
template <typename T, typename Next>
__device__ __forceinline__ T atomic_update(T* address, Next next) {
  T old = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(address, &old, next(old), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
  return old;
}

//: atomic_increment
template <typename T>
__device__ __forceinline__ T atomic_increment(T* address, T limit) {
  return atomic_update(address, [=](T old) { return old >= limit ? 0 : old + 1; });
}

//: atomic_decrement
template <typename T>
__device__ __forceinline__ T atomic_decrement(T* address, T limit) {
  return atomic_update(address, [=](T old) { return old == 0 || old > limit ? limit : old - 1; });
}

//: atomic_add_flushed
// NVIDIA's adder at global memory flushes subnormals, and that at shared memory does not.
__device__ __forceinline__ float atomic_add_flushed(float* address, float value) {
  float least = __builtin_amdgcn_is_shared(address) ? 0.0f : 0x1p-126f;
  auto flushed = [=](float it) { return fabsf(it) < least ? copysignf(0.0f, it) : it; };
  auto add = [=](unsigned old) { return __float_as_uint(flushed(flushed(__uint_as_float(old)) + flushed(value))); };
  return __uint_as_float(atomic_update((unsigned*)address, add));
}

//: atomic_add_half
__device__ __forceinline__ __half atomic_add_half(__half* address, __half value) {
  return __half_raw{__hip_atomic_fetch_add((_Float16*)address, native_half(value), __ATOMIC_RELAXED,
      __HIP_MEMORY_SCOPE_SYSTEM)};
}

//: atomic_add_bfloat16
__device__ __forceinline__ hip_bfloat16 atomic_add_bfloat16(hip_bfloat16* address, hip_bfloat16 value) {
  auto add = [=](unsigned short old) { return hip_bfloat16(float(bits_as_bfloat16(old)) + float(value)).data; };
  return bits_as_bfloat16(atomic_update(&address->data, add));
}

//: to_fp8
// The nearest finite float of 8 bits, ties to even.
template <int fraction_bits>
__device__ __forceinline__ unsigned char to_fp8(float value) {
  constexpr int bias = fraction_bits == 3 ? 7 : 15;
  float magnitude = fminf(fabsf(value), fraction_bits == 3 ? 448.0f : 57344.0f);
  int exponent = max((__float_as_int(magnitude) >> 23) - 127, 1 - bias);
  int steps = rintf(magnitude * __int_as_float((127 + fraction_bits - exponent) << 23));
  return value != value ? 0x7f : ((exponent + bias - 1) << fraction_bits) + steps | __float_as_uint(value) >> 31 << 7;
}

//: from_fp8
template <int fraction_bits>
__device__ __forceinline__ __half from_fp8(unsigned char bits) {
  if (fraction_bits == 2)
    return __ushort_as_half(bits << 8);
  __half scaled = __ushort_as_half((bits & 0x7f) == 0x7f ? 0x7fff : (bits & 0x80) << 8 | (bits & 0x7f) << 7);
  return __hmul(scaled, __ushort_as_half(0x5c00));
}

//: transpose_matrix
// Of 8 x 8 elements of 16 bits, of which each lane has two.
__device__ __forceinline__ void transpose_matrix(unsigned* fragment) {
  int lane = lane_id(), source = lane % 4 * 8 + lane / 8, shift = lane / 4 % 2 * 16;
  *fragment = warp_read(*fragment, source) >> shift & 0xffff | warp_read(*fragment, source + 4) >> shift << 16;
}

//: matrix_word
// Where this lane's two elements of an 8 x 8 matrix lie. Lanes 8 * matrix and up give the addresses of its rows.
__device__ __forceinline__ unsigned* matrix_word(const void* row, int matrix) {
  int lane = lane_id();
  return (unsigned*)shared_pointer(warp_read((unsigned)shared_offset(row), matrix * 8 + lane / 4)) + lane % 4;
}

//: load_matrices
template <int count, bool transposed>
__device__ __forceinline__ void load_matrices(unsigned* fragment, const void* row) {
  sync_warp();
  #pragma unroll
  for (int i = 0; i < count; ++i) {
    fragment[i] = *matrix_word(row, i);
    if (transposed)
      transpose_matrix(fragment + i);
  }
  sync_warp();
}

//: store_matrices
template <int count, bool transposed>
__device__ __forceinline__ void store_matrices(const void* row, const unsigned* fragment) {
  sync_warp();
  #pragma unroll
  for (int i = 0; i < count; ++i) {
    unsigned pair = fragment[i];
    if (transposed)
      transpose_matrix(&pair);
    *matrix_word(row, i) = pair;
  }
  sync_warp();
}

//: Registers
template <typename T, int count>
using Registers = T __attribute__((vector_size(count * sizeof(T))));

//: Format
enum class Format { f16, bf16, tf32, f64, e4m3, e5m2, s8, u8, s4, u4 };

//: matrix_element
// Of the elements that one register of a factor holds.
template <Format format, typename Register>
__device__ __forceinline__ auto matrix_element(Register word, int index) {
  auto half = [](unsigned bits) { return (float)__builtin_bit_cast(_Float16, (unsigned short)bits); };
  if constexpr (format == Format::f64) {
    return word;
  } else if constexpr (format >= Format::s8) {
    constexpr int width = format >= Format::s4 ? 4 : 8;
    unsigned top = word << (32 - width - index * width);
    return format == Format::s8 || format == Format::s4 ? (int)top >> (32 - width) : (int)(top >> (32 - width));
  } else if constexpr (format == Format::e4m3) {
    return __half2float(from_fp8<3>(word >> index * 8));
  } else if constexpr (format == Format::bf16 || format == Format::tf32) {
    return __builtin_bit_cast(float, format == Format::tf32 ? word & ~0x1fffu : word >> index * 16 << 16);
  } else {
    return format == Format::f16 ? half(word >> index * 16) : half(word >> index * 8 << 8);
  }
}

//: multiply_matrices
// sum += a * b, with the fragments of PTX's `mma` of m x 8 x k. The lanes pass the factors round.
template <int m, int k, Format left, Format right, bool halves = false, bool saturates = false, typename Sum, typename Register>
__device__ __forceinline__ void multiply_matrices(Sum* sum, const Register* a, const Register* b) {
  constexpr int run = left >= Format::s4 ? 8 : left >= Format::e4m3 ? 4 : left >= Format::tf32 ? 1 : 2;
  using Total = decltype(matrix_element<left>(*a, 0));
  Total totals[m / 4] = {};
  if constexpr (left < Format::s8) {
    #pragma unroll
    for (int i = 0; i < m / 4; ++i)
      if constexpr (halves)
        totals[i] = matrix_element<Format::f16>(sum[i / 2], i % 2);
      else
        totals[i] = sum[i];
  }
  int lane = lane_id();
  #pragma unroll
  for (int block = 0; block < k / (4 * run); ++block) {
    #pragma unroll 1
    for (int quarter = 0; quarter < 4; ++quarter) {
      #pragma unroll
      for (int i = 0; i < m / 4; ++i) {
        Register row = warp_read(a[block * (m / 8) + i / 2], lane / 4 * 4 + quarter);
        Register column = warp_read(b[block], (lane % 4 * 2 + i % 2) * 4 + quarter);
        #pragma unroll
        for (int j = 0; j < run; ++j)
          if constexpr (left < Format::s8)
            totals[i] = __builtin_elementwise_fma(matrix_element<left>(row, j), matrix_element<right>(column, j), totals[i]);
          else
            totals[i] += matrix_element<left>(row, j) * matrix_element<right>(column, j);
      }
    }
  }
  auto bits = [](float value) { return (unsigned)__builtin_bit_cast(unsigned short, (_Float16)value); };
  #pragma unroll
  for (int i = 0; i < m / 4; i += halves ? 2 : 1)
    if constexpr (halves)
      sum[i / 2] = bits(totals[i]) | bits(totals[i + 1]) << 16;
    else if constexpr (saturates)
      sum[i] = __builtin_elementwise_add_sat((int)sum[i], totals[i]);
    else if constexpr (left < Format::s8)
      sum[i] = totals[i];
    else
      sum[i] += totals[i];
}

//: copy_to_shared
// Has finished when it returns. Zeros stand for the bytes past `available`.
template <int size>
__device__ __forceinline__ void copy_to_shared(const void* target, const void* source, unsigned available = size) {
  char* to = (char*)__builtin_assume_aligned(target, size);
  const char* from = (const char*)source;
  if (available >= size) {
    __builtin_memcpy(to, __builtin_assume_aligned(from, size), size);
    return;
  }
  __builtin_memset(to, 0, size);
  #pragma unroll 1
  for (unsigned i = 0; i < available; ++i)
    to[i] = from[i];
}
