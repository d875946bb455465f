// The two losses for classification.
#include "codegen/onnx/operators/sweep.h"

namespace tctune::onnx {
namespace {

// `likelihoods` holds the logarithms, with the classes in its second dimension.
Tensor loss(const Call& call, const Tensor& likelihoods) {
  Draft& draft = call.draft();
  const Shape& shape = likelihoods.shape();
  require(shape[1] > 0, "it has no classes");
  call.require_shape(1, joined({shape[0]}, tail(shape, 2)));
  const Tensor& labels = call.input(1, Types::kIntegers);
  const Sweep samples(draft, labels, dimensions_between(0, labels.rank()));
  const Expression& label = samples.element;
  const Expression picked =
      widened(draft.stored(likelihoods, "input")
                  .at(joined({samples.axes[0], label}, tail(samples.axes, 1))));
  Expression weight = cast(picked->type, 1);
  if (call.has_input(2)) {
    call.require_shape(2, {shape[1]});
    weight = widened(draft.stored(call.input_like(2, call.input(0)), "weights").at({label}));
  }
  const Expression counts = call.attribute("ignore_index") == nullptr
                                ? truth(true)
                                : unequal(label, call.integer("ignore_index"));
  const Expression term = select(counts, -picked * weight, 0);
  const ScalarType type = call.input(0).type();
  const std::string reduction = call.text("reduction", "mean");
  if (reduction == "none") return draft.assign(samples.axes, cast(type, term));
  const Expression total = samples.sum(term);
  if (reduction == "sum") return samples.result(type, total, false);
  return samples.result(type, total / samples.sum(select(counts, weight, 0), "weight"), false);
}

Tensors lower_likelihood_loss(const Call& call) {
  call.require_rank(0, 2, kMany);
  return {loss(call, call.input(0, Types::kFloats))};
}

Tensors lower_cross_entropy_loss(const Call& call) {
  call.require_rank(0, 2, kMany);
  const Tensor& scores = call.input(0, Types::kFloats);
  const Sweep classes(call.draft(), scores, {1});
  const Tensor likelihoods = call.draft().assign(classes.axes, log_softmax(classes), "log");
  return {loss(call, likelihoods),
          call.draft().assign(classes.axes, cast(scores.type(), likelihoods.at(classes.axes)))};
}

}  // namespace

Operators loss_operators() {
  const std::vector<AttributeRule> rules = {integer("ignore_index"),
                                            word("reduction", "none|sum|mean")};
  return {
      {"NegativeLogLikelihoodLoss", lower_likelihood_loss, 3, rules},
      {"SoftmaxCrossEntropyLoss", lower_cross_entropy_loss, 3, rules, 2},
  };
}

}  // namespace tctune::onnx
