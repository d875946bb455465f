#pragma once

#include <cstdint>
#include <string_view>

namespace tctune::emulator::ptx {

struct Token {
  enum Kind : uint8_t { kEnd, kWord, kDotted, kNumber, kString, kSymbol };
  Kind kind = kEnd;
  std::string_view text;  // with its dot, if it has one
  int line = 1;
};

// Splits PTX into tokens, one ahead. "ld.global.f32" is a word and two dotted tokens.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { next(); }

  const Token& peek() const { return token_; }
  Token next();

  // Consumes the next token if it is `text`.
  bool accept(std::string_view text);
  // These throw Fault on any other token.
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void fail(std::string_view expected) const;

 private:
  char at(size_t ahead = 0) const {
    return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
  }
  void skip_blanks();
  void skip_past(std::string_view end);
  Token::Kind scan();

  std::string_view text_;
  size_t position_ = 0;
  int line_ = 1;
  Token token_;
};

}  // namespace tctune::emulator::ptx
