#define KERNEL extern "C" __global__ void
#define ID threadIdx.x

__device__ __noinline__ float twice(float x) { return 2 * x; }
__device__ __noinline__ float square(float x) { return x * x + 1; }
__device__ float (*table[2])(float) = {twice, square};

KERNEL through_table(float* data, int choice) { data[ID] = table[choice & 1](data[ID]); }

struct Step {
  __device__ virtual int apply(int x) = 0;
};
struct Increment : Step {
  __device__ int apply(int x) override { return x + 1; }
};
struct Triple : Step {
  __device__ int apply(int x) override { return x * 3; }
};

KERNEL through_object(int* data) {
  Increment increment;
  Triple triple;
  Step* step = data[ID] & 1 ? (Step*)&increment : &triple;
  data[ID] = step->apply(data[ID]);
}

__device__ __noinline__ int pick(int start, int x) {
  int steps[8];
  for (int i = 0; i < 8; ++i) steps[i] = x * i + start;
  return steps[x & 7];
}

KERNEL two_frames(int* data) {
  int own[4];
  for (int i = 0; i < 4; ++i) own[i] = data[ID * 4 + i];
  data[ID * 4] = pick(own[own[1] & 3], own[2]) + pick(1, own[0]);
}

KERNEL divisions(unsigned long long* whole, float* real) {
  whole[ID * 2] /= whole[ID * 2 + 1] | 1;
  real[ID * 2] = sqrtf(real[ID * 2]) / real[ID * 2 + 1];
}

__constant__ float weights[4] = {1, 2, 3, 4}, biases[4] = {5, 6, 7, 8};
__shared__ int common[32];

KERNEL __launch_bounds__(32) variables(float* data) {
  __shared__ float singles[33];
  __shared__ double doubles[32];
  extern __shared__ float dynamic[];
  singles[ID + 1] = data[ID];
  doubles[ID] = data[ID] * weights[1];
  dynamic[ID] = biases[ID & 3];
  common[ID] = ID;
  __syncthreads();
  data[ID] = singles[5] + doubles[31 - ID] + dynamic[ID ^ 1] + common[3];
}

struct Table {
  int entries[16];
};

__device__ __noinline__ float entry(const float* table, int index) { return table[index & 3]; }
__device__ __noinline__ int entry(const Table& table, int index) { return table.entries[index & 15]; }

KERNEL windows(float* data, Table first, const __grid_constant__ Table second) {
  data[ID] = entry(biases, ID) - entry(weights, ID / 4) * entry(second, ID) + first.entries[ID & 7];
}

__device__ __noinline__ double cubic(double x) { return ((x * 0.1 + 0.2) * x + 0.3) * x; }

KERNEL literals(double* data) { data[ID] = cubic(data[ID] * 0.7 + 0.9); }
