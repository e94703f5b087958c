// Tests of which space a generic address is in.
#define KERNEL extern "C" __global__ void __launch_bounds__(32)

__device__ __noinline__ int space_of(const int* pointer) {
  return __isGlobal(pointer) + 2 * __isShared(pointer) + 4 * __isLocal(pointer) + 8 * *pointer;
}

KERNEL spaces(int* data) {
  __shared__ int common[32];
  int own[4] = {1, 2, 3, 4}, choice = data[threadIdx.x];
  common[threadIdx.x] = 5;
  data[threadIdx.x] = space_of(choice & 1 ? data + threadIdx.x : choice & 2 ? common + threadIdx.x : own + (choice >> 2 & 3));
}
