#pragma once

#include <cstdint>

// What the front end refuses, so that no later stage meets a runaway program. docs/language.md
// lists these for users.
namespace tctune::lang {

inline constexpr int kMaxSourceBytes = 4 << 20;  // as UTF-8, before and after template expansion
inline constexpr int kMaxTokens = 1'000'000;
inline constexpr int kMaxNameLength = 1024;
inline constexpr int kMaxNesting = 256;  // parentheses, calls, prefix operators and ?:
inline constexpr int kMaxStatements = 20'000;
inline constexpr int kMaxParameters = 4'096;  // inputs, and outputs likewise
inline constexpr int kMaxRank = 16;
inline constexpr int kMaxIndices = 32;  // in one statement

// These count an expression as a tree, with its bindings substituted and its conversions explicit.
inline constexpr int kMaxDepth = 1'000;
inline constexpr int kMaxExpressionTerms = 20'000;
inline constexpr int kMaxProgramTerms = 1'000'000;

inline constexpr int64_t kMaxDimension = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;
inline constexpr int64_t kMaxIterations = int64_t{1} << 60;  // of one statement

// Terms evaluated while solving and checking the subscripts that are not linear.
inline constexpr int64_t kMaxRangeWork = 30'000'000;
inline constexpr int kMaxWarnings = 100;

}  // namespace tctune::lang
