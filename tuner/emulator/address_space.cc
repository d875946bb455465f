#include "tuner/emulator/address_space.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "tuner/emulator/ptx/type.h"

namespace tctune::emulator {
namespace {

// No 32-bit index into elements of up to 16 bytes reaches from one buffer to the next.
constexpr uint64_t kGap = uint64_t{1} << 36;

}  // namespace

uint64_t AddressSpace::map(std::string name, std::span<std::byte> bytes, Access access,
                           uint64_t alignment) {
  if (!std::has_single_bit(alignment) || alignment >= kGap) {
    throw std::invalid_argument("the alignment of " + name + " is no usable power of two");
  }
  uint64_t start = next_address_;
  if (!buffers_.empty()) {
    const Buffer& last = buffers_.rbegin()->second;
    start = std::max(start, round_up(last.address + last.bytes.size(), kGap) + kGap);
  }
  map_at({std::move(name), start + alignment, bytes, access});
  next_address_ = start + kGap;
  return start + alignment;
}

uint64_t AddressSpace::map_read_only(std::string name, std::span<const std::byte> bytes,
                                     uint64_t alignment) {
  return map(std::move(name), {const_cast<std::byte*>(bytes.data()), bytes.size()},
             Access::kReadOnly, alignment);
}

void AddressSpace::map_at(Buffer buffer) {
  const uint64_t address = buffer.address;
  const uint64_t size = std::max<uint64_t>(buffer.bytes.size(), 1);
  if (address == 0 || address >= kReservedAddresses || size > kReservedAddresses - address) {
    throw std::invalid_argument(buffer.name + " would lie at a reserved address");
  }
  const auto next = buffers_.lower_bound(address);
  if (find(address) != nullptr || (next != buffers_.end() && next->first < address + size)) {
    throw std::invalid_argument(buffer.name + " would overlap another buffer");
  }
  buffers_.emplace(address, std::move(buffer));
}

bool AddressSpace::unmap(uint64_t address) { return buffers_.erase(address) > 0; }

const Buffer* AddressSpace::find(uint64_t address) const {
  const auto next = buffers_.upper_bound(address);
  if (next == buffers_.begin()) return nullptr;
  const Buffer& buffer = std::prev(next)->second;
  return address - buffer.address < buffer.bytes.size() ? &buffer : nullptr;
}

}  // namespace tctune::emulator
