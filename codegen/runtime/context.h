#pragma once

#include <cstddef>
#include <cstdint>

// The driver's handle types, so that users of this header need no cuda.h.
struct CUctx_st;
struct CUstream_st;

namespace tctune::runtime {

struct Driver;

using Context = CUctx_st*;       // a CUcontext
using Stream = CUstream_st*;     // a CUstream or a cudaStream_t
using DeviceAddress = uint64_t;  // a CUdeviceptr

// libcuda.so.1, loaded on first use. Throws NoDriverError.
const Driver& system_driver();

// The calling thread's context. Throws ArgumentError if it has none.
Context current_context(const Driver& driver);

// Makes a context current on this thread until the scope ends.
class ContextScope {
 public:
  ContextScope(const Driver& driver, Context context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  const Driver& driver_;
};

// For programs that have no context yet. Holds a GPU's primary context, which the CUDA runtime and
// PyTorch share, and keeps it current on this thread. It is released at the end, never reset.
class PrimaryContext {
 public:
  // `ordinal` counts the GPUs that CUDA_VISIBLE_DEVICES leaves. Throws InputError past the last.
  explicit PrimaryContext(int ordinal = 0, const Driver& driver = system_driver());
  ~PrimaryContext();
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;

  Context context() const { return context_; }
  int device() const { return device_; }  // a CUdevice

 private:
  const Driver& driver_;
  int device_ = 0;
  Context context_ = nullptr;
};

// Device memory of the current context, aligned to 256 bytes. The context must outlive it.
class DeviceMemory {
 public:
  explicit DeviceMemory(size_t bytes, const Driver& driver = system_driver());
  ~DeviceMemory();
  DeviceMemory(DeviceMemory&& other) noexcept;
  DeviceMemory& operator=(DeviceMemory&&) = delete;

  DeviceAddress address() const { return address_; }
  size_t size() const { return size_; }

 private:
  const Driver& driver_;
  Context context_;
  DeviceAddress address_ = 0;
  size_t size_;
};

}  // namespace tctune::runtime
