#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace tctune::emulator {

enum class Access { kReadOnly, kWritable };

// Host memory that kernels see at a device address.
struct Buffer {
  std::string name;  // for fault messages and statistics
  uint64_t address = 0;
  std::span<std::byte> bytes;
  Access access = Access::kWritable;
};

// Addresses from here up belong to the emulator: module globals, and the generic windows on
// shared and local memory.
inline constexpr uint64_t kReservedAddresses = uint64_t{0x7e} << 48;

// The global memory of a device. It owns no bytes: they must outlive their mapping, and may have
// any host alignment. It must not change while a launch uses it.
class AddressSpace {
 public:
  // Maps at a fresh address, far from every other buffer, and returns that address. It is a
  // multiple of `alignment`, a power of two, and of nothing larger, so that a kernel that assumes
  // more is caught.
  uint64_t map(std::string name, std::span<std::byte> bytes, Access access,
               uint64_t alignment = 256);
  uint64_t map_read_only(std::string name, std::span<const std::byte> bytes,
                         uint64_t alignment = 256);

  // Maps at the caller's address. Throws std::invalid_argument if the range is taken or reserved.
  void map_at(Buffer buffer);

  // Returns whether a buffer started at `address`.
  bool unmap(uint64_t address);

  // The buffer that holds the byte at `address`, or null.
  const Buffer* find(uint64_t address) const;

  // By address.
  const std::map<uint64_t, Buffer>& buffers() const { return buffers_; }

 private:
  std::map<uint64_t, Buffer> buffers_;
  uint64_t next_address_ = uint64_t{1} << 44;
};

}  // namespace tctune::emulator
