#include "tuner/emulator/ptx/lexer.h"

#include <algorithm>
#include <string>

#include "tuner/emulator/ptx/syntax.h"

namespace tctune::emulator::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

}  // namespace

Token Lexer::next() {
  const Token previous = token_;
  skip_blanks();
  const size_t start = position_;
  token_.line = line_;
  token_.kind = scan();
  token_.text = text_.substr(start, position_ - start);
  return previous;
}

bool Lexer::accept(std::string_view text) {
  if (token_.text != text) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail("'" + std::string(text) + "'");
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view description) {
  if (token_.kind != kind) fail(description);
  return next().text;
}

void Lexer::fail(std::string_view expected) const {
  std::string found(token_.text.substr(0, 40));
  std::replace_if(
      found.begin(), found.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  found = token_.kind == Token::kEnd ? "the end of the text" : "'" + found + "'";
  throw_malformed(token_.line, "expected " + std::string(expected) + " but found " + found);
}

void Lexer::skip_past(std::string_view end) {
  const size_t found = text_.find(end, position_);
  const size_t stop = found == std::string_view::npos ? text_.size() : found + end.size();
  line_ += std::count(text_.begin() + position_, text_.begin() + stop, '\n');
  position_ = stop;
}

void Lexer::skip_blanks() {
  while (true) {
    if (at() == ' ' || at() == '\t' || at() == '\r' || at() == '\n') {
      line_ += at() == '\n';
      ++position_;
    } else if (at() == '/' && (at(1) == '/' || at(1) == '*')) {
      const std::string_view end = at(1) == '/' ? "\n" : "*/";
      position_ += 2;
      skip_past(end);
    } else {
      return;
    }
  }
}

Token::Kind Lexer::scan() {
  const char first = at();
  if (first == '\0') return Token::kEnd;  // NVRTC's output includes its terminator
  ++position_;
  if (first == '"') {
    skip_past("\"");
    return Token::kString;
  }
  if (is_digit(first)) {
    const bool decimal = first != '0' || !is_word(at()) || at() == 'e';
    while (is_word(at()) || at() == '.') {
      const bool signed_exponent = (at() == 'e' || at() == 'E') && (at(1) == '-' || at(1) == '+');
      position_ += decimal && signed_exponent ? 2 : 1;
    }
    return Token::kNumber;
  }
  if (first == '.' && is_word(at())) {
    while (is_word(at()) || (at() == ':' && at(1) == ':')) position_ += at() == ':' ? 2 : 1;
    return Token::kDotted;
  }
  if (is_word(first) || first == '%') {
    while (is_word(at())) ++position_;
    return Token::kWord;
  }
  return Token::kSymbol;
}

}  // namespace tctune::emulator::ptx
