// MatMul, Gemm and Einsum.
#include <algorithm>
#include <map>

#include "codegen/onnx/names.h"
#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {
namespace {

// As NumPy's matmul, in the type in which it is summed.
Tensor multiplied(Draft& draft, const Tensor& a, const Tensor& b) {
  require(a.rank() > 0 && b.rank() > 0 && a.shape().back() == b.shape()[std::max(b.rank() - 2, 0)],
          "the shapes {} and {} cannot be multiplied", list_text(a.shape()), list_text(b.shape()));
  const Expressions batch = axes_for(broadcast_shape(head(a.shape(), std::max(a.rank() - 2, 0)),
                                                     head(b.shape(), std::max(b.rank() - 2, 0))),
                                     "bhg");
  Expressions rows;
  Expressions columns;
  if (a.rank() > 1) rows.push_back(axis("m", a.shape()[a.rank() - 2]));
  if (b.rank() > 1) columns.push_back(axis("n", b.shape().back()));
  const Expression depth = axis("k", a.shape().back());
  const Expression term = widened(a.broadcast(joined(joined(batch, rows), {depth}))) *
                          widened(b.broadcast(joined(joined(batch, {depth}), columns)));
  return draft.reduce(Reduction::kSum, joined(joined(batch, rows), columns), {depth}, term, "sum");
}

Tensors lower_matmul(const Call& call) {
  const Tensor& a = call.input(0, Types::kNumbers);
  const Tensor sum = multiplied(call.draft(), a, call.input_like(1, a));
  return {call.draft().assign(sum.axes(), cast(a.type(), sum.element()))};
}

Tensor oriented(const Tensor& matrix, bool is_transposed) {
  if (!is_transposed || matrix.rank() < 2) return matrix;
  std::vector<int> order = dimensions_between(0, matrix.rank());
  std::swap(order[matrix.rank() - 2], order.back());
  return transposed(matrix, order);
}

Tensors lower_gemm(const Call& call) {
  const Tensor& a = call.input(0, Types::kNumbers);
  if (call.opset() < 29) call.require_rank(0, 2, 2);
  call.require_rank(1, 2, 2);
  const Tensor sum = multiplied(call.draft(), oriented(a, call.integer("transA", 0) != 0),
                                oriented(call.input_like(1, a), call.integer("transB", 0) != 0));
  const auto factor = [&](const char* name) {
    const Expression value = cast(sum.type(), call.real(name, 1));
    require(cast(ScalarType::kFloat32, value)->number.real == call.real(name, 1),
            "the attribute {} = {} is not supported for {}", name, call.real(name, 1),
            dtype_name(a.type()));
    return value;
  };
  const Expressions axes = axes_for(sum.shape(), sum.rank() == 2 ? "mn" : "");
  Expression value = factor("alpha") * sum.at(axes);
  if (call.has_input(2) && call.real("beta", 1) != 0) {
    value = value + factor("beta") * widened(call.input_like(2, a).broadcast(axes));
  }
  return {call.draft().assign(axes, cast(a.type(), value))};
}

// A letter is its own label. The dimensions of an ellipsis are numbered from -1 at its end.
using Labels = std::vector<int>;

struct Factor {
  Tensor tensor;
  Labels labels;
};

class Equation {
 public:
  explicit Equation(const std::string& text) : text_(text) {
    std::string rest = text;
    std::erase(rest, ' ');
    if (const size_t arrow = rest.find("->"); arrow != std::string::npos) {
      result_ = rest.substr(arrow + 2);
      rest.resize(arrow);
    }
    terms_.emplace_back();
    for (const char letter : rest) {
      if (letter == ',') {
        terms_.emplace_back();
      } else {
        terms_.back() += letter;
      }
    }
  }

  std::vector<Factor> factors(const Call& call) {
    check(std::ssize(terms_) == call.input_count());
    std::vector<Factor> factors;
    factors.reserve(terms_.size());
    for (int position = 0; position < call.input_count(); ++position) {
      const Tensor& tensor = call.input_like(position, call.input(0, Types::kNumbers));
      const std::string& term = terms_[position];
      const Labels labels = labels_of(term, tensor.rank() + 3 - static_cast<int>(term.size()));
      check(std::ssize(labels) == tensor.rank());
      for (int dimension = 0; dimension < tensor.rank(); ++dimension) {
        int64_t& extent = extents_.try_emplace(labels[dimension], 1).first->second;
        extent = broadcast_shape({extent}, {tensor.shape()[dimension]}).front();
        ++uses_[labels[dimension]];
      }
      factors.push_back({tensor, labels});
    }
    return factors;
  }

  // Call it after factors().
  Labels result() const {
    Labels labels;
    if (!result_) {
      for (const auto& [label, uses] : uses_) {
        if (label < 0 || uses == 1) labels.push_back(label);
      }
      return labels;
    }
    labels = labels_of(*result_, uses_.empty() ? 0 : std::max(-uses_.begin()->first, 0));
    for (const int label : labels) {
      check(uses_.contains(label) && std::ranges::count(labels, label) == 1);
    }
    return labels;
  }

  int64_t extent(int label) const { return extents_.at(label); }

 private:
  void check(bool holds) const {
    require(holds, "the equation {} does not fit its inputs", quoted(text_));
  }

  Labels labels_of(const std::string& term, int ellipsis_rank) const {
    const size_t ellipsis = term.find("...");
    Labels labels;
    for (size_t position = 0; position < term.size(); ++position) {
      const char letter = term[position];
      if (position == ellipsis) {
        labels = joined(labels, dimensions_between(-ellipsis_rank, 0));
        position += 2;
      } else {
        check((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'));
        labels.push_back(letter);
      }
    }
    return labels;
  }

  std::string text_;
  std::vector<std::string> terms_;
  std::optional<std::string> result_;
  std::map<int, int64_t> extents_;
  std::map<int, int> uses_;
};

// Sums the product of one or two factors over all labels but those that are `kept`.
Factor contracted(Draft& draft, const Equation& equation, const std::vector<Factor>& factors,
                  const Labels& kept) {
  std::map<int, Expression> axes;
  Expressions reduced;
  Expression term = 1;
  for (const Factor& factor : factors) {
    Expressions subscripts;
    for (const int label : factor.labels) {
      if (!axes.contains(label)) {
        const char name = label < 0 ? 'e' : static_cast<char>(label);
        axes.emplace(label, axis({name}, equation.extent(label)));
        if (std::ranges::count(kept, label) == 0) reduced.push_back(axes.at(label));
      }
      subscripts.push_back(axes.at(label));
    }
    term = term * widened(factor.tensor.broadcast(subscripts));
  }
  Expressions left;
  left.reserve(kept.size());
  for (const int label : kept) left.push_back(axes.at(label));
  return {draft.reduce(Reduction::kSum, left, reduced, term, "sum"), kept};
}

// Two at a time from the left, since one sum over all labels can cost far more.
Tensors lower_einsum(const Call& call) {
  require(call.attribute("equation") != nullptr, "it lacks the attribute equation");
  Equation equation(call.text("equation", ""));
  std::vector<Factor> factors = equation.factors(call);
  const Labels result = equation.result();
  while (factors.size() > 2) {
    Labels needed = result;
    for (const Factor& later : tail(factors, 2)) needed = joined(std::move(needed), later.labels);
    Labels kept;
    for (const int label : joined(factors[0].labels, factors[1].labels)) {
      if (std::ranges::count(needed, label) > 0 && std::ranges::count(kept, label) == 0) {
        kept.push_back(label);
      }
    }
    factors[1] = contracted(call.draft(), equation, head(factors, 2), kept);
    factors.erase(factors.begin());
  }
  const Tensor sum = contracted(call.draft(), equation, factors, result).tensor;
  return {call.draft().assign(sum.axes(), cast(call.input(0).type(), sum.element()))};
}

}  // namespace

Operators product_operators() {
  return {
      {"Einsum", lower_einsum, kMany, {word("equation")}},
      {"Gemm",
       lower_gemm,
       3,
       {real("alpha"), real("beta"), flag("transA"), flag("transB"), flag("broadcast")}},
      {"MatMul", lower_matmul, 2},
  };
}

}  // namespace tctune::onnx
