#include "tuner/measure/ptx_signature.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace tctune::measure {
namespace {

// Words and single marks, without comments and strings. A dot starts a new word.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { advance(); }

  // Empty at the end.
  std::string_view peek() const { return current_; }

  std::string_view take() {
    const std::string_view token = current_;
    advance();
    return token;
  }

  bool accept(std::string_view token) { return current_ == token && !take().empty(); }

 private:
  static bool is_letter(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%';
  }

  bool skip_between(std::string_view open, std::string_view close) {
    if (!rest_.starts_with(open)) return false;
    const size_t end = rest_.find(close, open.size());
    rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + close.size());
    return true;
  }

  void advance() {
    do {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    } while (skip_between("//", "\n") || skip_between("/*", "*/") || skip_between("\"", "\""));
    size_t length = std::min<size_t>(1, rest_.size());
    if (length > 0 && (rest_[0] == '.' || is_letter(rest_[0]))) {
      while (length < rest_.size() && is_letter(rest_[length])) ++length;
    }
    current_ = rest_.substr(0, length);
    rest_.remove_prefix(length);
  }

  std::string_view rest_;
  std::string_view current_;
};

// 0 for anything but a number that fits 16 bits, which keeps products of them in range.
int64_t number_of(std::string_view word) {
  uint16_t value = 0;
  std::from_chars(word.data(), word.data() + word.size(), value);
  return value;
}

KernelParameter read_parameter(Tokens& tokens) {
  KernelParameter parameter;
  while (!tokens.peek().empty() && tokens.peek() != "," && tokens.peek() != ")") {
    const std::string_view word = tokens.take();
    if (word.size() > 2 && word[0] == '.' && number_of(word.substr(2)) > 0) {
      parameter = {number_of(word.substr(2)) / 8, word[1]};
    } else if (word == "[") {
      parameter.size = std::min(parameter.size * number_of(tokens.take()), int64_t{1} << 32);
    }
  }
  return parameter;
}

std::vector<int64_t> read_block(Tokens& tokens) {
  std::vector<int64_t> block;
  do {
    block.push_back(number_of(tokens.take()));
  } while (tokens.accept(","));
  block.resize(3, 1);
  return block;
}

KernelSignature read_heading(Tokens& tokens) {
  KernelSignature kernel;
  if (tokens.accept("(") && !tokens.accept(")")) {
    do {
      kernel.parameters.push_back(read_parameter(tokens));
    } while (tokens.accept(","));
  }
  while (!tokens.peek().empty() && tokens.peek() != "{" && tokens.peek() != ";") {
    const std::string_view word = tokens.take();
    if (word == ".reqntid") kernel.required_block = read_block(tokens);
    if (word == ".maxntid") {
      const std::vector<int64_t> block = read_block(tokens);
      kernel.most_threads = block[0] * block[1] * block[2];
    }
  }
  return kernel;
}

}  // namespace

std::map<std::string, KernelSignature> read_signatures(std::string_view ptx) {
  std::map<std::string, KernelSignature> kernels;
  for (Tokens tokens(ptx); !tokens.peek().empty();) {
    if (tokens.take() != ".entry") continue;
    const std::string name(tokens.take());
    kernels[name] = read_heading(tokens);
  }
  return kernels;
}

}  // namespace tctune::measure
