struct Body {
  float position[3];
  float mass;
};

__global__ void weigh(const Body* bodies, float* weights, float gravity, int count) {
  int body = blockIdx.x * blockDim.x + threadIdx.x;
  if (body >= count) return;
  float moment = 0;
  for (int other = 0; other < count; ++other) moment += bodies[other].mass * bodies[other].position[2];
  weights[body] = moment * gravity;
}
