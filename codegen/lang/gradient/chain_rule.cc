#include "codegen/lang/gradient/chain_rule.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "codegen/lang/gradient/derivatives.h"

namespace tctune::lang::gradient {
namespace {

std::set<Formula> active_parts(const Formula& value, const std::vector<bool>& active) {
  std::set<Formula> parts;
  visit(value, [&](const Formula& part) {
    if (!is_float(part->type)) return;
    if (part->kind == Kind::kRead && active[part->integer]) parts.insert(part);
    for (size_t position = 0; position < part->operands.size(); ++position) {
      if (parts.contains(part[position]) && !is_flat(part, position)) parts.insert(part);
    }
  });
  return parts;
}

// The u of 1 + exp(u).
std::optional<Formula> logistic_exponent(const Formula& divisor) {
  if (!divisor.is("+")) return std::nullopt;
  for (const size_t position : {0, 1}) {
    const Formula& other = divisor[1 - position];
    const Formula& one = other->kind == Kind::kCast ? other[0] : other;
    if (divisor[position].is("exp") && (one == 1 || one == real(1))) return divisor[position][0];
  }
  return std::nullopt;
}

class ChainRule {
 public:
  ChainRule(const Source& source, const Formula& value, const Formula& result,
            const std::vector<bool>& active)
      : source_(source), value_(value), result_(result), active_(active_parts(value, active)) {}

  std::vector<std::pair<Formula, Shares>> run(Share gradient) {
    Formulas order;
    visit(value_, [&](const Formula& part) { order.push_back(part); });
    send(value_, std::move(gradient));
    for (size_t count = order.size(); count > 0; --count) {
      const Formula& part = order[count - 1];
      if (part->kind == Kind::kRead) continue;
      for (const Share& share : shares_[part]) pass_on(part, share);
    }
    std::vector<std::pair<Formula, Shares>> reads;
    for (const Formula& part : order) {
      if (part->kind == Kind::kRead && !shares_[part].empty()) {
        reads.emplace_back(part, shares_[part]);
      }
    }
    return reads;
  }

 private:
  void send(const Formula& part, Share share) {
    if (!active_.contains(part)) return;
    if (part->type == ScalarType::kFloat64) share.value = cast(part->type, share.value);
    Shares& shares = shares_[part];
    const auto alike = std::ranges::find(shares, share.conditions, &Share::conditions);
    if (alike == shares.end()) {
      shares.push_back(std::move(share));
    } else {
      alike->value = alike->value + share.value;
    }
  }

  void pass_on(const Formula& part, const Share& share) {
    const Formula& gradient = share.value;
    const Formula& result = part == value_ ? result_ : part;
    const auto give = [&](const Formula& operand, const Formula& value) {
      send(operand, {share.conditions, value});
    };
    if (part->kind == Kind::kCast) {
      give(part[0], gradient);
    } else if (part.is("negate")) {
      give(part[0], -gradient);
    } else if (part.is("+") || part.is("-")) {
      give(part[0], gradient);
      give(part[1], part.is("+") ? gradient : -gradient);
    } else if (part.is("*")) {
      give(part[0], gradient * part[1]);
      give(part[1], gradient * part[0]);
    } else if (part.is("/")) {
      give(part[0], gradient / part[1]);
      // Step by step, a saturated sigmoid would give 0 times infinity.
      if (const std::optional<Formula> exponent = logistic_exponent(part[1])) {
        give(*exponent, -gradient * result / (1 + call("exp", {-*exponent})));
      } else {
        give(part[1], -gradient * result / part[1]);
      }
    } else if (part.is("?")) {
      for (const size_t branch : {1, 2}) {
        Share chosen = share;
        chosen.conditions.push_back(branch == 1 ? part[0] : operation("!", {part[0]}));
        send(part[branch], std::move(chosen));
      }
    } else {
      for (size_t argument = 0; argument < part->operands.size(); ++argument) {
        if (active_.contains(part[argument]) && !is_flat(part, argument)) {
          send(part[argument], share_of_argument(part, argument, share, result));
        }
      }
    }
  }

  Share share_of_argument(const Formula& function, size_t argument, Share share,
                          const Formula& result) const {
    const std::optional<Formula> value = pull_back(function, argument, share.value, result);
    if (!value) {
      source_.fail(function->offset,
                   fmt::format("cannot differentiate '{}', because its derivative needs the "
                               "digamma function, which TC lacks; leave the inputs that it depends "
                               "on out of --wrt",
                               function->name));
    }
    share.value = *value;
    if (is_guarded(*value)) {
      share.conditions.push_back((*value)[0]);
      share.value = (*value)[1];
    }
    return share;
  }

  const Source& source_;
  const Formula& value_;
  const Formula& result_;
  std::set<Formula> active_;
  std::map<Formula, Shares> shares_;
};

}  // namespace

Formula sum_of(const Shares& shares) {
  Formula sum;
  for (const Share& share : shares) {
    Formula term = share.value;
    for (size_t count = share.conditions.size(); count > 0; --count) {
      term = guarded(share.conditions[count - 1], term);
    }
    sum = sum + term;
  }
  return sum;
}

bool is_active(const Formula& value, const std::vector<bool>& active) {
  return active_parts(value, active).contains(value);
}

std::vector<std::pair<Formula, Shares>> gradients_of_reads(const Source& source,
                                                           const Formula& value,
                                                           const Formula& result, Share gradient,
                                                           const std::vector<bool>& active) {
  return ChainRule(source, value, result, active).run(std::move(gradient));
}

}  // namespace tctune::lang::gradient
