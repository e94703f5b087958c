// Each kernel gets `x[i] = i`, a result, and two numbers. Those that index far away first move `x` back by `back`.
#define KERNEL(name) extern "C" __global__ void name(const int* x, long long* y, int a, int b, long long back)

KERNEL(is_overdue) { *y = (int)((unsigned)a - (unsigned)b) < 0; }

KERNEL(window) { *y = (int)((unsigned)a + (unsigned)b) > a ? 1 : 2; }

KERNEL(top_bit) {
  unsigned hash = (blockIdx.x + a) * 40503u * 40503u;
  *y = hash >> 31 ? x[hash % 5] : -1;
}

KERNEL(index_under_a_guard) {
  unsigned scaled = (threadIdx.x + a) * 70001u;
  *y = (a < 3 ? x[scaled] : 0) + (long long)(float)scaled;
}

KERNEL(unsigned_index) { *y = (x - back)[(unsigned)a + (unsigned)b]; }

KERNEL(long_index) {
  long long sum = 0;
#pragma unroll
  for (int row = 0; row < 4; ++row) sum += (x - back * row)[(long long)row * a + b];
  *y = sum;
}

KERNEL(distance) { *y = x[(int)((unsigned)a - (unsigned)b)]; }

KERNEL(unsigned_counter) {
  long long sum = 0;
  for (unsigned i = a; i < (unsigned)b; ++i) sum += (x - back)[i];
  *y = sum;
}

// The second loop looks like the first one's remainder, and is that until the index reaches 256.
KERNEL(false_remainder) {
  long long sum = 0;
  int i = 0;
#pragma unroll 1
  for (; i < (a & ~1); i += 2) sum += x[i % 256], sum += x[(i + 1) % 256];
#pragma unroll 1
  for (int left = a & 1; left != 0; --left) sum += x[i++];
  *y = sum;
}

KERNEL(past_an_unsigned) { *y = (x - back + (unsigned)a)[256]; }
