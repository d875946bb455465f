// Correct kernels that look suspicious, or take unusual paths. Each has one block of 128 threads,
// and writes out[t].
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define T ((int)threadIdx.x)

KERNEL collatz(int* out) {
  int steps = 0;
  for (int n = T + 1; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
  out[T] = __activemask() == ~0u ? steps : -1;
}

struct Pair {
  int values[5];
  char tag;
};
__device__ __noinline__ int pick(const int* values, int index) { return values[index]; }
__device__ __noinline__ Pair rotate(Pair pair, int by) {
  Pair result;
  for (int i = 0; i < 5; ++i) result.values[i] = pick(pair.values, (i + by) % 5);
  result.tag = pair.tag - 1;
  return result;
}
KERNEL calls(int* out) {
  __shared__ int shared[128];
  shared[T] = 1000 * T;
  __syncthreads();
  Pair pair = {{0, 10, 20, 30, 40}, 0};
  if (T % 2) pair = rotate(pair, T);
  out[T] = pair.values[T % 3] + (signed char)pair.tag + pick(shared, 127 - T);
}

KERNEL early_return(int* out) {
  __shared__ int shared[128];
  out[T] = 0;
  if (T >= 40) return;
  shared[T] = T;
  __syncthreads();
  out[T] = shared[39 - T] + __popc(__ballot_sync(~0u, 1));
}

KERNEL same_value(int* out) {
  __shared__ int flag, sums[4];
  flag = 7;
  sums[T / 32] = __reduce_add_sync(~0u, T);
  const int own = sums[T / 32];
  __syncthreads();
  out[T] = flag + own + sums[0];
}

KERNEL warp_exchange(int* out) {
  __shared__ short shared[128];
  int value = T;
  for (int round = 0; round < 3; ++round) {
    shared[T] = value;
    if (T % 2) {
      asm volatile("bar.warp.sync -1; // odd lanes" ::: "memory");
    } else {
      asm volatile("bar.warp.sync -1; // even lanes" ::: "memory");
    }
    value = shared[T ^ 1 << round];
    __syncwarp();
  }
  out[T] = value;
}

// The compiler loads all 16 bytes, of which the last four are never written.
KERNEL widened_load(int* out) {
  __shared__ __align__(16) int shared[128][4];
  for (int i = 0; i < 3; ++i) shared[T][i] = T + i;
  __syncthreads();
  int x, y, z, w;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "r"((int)__cvta_generic_to_shared(shared[127 - T])));
  out[T] = x + y + z;
}

KERNEL named_barriers(int* out) {
  __shared__ int shared[64];
  const int barrier = 1 + T / 32 % 2;
  if (T >= 64) {
    shared[T - 64] = T;
    asm volatile("bar.arrive %0, 64;" ::"r"(barrier) : "memory");
    out[T] = 0;
  } else {
    asm volatile("bar.sync %0, 64;" ::"r"(barrier) : "memory");
    out[T] = shared[T];
  }
}

KERNEL locked_counter(int* out) {
  __shared__ int lock;
  __shared__ volatile int counter;
  if (T == 0) lock = counter = 0;
  __syncthreads();
  if (T % 16 == 0) {
    while (atomicCAS(&lock, 0, 1) != 0) continue;
    counter = counter + T;
    atomicExch(&lock, 0);
  }
  const int odd = __syncthreads_count(T % 2);
  out[T] = counter + odd;
}

KERNEL halves(int* out) {
  const __half2 pair =
      __hfma2(__floats2half2_rn(T, 1), __float2half2_rn(2), __floats2half2_rn(1, T));
  const __nv_bfloat16 brain =
      __hmax(__int2bfloat16_rn(T) * __float2bfloat16(2), __float2bfloat16(9));
  const __half quotient = __hdiv(__low2half(pair), __float2half(0.5f)) * hexp(__float2half(0));
  out[T] = __half2int_rn(quotient) + (int)__high2float(pair) + __bfloat162int_rz(brain);
}

__device__ int offsets[3] = {5, 6, 7};
__constant__ long long factor = 3;
KERNEL module_variables(int* out) { out[T] = ((__int128)offsets[T % 3] << 70) / factor >> 68; }
