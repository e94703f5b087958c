#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "edges.cuh"

EDGE_KERNEL half_precision(__half* out) {
  __half a = __ushort_as_half(first(halves)), b = __ushort_as_half(second(halves)), c = __ushort_as_half(third(halves));
  float wide = __uint_as_float(first(singles));
  __half2 pair = __hfma2(__halves2half2(a, b), __halves2half2(b, c), __halves2half2(c, a));
  emit(out, __hadd_rn(a, b), __hmul_rn(a, b), __hfma(a, b, c), __hfma_sat(a, b, c), __hfma_relu(a, b, c), __hneg(a),
       __habs(a), __hmin(a, b), __hmax_nan(a, b), __hlt(a, b) ? b : c, __hgeu(a, b) ? b : c, hfloor(a), __float2half(wide),
       __float2half_rz(wide), __int2half_ru(first(words)), __float2half(__half2int_rn(a)), __low2half(pair), __high2half(pair));
}

EDGE_KERNEL brain_float(__nv_bfloat16* out) {
  __nv_bfloat16 a = __ushort_as_bfloat16(first(halves)), b = __ushort_as_bfloat16(second(halves));
  float wide = __uint_as_float(first(singles));
  __nv_bfloat162 pair = __floats2bfloat162_rn(wide, __bfloat162float(b));
  emit(out, __hadd_rn(a, b), __hfma(a, b, a), __hmax(a, b), __hneg(a), __float2bfloat16_rz(wide), pair.x, pair.y);
}
