// Device memory, copies and fills.

#include <algorithm>
#include <cstring>

#include "tests/driver/machine.h"

namespace tctune::stand_in {

std::span<std::byte> Allocation::bytes() {
  if (contents.empty()) contents.assign(size, fill);
  return contents;
}

Allocation* find_allocation(CUdeviceptr address) {
  const auto after = machine().allocations.upper_bound(address);
  if (after == machine().allocations.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return address - allocation.address < allocation.size ? &allocation : nullptr;
}

}  // namespace tctune::stand_in

using namespace tctune::stand_in;

namespace {

// Above 32 bits, far from its neighbours, and aligned to the promised 256 bytes but no more.
CUdeviceptr fresh_address(size_t bytes) {
  constexpr CUdeviceptr kSpacing = CUdeviceptr{1} << 24;
  static CUdeviceptr next = CUdeviceptr{1} << 44;
  const CUdeviceptr address = next + 256;
  next += (bytes / kSpacing + 2) * kSpacing;
  return address;
}

Allocation& holder_of(CUdeviceptr address, size_t bytes) {
  Allocation* allocation = find_allocation(address);
  require(allocation != nullptr && bytes <= allocation->size - (address - allocation->address),
          CUDA_ERROR_INVALID_VALUE, "the range is not inside one allocation");
  return *allocation;
}

std::byte* host_copy_of(CUdeviceptr address, size_t bytes) {
  Allocation& allocation = holder_of(address, bytes);
  return allocation.bytes().data() + (address - allocation.address);
}

// Queues `work` on the range. Checks it again when it runs, since a graph may outlive the memory.
void transfer(Stream& stream, CUdeviceptr address, size_t bytes, std::function<void()> work) {
  if (bytes == 0) return;
  holder_of(address, bytes);
  const double rate = device_at(stream.context->device).model.bytes_per_us;
  enqueue(stream, {.work = [work = std::move(work), bytes, rate] {
            work();
            return static_cast<double>(bytes) / rate;
          }});
}

// The driver reads pageable memory before it returns, but the bytes reach the device in stream
// order.
void upload(Stream& stream, CUdeviceptr destination, const void* source, size_t bytes) {
  if (bytes == 0) return;
  holder_of(destination, bytes);
  std::string staged(&given(static_cast<const char*>(source)), bytes);
  transfer(stream, destination, bytes, [destination, staged = std::move(staged)] {
    std::memcpy(host_copy_of(destination, staged.size()), staged.data(), staged.size());
  });
}

void download(Stream& stream, void* destination, CUdeviceptr source, size_t bytes) {
  if (bytes > 0) given(static_cast<char*>(destination));
  transfer(stream, source, bytes,
           [=] { std::memcpy(destination, host_copy_of(source, bytes), bytes); });
}

void copy(Stream& stream, CUdeviceptr destination, CUdeviceptr source, size_t bytes) {
  if (bytes > 0) holder_of(source, bytes);
  transfer(stream, destination, bytes, [=] {
    std::memmove(host_copy_of(destination, bytes), host_copy_of(source, bytes), bytes);
  });
}

void fill_bytes(Stream& stream, CUdeviceptr address, unsigned char value, size_t bytes) {
  transfer(stream, address, bytes, [=] {
    Allocation& allocation = holder_of(address, bytes);
    if (bytes == allocation.size) {
      allocation.fill = std::byte{value};
      allocation.contents.clear();
    } else {
      std::memset(host_copy_of(address, bytes), value, bytes);
    }
  });
}

void fill_words(Stream& stream, CUdeviceptr address, unsigned int value, size_t count) {
  require(address % 4 == 0, CUDA_ERROR_INVALID_VALUE, "the address is not aligned to a word");
  transfer(stream, address, 4 * count, [=] {
    std::fill_n(reinterpret_cast<unsigned int*>(host_copy_of(address, 4 * count)), count, value);
  });
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return context_call([&](Context& context) {
    require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "the size is zero");
    require_no_strict_capture();
    size_t& used = device_at(context.device).used_bytes;
    require(bytes <= machine().memory_bytes - used, CUDA_ERROR_OUT_OF_MEMORY, "the device is full");
    given(address) = fresh_address(bytes);
    machine().allocations[*address] = {.context = &context, .address = *address, .size = bytes};
    used += bytes;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return context_call([&](Context&) {
    const Allocation* allocation = find_allocation(address);
    require(allocation != nullptr && allocation->address == address, CUDA_ERROR_INVALID_VALUE,
            "no allocation starts there");
    require_no_strict_capture();
    finish_all(*allocation->context);
    device_at(allocation->context->device).used_bytes -= allocation->size;
    machine().allocations.erase(address);
  });
}

CUresult cuMemGetInfo(size_t* available, size_t* total) {
  return context_call([&](Context& context) {
    given(total) = machine().memory_bytes;
    given(available) = *total - device_at(context.device).used_bytes;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* source, size_t bytes,
                           CUstream stream) {
  return context_call(
      [&](Context& context) { upload(stream_at(context, stream), destination, source, bytes); });
}

CUresult cuMemcpyHtoD(CUdeviceptr destination, const void* source, size_t bytes) {
  return context_call([&](Context& context) {
    finish_lane(context, nullptr);
    upload(context.default_stream, destination, source, bytes);
  });
}

CUresult cuMemcpyDtoHAsync(void* destination, CUdeviceptr source, size_t bytes, CUstream stream) {
  return context_call(
      [&](Context& context) { download(stream_at(context, stream), destination, source, bytes); });
}

CUresult cuMemcpyDtoH(void* destination, CUdeviceptr source, size_t bytes) {
  return context_call([&](Context& context) {
    download(context.default_stream, destination, source, bytes);
    finish_lane(context, nullptr);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t bytes,
                           CUstream stream) {
  return context_call(
      [&](Context& context) { copy(stream_at(context, stream), destination, source, bytes); });
}

CUresult cuMemcpyDtoD(CUdeviceptr destination, CUdeviceptr source, size_t bytes) {
  return cuMemcpyDtoDAsync(destination, source, bytes, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return context_call(
      [&](Context& context) { fill_bytes(stream_at(context, stream), address, value, count); });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t count) {
  return cuMemsetD8Async(address, value, count, nullptr);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned int value, size_t count, CUstream stream) {
  return context_call(
      [&](Context& context) { fill_words(stream_at(context, stream), address, value, count); });
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned int value, size_t count) {
  return cuMemsetD32Async(address, value, count, nullptr);
}

}  // extern "C"
