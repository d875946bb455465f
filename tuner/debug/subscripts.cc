#include "tuner/debug/subscripts.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/lang/intervals.h"
#include "tuner/debug/findings.h"

namespace tctune::debug {
namespace {

using lang::Node;
using lang::Operation;

void mark_axes(const Node& node, std::vector<bool>& used) {
  if (node.operation == Operation::kIndex) used[node.integer] = true;
  for (const lang::Expression& operand : node.operands) mark_axes(*operand, used);
}

class Search {
 public:
  Search(const Listing& listing, const lang::Statement& statement, const Contents& contents,
         const std::stop_token& stop)
      : listing_(listing),
        statement_(statement),
        evaluator_(listing.program(), statement, contents, stop) {
    box_.reserve(statement.axes.size());
    for (const lang::Axis& axis : statement.axes) {
      box_.push_back(
          {static_cast<lang::Number>(axis.begin), static_cast<lang::Number>(axis.end - 1)});
    }
  }

  std::optional<v1::Finding> run() {
    visit(*statement_.value);
    return finding_;
  }

 private:
  struct Guard {
    const Node* condition;
    bool wanted;
  };

  // Operands come first, since a bad inner read is what spoils an outer one.
  void visit(const Node& node) {
    const Operation operation = node.operation;
    const bool guards = operation == Operation::kSelect || operation == Operation::kAnd ||
                        operation == Operation::kOr;
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const bool is_guarded = guards && position > 0;
      if (is_guarded) {
        guards_.push_back({node.operands[0].get(), position == 1 && operation != Operation::kOr});
      }
      visit(*node.operands[position]);
      if (is_guarded) guards_.pop_back();
    }
    if (operation != Operation::kRead) return;
    for (size_t dimension = 0; dimension < node.operands.size(); ++dimension) scan(node, dimension);
  }

  bool is_evaluated() {
    return std::ranges::all_of(guards_, [&](const Guard& guard) {
      return (evaluator_.evaluate(*guard.condition).integer != 0) == guard.wanted;
    });
  }

  // It walks only the axes that the subscript and its guards use, which are mostly few.
  void scan(const Node& read, size_t dimension) {
    const Node& subscript = *read.operands[dimension];
    const int64_t extent = listing_.program().tensors[read.integer].shape[dimension];
    const lang::Interval valid = {0, static_cast<lang::Number>(extent - 1)};
    if (valid.contains(lang::interval_of(subscript, box_))) return;
    std::vector<bool> used(statement_.axes.size());
    mark_axes(subscript, used);
    for (const Guard& guard : guards_) mark_axes(*guard.condition, used);
    std::vector<int> walked;
    int64_t repeats = 1;
    for (int axis = 0; axis < std::ssize(used); ++axis) {
      if (used[axis]) walked.push_back(axis);
      if (!used[axis]) repeats *= statement_.axes[axis].extent();
    }

    bool is_earliest = false;
    int64_t count = 0;
    do {
      const int64_t value = as_subscript(subscript.type, evaluator_.evaluate(subscript));
      if ((value >= 0 && value < extent) || !is_evaluated()) continue;
      if (count == 0) {
        if (finding_ && earliest_ <= evaluator_.point()) break;
        is_earliest = true;
        earliest_ = evaluator_.point();
        finding_ = describe(read, dimension);
      }
      count += repeats;
    } while (evaluator_.advance(walked));
    evaluator_.move_to(0);
    if (!is_earliest || !finding_) return;
    finding_->set_count(count);
    if (count == 1) return;
    finding_->mutable_message()->append(
        fmt::format("\n  this subscript is out of range in {} reads", count));
  }

  v1::Finding describe(const Node& read, size_t dimension) {
    const auto tensor = static_cast<int>(read.integer);
    const Node& subscript = *read.operands[dimension];
    std::vector<std::string> subscripts;
    subscripts.reserve(read.operands.size());
    for (const lang::Expression& operand : read.operands) {
      subscripts.push_back(spell(operand->type, evaluator_.evaluate(*operand)));
    }
    v1::Finding finding;
    finding.set_kind(v1::FINDING_KIND_OUT_OF_RANGE);
    finding.set_cause(v1::FINDING_CAUSE_STATEMENT);
    finding.set_tensor(listing_.name_of(statement_.tensor));
    const size_t rank = listing_.program().tensors[statement_.tensor].shape.size();
    for (const int64_t index : std::span(earliest_).first(rank)) {
      finding.add_index(static_cast<int32_t>(index));
    }
    v1::BadSubscript& bad = *finding.mutable_subscript();
    bad.set_tensor(listing_.name_of(tensor));
    bad.set_dimension(static_cast<int32_t>(dimension));
    bad.set_value(as_subscript(subscript.type, evaluator_.evaluate(subscript)));
    bad.set_extent(static_cast<int32_t>(listing_.program().tensors[tensor].shape[dimension]));
    finding.set_message(fmt::format(
        "this statement reads {0}({1}), which is out of range: dimension {2} of {0} goes from 0 to "
        "{3}",
        bad.tensor(), fmt::join(subscripts, ", "), dimension, bad.extent() - 1));
    attach(finding, listing_.statement_of(statement_.tensor),
           {spell_point(statement_, earliest_), spell_reads(listing_, evaluator_, subscript)});
    return finding;
  }

  const Listing& listing_;
  const lang::Statement& statement_;
  Evaluator evaluator_;
  lang::Box box_;
  std::vector<Guard> guards_;  // of the node that is being visited
  std::optional<v1::Finding> finding_;
  std::vector<int64_t> earliest_;  // its point
};

}  // namespace

std::optional<v1::Finding> find_bad_subscript(const Listing& listing,
                                              const lang::Statement& statement,
                                              const Contents& contents,
                                              const std::stop_token& stop) {
  return Search(listing, statement, contents, stop).run();
}

}  // namespace tctune::debug
