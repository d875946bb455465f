// Faulty kernels. Each has one block of 64 threads, 64 floats in and out, and n = 64.

#define T ((int)threadIdx.x)
#define FAULTY(name) KERNEL name(const float* in, float* out, int n)

__device__ void copy_later(float* target, const float* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(
                   (int)__cvta_generic_to_shared(target)),
               "l"(source)
               : "memory");
}

FAULTY(overrun) { out[T + 1] = in[T]; }
FAULTY(underrun) { out[T] = in[T - n / 64]; }
FAULTY(null_pointer) { out[T] = ((const float*)(size_t)(n - 64))[T]; }
FAULTY(misaligned) {
  out[T] = ((const float2*)(in + n / 64))[T / 4].x * ((const float2*)(in + n / 64))[T / 4].y;
}
FAULTY(input_write) { ((float*)in)[T] = 0; }

FAULTY(shared_overrun) {
  __shared__ float first[64], second[64];
  second[T] = in[T];
  __syncthreads();
  first[T + n / 64] = 1;
  __syncthreads();
  out[T] = first[T] + second[63 - T];
}
FAULTY(shared_misaligned) {
  __shared__ float tile[65];
  *(float*)((char*)tile + 4 * T + n / 32) = in[T];
  __syncthreads();
  out[T] = tile[1];
}
FAULTY(dynamic_overrun) {
  extern __shared__ float dynamic[];
  dynamic[T] = in[T];
}
FAULTY(local_overrun) {
  float values[8];
  for (int i = 0; i < n; ++i) values[i] = in[i];
  out[T] = values[T % 8];
}
FAULTY(unwritten) {
  __shared__ float tile[64];
  if (T < 60) tile[T] = in[T];
  __syncthreads();
  out[T] = tile[63 - T];
}
FAULTY(read_after_write) {
  __shared__ float tile[64];
  tile[T] = in[T];
  __syncwarp();
  out[T] = tile[T % 32];
}
FAULTY(read_after_write_in_warp) {
  __shared__ float tile[64];
  tile[T] = in[T];
  out[T] = tile[T ^ 1];
}
FAULTY(write_after_read) {
  __shared__ float tile[64];
  tile[T] = in[T];
  __syncthreads();
  out[T] = tile[63];
  __syncwarp();
  tile[T] = -in[T];
}
FAULTY(write_after_write) {
  __shared__ float last;
  last = in[T];
  __syncthreads();
  out[T] = last;
}
FAULTY(atomic_and_plain) {
  __shared__ int count;
  if (T == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  out[T] = count;
}
FAULTY(missing_wait) {
  __shared__ float tile[2][64];
  copy_later(&tile[0][T], in + T);
  copy_later(&tile[1][T], in + T);
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  out[T] = tile[n / 64][T];
}
FAULTY(wait_without_barrier) {
  __shared__ float tile[64];
  copy_later(&tile[T], in + T);
  __syncthreads();
  asm volatile("cp.async.wait_all;" ::: "memory");
  out[T] = tile[T ^ 1];
}
FAULTY(copy_over_readers) {
  __shared__ float tile[64];
  tile[T] = in[T];
  __syncthreads();
  out[T] = tile[T ^ 1];
  copy_later(&tile[T], in);
}
FAULTY(divergent_barrier) {
  for (int i = T; i < n + 8; i += 64) __syncthreads();
  out[T] = 0;
  __syncthreads();
}
FAULTY(partial_shuffle) {
  if (T < 16) out[T] = __shfl_xor_sync(~0u, in[T], 1);
  __syncthreads();
}
FAULTY(wrong_members) { out[T] = __shfl_xor_sync(0xffff, in[T], 1); }
FAULTY(short_barrier) { asm volatile("bar.sync 1, 96;"); }
FAULTY(endless) {
  while (*(const volatile float*)in != 12345) out[T] += 1;
}
FAULTY(assertion) { assert(T < n - 1); }
