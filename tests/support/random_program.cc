#include "tests/support/random_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tests/support/program_draft.h"

namespace tctune::testing {
namespace {

Axes operator+(Axes left, const Axes& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Axes maybe_shuffled(ProgramDraft& draft, const Axes& axes, int percent) {
  return draft.chance(percent) ? draft.shuffled(axes) : axes;
}

// A bias, an activation, a cast or a further reduction, in place or not.
void add_epilogue(ProgramDraft& draft, const DraftTensor& result) {
  const int kind = draft.below(8);
  if (kind > 4) return;
  const std::string type = result.is_float ? "float" : "int32";
  if (kind == 0) return draft.update(result, "+=", draft.input(type, draft.some_of(result.axes)));
  const std::string element = draft.element(result);
  if (kind == 1) {
    draft.update(
        result, "=",
        fmt::format("max({} + {}, 0)", element, draft.input(type, draft.some_of(result.axes))));
  } else if (kind == 2) {
    draft.write(result.axes, "=", fmt::format("{}({} * 0.5)", draft.float_type(), element));
  } else if (kind == 3) {
    const std::string other = draft.input(draft.float_type(), result.axes);
    draft.write(maybe_shuffled(draft, result.axes, 40), "=",
                fmt::format("fabs({}) + {}", element, other));
  } else {
    const Axes kept = draft.some_of(result.axes);
    draft.write(kept, draft.one_of({"+=!", "max=!"}), element, result.is_float);
  }
}

void draft_contraction(ProgramDraft& draft) {
  int64_t room = 100'000;
  const auto axes = [&](int64_t most) {
    int64_t share = std::min(room, most);
    Axes made = draft.new_axes(draft.chance(20) ? 2 : 1, share);
    for (const int axis : made) room /= draft.extent(axis);
    return made;
  };
  const Axes batch = draft.chance(30) ? axes(5) : Axes{};
  const Axes reduced = axes(72);
  const Axes rows = axes(72);
  const Axes columns = draft.chance(90) ? axes(130) : Axes{};

  const bool is_float = draft.chance(88);
  const std::string type =
      is_float ? draft.one_of({"float", "float", "float", "half", "half", "bfloat16", "double"})
               : draft.one_of({"int32", "int8", "uint8", "int64"});
  const auto operand = [&](const Axes& free) {
    const Axes usual = draft.chance(50) ? batch + free + reduced : batch + reduced + free;
    return draft.input(type, maybe_shuffled(draft, usual, 20));
  };
  const std::string first = operand(rows);
  const std::string second = operand(columns);
  std::string assignment = "+=!";
  std::string value = fmt::format("{} * {}", first, second);
  const int kind = draft.below(10);
  if (kind == 0) {
    assignment = draft.one_of({"min=!", "max=!"});
    value = fmt::format("{} + {}", first, second);
  } else if (kind == 1) {
    value = fmt::format("{0} * {0}", draft.bind(fmt::format("{} - {}", first, second)));
  } else if (kind == 2) {
    value = fmt::format("max({}, 0) * {}", first, second);
  } else if (kind < 5) {
    value = fmt::format("{0}({1}) * {0}({2})", is_float ? "float" : "int32", first, second);
  }
  if (draft.chance(4)) draft.start_late(draft.chance(50) ? reduced[0] : rows[0]);
  DraftTensor result =
      draft.write(maybe_shuffled(draft, batch + rows + columns, 25), assignment, value, is_float);
  if (assignment != "+=!") return;  // a late start leaves infinities
  if (draft.chance(15) && !columns.empty()) {
    int64_t share = 16;
    const Axes next = draft.new_axes(1, share);
    const std::string weight = draft.input(type, next + columns);
    result =
        draft.write(batch + rows + next, "+=!", draft.element(result) + " * " + weight, is_float);
  }
  add_epilogue(draft, result);
}

void draft_rows(ProgramDraft& draft) {
  int64_t room = 600;
  const Axes row = draft.new_axes(draft.chance(25) ? 2 : 1, room);
  room = 40;
  const Axes outer = draft.new_axes(draft.chance(10) ? 0 : 1 + draft.below(2), room);
  const Axes all = maybe_shuffled(draft, outer + row, 20);
  const std::string type = draft.float_type();
  int64_t length = 1;
  for (const int axis : row) length *= draft.extent(axis);

  DraftTensor source = draft.new_input(type, all);
  if (draft.chance(30)) {
    const std::string bias = draft.input(type, row);
    source = draft.write(all, "=", draft.element(source) + " + " + bias);
  }
  const auto x = [&] { return fmt::format("float({})", draft.element(source)); };
  std::string value;
  const int kind = draft.below(4);
  if (kind < 2) {
    const DraftTensor peak = draft.write(outer, "max=!", x());
    const auto shifted = [&] { return fmt::format("{} - {}", x(), draft.element(peak)); };
    const DraftTensor norm = draft.write(outer, "+=!", fmt::format("exp({})", shifted()));
    value = fmt::format(fmt::runtime(kind == 0 ? "exp({}) / {}" : "{} - log({})"), shifted(),
                        draft.element(norm));
  } else if (kind == 2) {
    const DraftTensor mean = draft.write(outer, "+=!", fmt::format("{} / {}", x(), length));
    const auto centred = [&] {
      return draft.bind(fmt::format("{} - {}", x(), draft.element(mean)));
    };
    const DraftTensor variance =
        draft.write(outer, "+=!", fmt::format("{0} * {0} / {1}", centred(), length));
    if (draft.chance(25)) return;
    value = fmt::format("{} * rsqrt({} + 0.01)", centred(), draft.element(variance));
  } else {
    const DraftTensor scale =
        draft.write(outer, draft.one_of({"+=!", "max=!", "min=!"}), fmt::format("fabs({})", x()));
    value = fmt::format("{} / ({} + 1)", x(), draft.element(scale));
  }
  if (draft.chance(40))
    value = fmt::format("({}) * {}", value, draft.input(type, draft.chance(70) ? row : outer));
  if (draft.chance(15)) {
    draft.write(draft.chance(50) ? outer : row, "+=!", value);
  } else {
    draft.write(all, "=", fmt::format("{}({})", type, value));
  }
}

void draft_window(ProgramDraft& draft) {
  const int dimensions = 1 + draft.below(2);
  int64_t room = 200;
  const Axes places = draft.new_axes(dimensions, room);
  Axes taps;
  for (int made = 0; made < dimensions; ++made) taps.push_back(draft.new_axis(1 + draft.below(3)));
  room = 64;
  const Axes channels = draft.new_axes(1, room);
  const Axes filters = draft.new_axes(1, room);
  const Axes batch = draft.new_axes(draft.below(2), room);
  const std::string type = draft.float_type();
  const std::string image = draft.window(type, batch + channels, places, taps);
  const int kind = draft.below(4);
  const Axes depth = kind < 2 ? filters : channels;
  const Axes left = draft.chance(60) ? batch + depth + places : batch + places + depth;
  if (kind == 3)
    return add_epilogue(draft, draft.write(left, draft.one_of({"max=!", "min=!", "+=!"}), image));
  const Axes weights = kind < 2 ? filters + channels + taps : channels + taps;
  const std::string weight = draft.input(type, maybe_shuffled(draft, weights, 30));
  add_epilogue(draft, draft.write(left, "+=!", image + " * " + weight));
}

void add_mixed_statement(ProgramDraft& draft, const Axes& scope) {
  const Axes left = draft.chance(50) ? maybe_shuffled(draft, scope, 40) : draft.some_of(scope);
  std::string assignment = left.size() == scope.size()
                               ? "="
                               : draft.one_of({"+=!", "+=!", "+=", "*=!", "min=!", "max=!"});
  const int kind = draft.below(10);
  const bool is_float = kind < 6;
  std::string value = is_float   ? draft.real(scope, draft.below(4))
                      : kind < 9 ? draft.integer(scope, draft.below(4))
                                 : draft.condition(scope, 2);
  // Keeps a long product in range.
  if (is_float && assignment == "*=!") value = fmt::format("1 + 0.002 * tanh({})", value);
  if (is_float && assignment == "=" && draft.chance(25))
    value = fmt::format("{}({})", draft.float_type(), value);
  // Below a late start, a minimum or a maximum of floats is infinite.
  const bool stays_finite = !is_float || !assignment.starts_with('m');
  if (stays_finite && !left.empty() && draft.chance(12))
    draft.start_late(left[draft.below(left.size())]);
  const DraftTensor tensor = draft.write(left, assignment, value, is_float);
  if (!draft.chance(30)) return;

  assignment = draft.one_of({"=", "+=", "+=", "max=", "min="});
  const Axes reach = assignment == "=" ? left : scope;
  value = draft.input(is_float ? draft.float_type() : draft.integer_type(), draft.some_of(reach));
  if (assignment == "=") value = fmt::format("{} * 2 - {}", draft.element(tensor), value);
  if (!left.empty() && draft.chance(25)) draft.start_late(left[0]);
  draft.update(tensor, assignment, value);
}

void draft_mixed(ProgramDraft& draft) {
  int64_t room = 6'000;
  const Axes axes = draft.new_axes(1 + draft.below(4), room);
  const int statements = 1 + draft.below(4);
  for (int made = 0; made < statements; ++made) {
    add_mixed_statement(draft, draft.chance(70) ? axes : draft.some_of(axes));
  }
}

}  // namespace

RandomProgram random_program(uint64_t seed) {
  using enum ProgramFamily;
  constexpr std::array kFamilies = {kContraction, kMixed,       kRows,  kContraction, kMixed,
                                    kWindow,      kContraction, kMixed, kRows,        kMixed};
  return random_program(seed, kFamilies[seed % kFamilies.size()]);
}

RandomProgram random_program(uint64_t seed, ProgramFamily family) {
  // In the order of ProgramFamily.
  constexpr std::array kDrafters = {draft_contraction, draft_rows, draft_window, draft_mixed};
  ProgramDraft draft(seed);
  kDrafters.at(static_cast<size_t>(family))(draft);
  return {draft.source(), draft.sizes(), family};
}

}  // namespace tctune::testing
