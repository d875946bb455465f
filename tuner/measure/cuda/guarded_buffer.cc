#include "tuner/measure/cuda/guarded_buffer.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "codegen/runtime/driver.h"

namespace tctune::measure::cuda {
namespace {

// A multiple of 256, which keeps the tensor as aligned as the allocation.
constexpr int64_t kBandBytes = 64 << 10;
constexpr size_t kComparedAtOnce = 8 << 20;

std::vector<std::byte> noise(uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<std::byte> bytes(kBandBytes);
  // Never 0 or 255, the likeliest bytes of a stray write.
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(1 + random() % 254);
  return bytes;
}

}  // namespace

GuardedBuffer::GuardedBuffer(const runtime::Driver& driver, size_t bytes,
                             std::vector<std::byte> band)
    : driver_(driver),
      size_(bytes),
      band_(std::move(band)),
      memory_(bytes + 2 * kBandBytes, driver) {
  upload(-kBandBytes, band_);
  upload(static_cast<int64_t>(size_), band_);
}

GuardedBuffer::GuardedBuffer(const runtime::Driver& driver, std::span<const std::byte> contents)
    : GuardedBuffer(driver, contents.size(), std::vector(kBandBytes, std::byte{0xff})) {
  upload(0, contents);
}

GuardedBuffer::GuardedBuffer(const runtime::Driver& driver, size_t bytes, uint32_t seed)
    : GuardedBuffer(driver, bytes, noise(seed)) {}

runtime::DeviceAddress GuardedBuffer::address() const { return memory_.address() + kBandBytes; }

void GuardedBuffer::fill(std::byte value, runtime::Stream stream) const {
  driver_.check(driver_.fill_async(address(), std::to_integer<uint8_t>(value), size_, stream),
                "filling a buffer");
}

void GuardedBuffer::upload(int64_t offset, std::span<const std::byte> bytes) const {
  driver_.check(driver_.copy_to_device(address() + offset, bytes.data(), bytes.size()),
                "copying to the GPU");
}

void GuardedBuffer::download(std::span<std::byte> destination) const {
  driver_.check(driver_.copy_to_host(destination.data(), address(), destination.size()),
                "copying from the GPU");
}

std::optional<int64_t> GuardedBuffer::find_overrun() const {
  if (const auto after = compare(static_cast<int64_t>(size_), band_)) return after;
  return compare(-kBandBytes, band_);
}

std::optional<int64_t> GuardedBuffer::find_change(std::span<const std::byte> expected) const {
  return compare(0, expected);
}

std::optional<int64_t> GuardedBuffer::compare(int64_t offset,
                                              std::span<const std::byte> expected) const {
  std::vector<std::byte> found(std::min(expected.size(), kComparedAtOnce));
  while (!expected.empty()) {
    const size_t count = std::min(expected.size(), found.size());
    driver_.check(driver_.copy_to_host(found.data(), address() + offset, count),
                  "copying from the GPU");
    if (std::memcmp(found.data(), expected.data(), count) != 0) {
      return offset + (std::ranges::mismatch(found, expected).in1 - found.begin());
    }
    offset += static_cast<int64_t>(count);
    expected = expected.subspan(count);
  }
  return std::nullopt;
}

}  // namespace tctune::measure::cuda
