// Scaled dot-product attention, which exporters write as one node from opset 23 on.
#include "codegen/onnx/operators/joining.h"
#include "codegen/onnx/operators/sweep.h"

namespace tctune::onnx {
namespace {

// As [batch, head, position, feature]. An input of rank 3 has its heads in its last dimension.
Tensor by_head(const Call& call, int position, std::string_view heads_attribute) {
  const Tensor& tensor = call.input_like(position, call.input(0, Types::kFloats));
  call.require_rank(position, 3, 4);
  const Shape& shape = tensor.shape();
  if (tensor.rank() == 4) {
    require(call.integer(heads_attribute, shape[1]) == shape[1], "the attribute {} must be {}",
            heads_attribute, shape[1]);
    return tensor;
  }
  const int64_t heads = call.integer(heads_attribute);
  require(heads > 0, "the attribute {} is {}", heads_attribute, heads);
  return transposed(reshaped(tensor, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

Tensor with_past(const Call& call, int position, int past_position, std::string_view role) {
  Tensor present = by_head(call, position, "kv_num_heads");
  if (!call.has_input(past_position)) return present;
  call.require_rank(past_position, 4, 4);
  return concatenated(call.draft(), {call.input_like(past_position, present), present}, 2, role);
}

Expression masked(const Call& call, Expression score, const Expressions& axes, int64_t past) {
  if (const double cap = call.real("softcap", 0); cap != 0) {
    score = cap * builtin("tanh", {score / cap});
  }
  Expression attends = truth(call.integer("is_causal", 0) == 0) || axes[3] <= axes[2] + past;
  if (call.has_input(3)) {
    call.require_rank(3, 1, 4);
    const Tensor& mask = call.input(3);
    // Opset 24 pads a shorter one where opset 23 broadcast it.
    require(mask.shape().back() == extent_of(axes[3]),
            "a mask that lacks some keys is not supported");
    if (mask.type() == ScalarType::kBool) {
      attends = attends && mask.broadcast(axes);
    } else {
      score = score + cast(score->type, mask.broadcast(axes));
    }
  }
  return select(attends, score, -infinity());
}

// A row in which every key is masked gets weights of zero.
Tensor weights_of(const Call& call, const Tensor& scores) {
  const Sweep keys(call.draft(), scores, {3});
  Expression value = literal(scores.type());
  if (call.has_input(3)) {
    const Expression peak = keys.reduce(Reduction::kMaximum, keys.element, "peak");
    const Expression weight =
        builtin("exp", {keys.element - select(equal(peak, -infinity()), 0, peak)});
    const Expression total = keys.sum(weight);
    value = weight / select(equal(total, 0), 1, total);
  } else {
    value = softmax(keys);
  }
  return call.draft().assign(keys.axes, cast(call.input(0).type(), value), "weights");
}

Tensors lower_attention(const Call& call) {
  Draft& draft = call.draft();
  const Tensor query = by_head(call, 0, "q_num_heads");
  const Tensor key = with_past(call, 1, 4, "key");
  const Tensor value = with_past(call, 2, 5, "value");
  const Shape& keys = key.shape();
  require(keys[0] == query.shape()[0] && keys[1] > 0 && query.shape()[1] >= keys[1] &&
              query.shape()[1] % keys[1] == 0 && keys[3] == query.shape()[3] &&
              head(keys, 3) == head(value.shape(), 3),
          "by head, the queries {}, keys {} and values {} do not fit together",
          list_text(query.shape()), list_text(keys), list_text(value.shape()));
  const Expressions pairs = axes_for(replaced(query.shape(), 3, keys[2]), "bhst");
  const Expression shared_head = pairs[1] / (query.shape()[1] / keys[1]);
  const Expression depth = axis("d", keys[3]);
  const Expression product = widened(query.at(replaced(pairs, 3, depth))) *
                             widened(key.at({pairs[0], shared_head, pairs[3], depth}));
  const Expression dot = draft.reduce(Reduction::kSum, pairs, {depth}, product, "dot").at(pairs);
  const Expression scale = call.attribute("scale") != nullptr
                               ? call.real("scale", 1)
                               : 1 / builtin("sqrt", {cast(dot->type, keys[3])});
  const int64_t past = call.has_input(4) ? call.input(4).shape()[2] : 0;
  const Tensor weights =
      weights_of(call, draft.assign(pairs, masked(call, dot * scale, pairs, past), "scores"));

  const Expression feature = axis("e", value.shape()[3]);
  const Expressions axes = replaced(pairs, 3, feature);
  const Expression term =
      widened(weights.at(pairs)) * widened(value.at({pairs[0], shared_head, pairs[3], feature}));
  const Tensor mix = draft.reduce(Reduction::kSum, axes, {pairs[3]}, term, "mix");
  Tensor result = draft.assign(axes, cast(query.type(), mix.at(axes)));
  if (call.input(0).rank() == 3) {
    const Shape shape = result.shape();
    result = reshaped(transposed(result, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
  }
  return {result, key, value};
}

}  // namespace

Operators attention_operators() {
  // `qk_matmul_output_mode` only bears on the fourth output, which is refused.
  return {{"Attention",
           lower_attention,
           6,
           {flag("is_causal"), integer("kv_num_heads"), integer("q_num_heads"),
            integer("qk_matmul_output_mode"), real("scale"), real("softcap"),
            integer("softmax_precision", "1|10|16"), integer("left_window_size", "-1"),
            integer("right_window_size", "-1")},
           3}};
}

}  // namespace tctune::onnx
