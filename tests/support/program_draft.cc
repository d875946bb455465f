#include "tests/support/program_draft.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tctune::testing {

ProgramDraft::ProgramDraft(uint64_t seed) : random_(seed), aligned_(chance(25)) {}

Axes ProgramDraft::shuffled(Axes axes) {
  for (size_t count = axes.size(); count > 1; --count)
    std::swap(axes[count - 1], axes[below(count)]);
  return axes;
}

Axes ProgramDraft::some_of(const Axes& axes) {
  Axes chosen;
  for (const int axis : axes) {
    if (chance(70)) chosen.push_back(axis);
  }
  return chance(30) ? shuffled(chosen) : chosen;
}

std::string ProgramDraft::float_type() {
  return chance(60) ? "float" : one_of({"half", "bfloat16", "double"});
}

std::string ProgramDraft::integer_type() {
  return one_of(
      {"int32", "int32", "int8", "int16", "int64", "uint8", "uint16", "uint32", "uint64"});
}

int ProgramDraft::new_axis(int64_t extent) {
  extents_.push_back(extent);
  return static_cast<int>(extents_.size()) - 1;
}

Axes ProgramDraft::new_axes(int count, int64_t& room) {
  Axes axes;
  for (int made = 0; made < count; ++made) {
    std::vector<int64_t> offered = {1,  2,  3,  4,  5,  7,  9,  13,  16,
                                    17, 31, 33, 37, 64, 65, 67, 130, 257};
    if (aligned_ && room >= 8) offered = {8, 8, 16, 16, 24, 32, 40, 64, 72, 128};
    std::erase_if(offered, [&](int64_t extent) { return extent > std::max<int64_t>(room, 2); });
    axes.push_back(new_axis(offered[below(offered.size())]));
    room /= extents_.back();
  }
  return axes;
}

std::string ProgramDraft::index(int axis) { return fmt::format("i{}", axis); }

std::string ProgramDraft::use(int axis) {
  used_.insert(axis);
  return index(axis);
}

std::string ProgramDraft::size_name(int axis) {
  return sizes_.emplace(fmt::format("N{}", axis), extents_[axis]).first->first;
}

std::string ProgramDraft::new_size(int64_t value) {
  if (chance(20)) return std::to_string(value);
  return sizes_.emplace(fmt::format("M{}", sizes_.size()), value).first->first;
}

std::string ProgramDraft::declare(const std::string& type,
                                  const std::vector<std::string>& dimensions,
                                  const std::vector<std::string>& subscripts) {
  const std::string name = fmt::format("x{}", inputs_.size());
  inputs_.push_back(fmt::format("{}({}) {}", type, fmt::join(dimensions, ", "), name));
  return fmt::format("{}({})", name, fmt::join(subscripts, ", "));
}

DraftTensor ProgramDraft::new_input(const std::string& type, const Axes& axes) {
  const std::string read = input(type, axes);
  return {read.substr(0, read.find('(')), axes};
}

std::string ProgramDraft::input(const std::string& type, const Axes& axes) {
  return window(type, axes, {}, {});
}

std::string ProgramDraft::window(const std::string& type, const Axes& plain, const Axes& sliding,
                                 const Axes& taps) {
  std::vector<std::string> dimensions;
  std::vector<std::string> subscripts;
  std::vector<std::string> guards;
  const bool padded = chance(35);
  for (size_t position = 0; position < sliding.size(); ++position) {
    const int stride = chance(60) ? 1 : 2 + below(2);
    const int dilation = chance(80) ? 1 : 2;
    int64_t length =
        stride * (extent(sliding[position]) - 1) + dilation * (extent(taps[position]) - 1) + 1;
    std::string subscript = fmt::format("{} * {} + {} * {}", stride, use(sliding[position]),
                                        dilation, use(taps[position]));
    pins_.emplace(taps[position], 0);
    if (padded) {
      length = std::max<int64_t>(1, length - 2);
      subscript += " - 1";
      guards.push_back(fmt::format("{0} >= 0 && {0} < {1}", subscript, length));
      pins_.emplace(sliding[position], 0);
    } else {
      length += below(stride);  // a partial window, which is dropped
      inferable_.insert(sliding[position]);
    }
    dimensions.push_back(new_size(length));
    subscripts.push_back(subscript);
  }
  const bool channels_last = chance(40);
  for (size_t position = 0; position < plain.size(); ++position) {
    const auto at = static_cast<int>(
        channels_last && position + 1 == plain.size() ? dimensions.size() : position);
    dimensions.insert(dimensions.begin() + at, size_name(plain[position]));
    subscripts.insert(subscripts.begin() + at, use(plain[position]));
    inferable_.insert(plain[position]);
  }
  std::string read = declare(type, dimensions, subscripts);
  if (guards.empty()) return read;
  return fmt::format("({} ? {} : {}(0))", fmt::join(guards, " && "), read, type);
}

// A read whose first subscript is gathered, reversed, shifted, divided, wrapped or clamped.
std::string ProgramDraft::odd_read(const std::string& type, const Axes& scope) {
  const Axes axes = shuffled(scope);
  const int axis = axes.front();
  int64_t length = 1 + below(11);
  std::string subscript = use(axis);
  pins_.emplace(axis, 0);
  switch (below(7)) {
    case 0:
      subscript = input(one_of({"int32", "int32", "int64", "uint8"}), some_of(scope));
      break;
    case 1:
      subscript = fmt::format("max(min({}, {}), 0)", input("int32", {axis}), length - 1);
      break;
    case 2:
      length = extent(axis);
      subscript = fmt::format("{} - {}", length - 1, subscript);
      break;
    case 3:
      subscript += fmt::format(" + {}", length);
      length += extent(axis);
      break;
    case 4:
      length = (extent(axis) + 2) / 3;
      subscript += " / 3";
      break;
    case 5:
      subscript = fmt::format("({} - 2) % {}", subscript, length);
      break;
    default:
      subscript = fmt::format("min(max({} - 1, 0), {})", subscript, length - 1);
  }
  if (axes.size() == 1 || chance(30)) return declare(type, {new_size(length)}, {subscript});
  return declare(type, {new_size(length), size_name(axes[1])}, {subscript, use(axes[1])});
}

std::string ProgramDraft::spell(const DraftTensor& tensor) {
  std::vector<std::string> indices(tensor.axes.size());
  std::ranges::transform(tensor.axes, indices.begin(), index);
  return indices.empty() ? tensor.name
                         : fmt::format("{}({})", tensor.name, fmt::join(indices, ", "));
}

std::string ProgramDraft::element(const DraftTensor& tensor) {
  read_.insert(tensor.name);
  used_.insert(tensor.axes.begin(), tensor.axes.end());
  inferable_.insert(tensor.axes.begin(), tensor.axes.end());
  return spell(tensor);
}

std::string ProgramDraft::leaf(const Axes& scope, bool is_float) {
  std::vector<DraftTensor> earlier = written_;
  std::erase_if(earlier, [&](const DraftTensor& tensor) {
    return tensor.is_float != is_float || !std::ranges::all_of(tensor.axes, [&](int axis) {
             return std::ranges::count(scope, axis) > 0;
           });
  });
  if (!earlier.empty() && chance(55)) return element(earlier[below(earlier.size())]);
  const std::string type = is_float ? float_type() : integer_type();
  if (!scope.empty() && chance(20)) return odd_read(type, scope);
  return input(type, chance(50) ? scope : some_of(scope));
}

std::string ProgramDraft::bind(const std::string& value) {
  std::string name = fmt::format("v{}", bindings_.size());
  bindings_.push_back(name + " = " + value);
  return name;
}

std::string ProgramDraft::real(const Axes& scope, int depth) {
  if (depth == 0) return leaf(scope, true);
  const std::string first = real(scope, depth - 1);
  const int kind = below(10);
  if (kind < 2) {
    return fmt::format(
        fmt::runtime(one_of({"tanh({})", "erf({})", "fabs({})", "sin(tanh({}))", "exp(-fabs({}))",
                             "atan({})", "sqrt(fabs({}) + 0.5)", "rsqrt(fabs({}) + 1)",
                             "log(fabs({}) + 1.5)", "fmax({}, 0)", "pow(fabs({}) + 1, 0.25)",
                             "(-{})", "(0.375 * {})", "({} + 1e-3)", "({} / 3)"})),
        first);
  }
  if (kind == 2) return fmt::format("{}({})", one_of({"float", "float", "double"}), first);
  if (kind == 3) return fmt::format("({0} * {0})", bind(first));
  if (kind == 4) {
    const std::string whole = integer(scope, 1);
    return fmt::format("({} + {}({} % 7))", first, float_type(), whole);
  }
  const std::string second = real(scope, below(depth));
  if (kind == 5) return fmt::format("({} ? {} : {})", condition(scope, 1), first, second);
  return fmt::format(fmt::runtime(one_of({"({} + {})", "({} - {})", "({} * {})", "({} * {})",
                                          "min({}, {})", "fmax({}, {})", "({} / (fabs({}) + 1))",
                                          "hypot({}, {})", "fma({}, 0.5, {})"})),
                     first, second);
}

std::string ProgramDraft::integer(const Axes& scope, int depth) {
  if (depth == 0) return leaf(scope, false);
  // The first operand always reads a tensor, so that overflow wraps and is no error.
  const std::string first = integer(scope, depth - 1);
  std::string second;
  switch (below(8)) {
    case 0:
      return fmt::format("{}({})", integer_type(), first);
    case 1:
      return fmt::format("({} ? {} : -3)", condition(scope, 0), first);
    case 2:
      second = scope.empty() ? "2" : fmt::format("({} + 1)", use(scope[below(scope.size())]));
      break;
    case 3:
      second = one_of({"2", "3", "-5", "7"});
      break;
    case 4:
      second = fmt::format("int32({} * 8)", input(float_type(), some_of(scope)));
      break;
    default:
      second = integer(scope, below(depth));
  }
  return fmt::format(fmt::runtime(one_of({"({} + {})", "({} - {})", "({} * {})", "({} / {})",
                                          "({} % {})", "min({}, {})", "max({}, {})"})),
                     first, second);
}

std::string ProgramDraft::condition(const Axes& scope, int depth) {
  if (depth > 0 && chance(35)) {
    const std::string first = condition(scope, depth - 1);
    const std::string second = condition(scope, depth - 1);
    return fmt::format("({} {}{})", first, one_of({"&& ", "|| ", "&& !"}), second);
  }
  const std::string comparison = one_of({"<", "<=", ">", ">=", "==", "!="});
  const int kind = below(scope.empty() ? 3 : 5);
  if (kind == 0) return input("bool", some_of(scope));
  if (kind == 1)
    return fmt::format("({} {} 0.25)", input(float_type(), some_of(scope)), comparison);
  if (kind == 2) return fmt::format("({} {} 1)", integer(scope, 0), comparison);
  const std::string first = use(scope[below(scope.size())]);
  if (kind == 3) return fmt::format("({} % 3 {} 1)", first, comparison);
  return fmt::format("({} {} {})", first, comparison, use(scope[below(scope.size())]));
}

void ProgramDraft::start_late(int axis) { pins_[axis] = below(extent(axis)); }

DraftTensor ProgramDraft::write(const Axes& left, const std::string& assignment,
                                const std::string& value, bool is_float) {
  const DraftTensor tensor = {fmt::format("t{}", written_.size()), left, is_float};
  update(tensor, assignment, value);
  return written_.emplace_back(tensor);
}

void ProgramDraft::update(const DraftTensor& tensor, const std::string& assignment,
                          const std::string& value) {
  used_.insert(tensor.axes.begin(), tensor.axes.end());
  std::vector<std::string> clauses = std::exchange(bindings_, {});
  for (const int axis : used_) {
    if (inferable_.contains(axis) && !pins_.contains(axis)) continue;
    const std::string size = fmt::format("N{}", axis);
    clauses.push_back(fmt::format("{} in {}:{}", index(axis), pins_[axis],
                                  sizes_.contains(size) ? size : std::to_string(extent(axis))));
  }
  body_ += fmt::format("  {} {} {}{}{}\n", spell(tensor), assignment, value,
                       clauses.empty() ? "" : " where ", fmt::join(clauses, ", "));
  read_.erase(tensor.name);  // nothing has read this version
  used_.clear();
  inferable_.clear();
  pins_.clear();
}

std::string ProgramDraft::source() {
  std::vector<std::string> outputs;
  for (const DraftTensor& tensor : written_) {
    if (!read_.contains(tensor.name) || chance(20)) outputs.push_back(tensor.name);
  }
  return fmt::format("def random({}) -> ({}) {{\n{}}}\n", fmt::join(inputs_, ", "),
                     fmt::join(outputs, ", "), body_);
}

}  // namespace tctune::testing
