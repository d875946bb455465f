// Kernels for the tests of the runtime, the stand-in driver and the GPU executor.

extern "C" __global__ void __launch_bounds__(128)
    affine(const float* x, float* y, int count, float scale, long long shift) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) y[index] = scale * x[index] + static_cast<float>(shift);
}

// Each block of 64 threads adds up 64 elements.
extern "C" __global__ void block_sums(const float* x, float* sums) {
  __shared__ float values[64];
  values[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
  for (int half = 32; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] += values[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = values[0];
}

// One block, through `count` floats of dynamic shared memory.
extern "C" __global__ void reverse(const float* x, float* y, int count) {
  extern __shared__ float staged[];
  for (int index = threadIdx.x; index < count; index += blockDim.x) staged[index] = x[index];
  __syncthreads();
  for (int index = threadIdx.x; index < count; index += blockDim.x) {
    y[index] = staged[count - 1 - index];
  }
}

extern "C" __global__ void poke(float* target, long long index) { target[index] = 0.25f; }
