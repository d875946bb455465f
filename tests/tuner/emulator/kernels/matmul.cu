// C = A * B for square float32 matrices whose side n is a multiple of 128, in three ways.

// A thread for each element. Blocks of 32 x 8.
KERNEL naive(const float* __restrict__ a, const float* __restrict__ b, float* c, int n) {
  const int row = blockIdx.y * 8 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

// Tiles in shared memory. Blocks of 32 x 32.
KERNEL staged(const float* __restrict__ a, const float* __restrict__ b, float* c, int n) {
  __shared__ float a_tile[32][32], b_tile[32][32];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 32 + y, column = blockIdx.x * 32 + x;
  float sum = 0;
  for (int start = 0; start < n; start += 32) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 32; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

// A 128 x 128 tile for each block of 256 threads, and 8 x 8 sums in each thread's registers.
KERNEL __launch_bounds__(256)
    tiled(const float* __restrict__ a, const float* __restrict__ b, float* c, int n) {
  __shared__ __align__(16) float a_tile[8][132], b_tile[8][128];
  const int t = threadIdx.x, x = t % 16 * 4, y = t / 16 * 4;
  a += (blockIdx.y * 128 + t / 2) * n + t % 2 * 4;
  b += t / 32 * n + blockIdx.x * 128 + t % 32 * 4;
  float sums[8][8] = {};
  for (int start = 0; start < n; start += 8) {
    const float4 part = *(const float4*)(a + start);
    a_tile[t % 2 * 4 + 0][t / 2] = part.x;
    a_tile[t % 2 * 4 + 1][t / 2] = part.y;
    a_tile[t % 2 * 4 + 2][t / 2] = part.z;
    a_tile[t % 2 * 4 + 3][t / 2] = part.w;
    *(float4*)&b_tile[t / 32][t % 32 * 4] = *(const float4*)(b + start * n);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      __align__(16) float left[8], right[8];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        *(float4*)&left[4 * half] = *(const float4*)&a_tile[k][y + 64 * half];
        *(float4*)&right[4 * half] = *(const float4*)&b_tile[k][x + 64 * half];
      }
#pragma unroll
      for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] += left[i / 8] * right[i % 8];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const float* four = &sums[i / 2][i % 2 * 4];
    const int row = blockIdx.y * 128 + y + i / 8 * 64 + i / 2 % 4;
    *(float4*)(c + row * n + blockIdx.x * 128 + x + i % 2 * 64) = {four[0], four[1], four[2],
                                                                   four[3]};
  }
}
