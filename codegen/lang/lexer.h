#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "codegen/lang/source.h"

namespace tctune::lang {

enum class TokenKind : uint8_t { kWord, kInteger, kReal, kPunctuation, kEnd };

struct Token {
  TokenKind kind = TokenKind::kEnd;
  int offset = 0;
  std::string_view text;  // part of Source::code()
  double value = 0;       // of a number: an int32 or a float32, exactly
};

// The last token is kEnd.
std::vector<Token> tokenize(const Source& source);

}  // namespace tctune::lang
