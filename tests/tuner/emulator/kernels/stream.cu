// Kernels that touch each element once, in blocks of 256.

KERNEL scale(const float* __restrict__ x, float* y, int n) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}

KERNEL scale_by_four(const float4* __restrict__ x, float4* y, int n) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= n / 4) return;
  const float4 v = x[i];
  y[i] = {2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w};
}

KERNEL exponential(const float* __restrict__ x, float* y, int n) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i < n) y[i] = expf(x[i]) / (1 + fmaxf(x[i], 0));
}
