#include "edges.cuh"

// PTX defines shifts past the width and signed overflow, which C++ does not.
#define WORD(instruction, x, y) [&] { uint32_t r; asm(instruction " %0, %1, %2;" : "=r"(r) : "r"(x), "r"(y)); return r; }()
#define WORD3(instruction) [&] { uint32_t r; asm(instruction : "=r"(r) : "r"(a), "r"(b), "r"(c)); return r; }()
#define LONG_SHIFT(instruction) [&] { uint64_t r; asm(instruction " %0, %1, %2;" : "=l"(r) : "l"(a), "r"(count)); return r; }()

EDGE_KERNEL arithmetic(uint32_t* out) {
  uint32_t a = first(words), b = second(words), c = third(words);
  bool divides = b != 0 && (a != 0x80000000 || b != 0xffffffff);
  emit(out, a + b, a - b, a * b + c, 0 - a, __mulhi(a, b), __umulhi(a, b), __mul24(a, b), __umul24(a, b),
       min(int(a), int(b)), max(a, b), b ? a / b : 0, b ? a % b : 0, divides ? int(a) / int(b) : 0,
       divides ? int(a) % int(b) : 0, int(a) / 7, a % 1000, int(a) % 16, __sad(a, b, c), __usad(a, b, c),
       WORD("add.sat.s32", a, b), WORD("sub.sat.s32", a, b), WORD3("abs.s32 %0, %1;"), int(a) < int(b), a <= b);
}

EDGE_KERNEL bits(uint32_t* out) {
  uint32_t a = first(words), b = second(words), c = third(words);
  emit(out, WORD("shl.b32", a, b), WORD("shr.u32", a, b), WORD("shr.s32", a, b), __popc(a), __clz(a), __ffs(a),
       __brev(a), __byte_perm(a, b, c), __funnelshift_l(a, b, c), __funnelshift_rc(a, b, c),
       WORD3("bfe.u32 %0, %1, %2, %3;"), WORD3("bfe.s32 %0, %1, %2, %3;"), WORD3("bfi.b32 %0, %1, %3, %2, 9;"),
       WORD3("prmt.b32 %0, %1, %2, %3;"), WORD3("lop3.b32 %0, %1, %2, %3, 0xb4;"), WORD3("bfind.s32 %0, %1;"),
       __dp4a(int(a), int(b), int(c)), __dp4a(a, b, c), __dp2a_lo(int(a), int(b), int(c)), __dp2a_hi(a, b, c),
       int8_t(a), int16_t(a) * int16_t(b), uint16_t(a) / 10, uint8_t(a + b) >> 3);
}

EDGE_KERNEL wide(uint64_t* out) {
  uint64_t a = first(longs), b = second(longs);
  uint32_t count = second(words);
  unsigned __int128 sum = ((unsigned __int128)a << 64 | b) + (unsigned __int128)a * b;
  emit(out, a + b, a - b, a * b, __umul64hi(a, b), __mul64hi(a, b), b ? a / b : 0, int64_t(b) > 0 ? int64_t(a) % int64_t(b) : 0,
       int64_t(a) / 1000, min(int64_t(a), int64_t(b)), int64_t(int(a)) * int(b), uint64_t(uint32_t(a)) * count,
       LONG_SHIFT("shl.b64"), LONG_SHIFT("shr.u64"), LONG_SHIFT("shr.s64"), __popcll(a), __clzll(a), __brevll(a),
       uint64_t(sum), uint64_t(sum >> 64), int64_t(a) >= int64_t(b));
}
