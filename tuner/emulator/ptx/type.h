#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tctune::emulator {

// clang-format off
enum class Type : uint8_t {
  kPred,
  kB8, kB16, kB32, kB64,
  kU8, kU16, kU32, kU64,
  kS8, kS16, kS32, kS64,
  kF16, kF16x2, kBf16, kBf16x2, kTf32, kF32, kF64,
};

inline constexpr std::array<std::string_view, 20> kTypeNames = {
  "pred",
  "b8", "b16", "b32", "b64",
  "u8", "u16", "u32", "u64",
  "s8", "s16", "s32", "s64",
  "f16", "f16x2", "bf16", "bf16x2", "tf32", "f32", "f64",
};

inline constexpr std::array<uint8_t, 20> kTypeBytes = {
  0,
  1, 2, 4, 8,
  1, 2, 4, 8,
  1, 2, 4, 8,
  2, 4, 2, 4, 4, 4, 8,
};
// clang-format on

constexpr uint32_t bytes_of(Type type) { return kTypeBytes[static_cast<int>(type)]; }
constexpr bool is_signed(Type type) { return type >= Type::kS8 && type <= Type::kS64; }
constexpr bool is_integer(Type type) { return type >= Type::kB8 && type <= Type::kS64; }
constexpr bool is_float(Type type) { return type >= Type::kF16; }
constexpr bool is_half(Type type) { return type >= Type::kF16 && type <= Type::kBf16x2; }
constexpr bool is_packed(Type type) { return type == Type::kF16x2 || type == Type::kBf16x2; }
constexpr bool is_brain(Type type) { return type == Type::kBf16 || type == Type::kBf16x2; }

constexpr std::optional<Type> type_named(std::string_view name) {
  for (size_t index = 0; index < kTypeNames.size(); ++index) {
    if (kTypeNames[index] == name) return static_cast<Type>(index);
  }
  return std::nullopt;
}

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kConst, kParam, kRegister };

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace tctune::emulator
