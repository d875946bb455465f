#include "codegen/lang/gradient/gradient.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>
#include <regex>

#include "codegen/lang/memory.h"
#include "codegen/lang/vocabulary.h"
#include "tests/support/random_program.h"
#include "tests/support/workloads.h"
#include "tests/tuner/reference/interpreter.h"

namespace tctune::lang {
namespace {

using reference::Bytes;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

using Values = std::vector<double>;
using Tensors = std::map<std::string, Bytes>;

Bytes bytes_of(const Values& values) {
  Bytes bytes(values.size() * sizeof(double));
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

Values values_of(const Bytes& bytes) {
  Values values(bytes.size() / sizeof(double));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

std::string widened(const std::string& source) {
  static const std::regex kNarrow(R"(\b(float|half|bfloat16|float16|float32)\b)");
  return std::regex_replace(source, kNarrow, "double");
}

std::vector<Tensor> with_role(const Program& program, Role role) {
  std::vector<Tensor> tensors = program.tensors;
  std::erase_if(tensors, [&](const Tensor& tensor) { return tensor.role != role; });
  return tensors;
}

Tensors run(const Program& program, const Tensors& inputs) {
  std::vector<Bytes> memory;
  memory.reserve(program.tensors.size());
  for (const Tensor& tensor : program.tensors) {
    memory.push_back(tensor.role == Role::kInput
                         ? inputs.at(tensor.name)
                         : Bytes(element_count(tensor.shape) * byte_size(tensor.type)));
  }
  reference::interpret(program, memory);
  Tensors outputs;
  for (size_t position = 0; position < memory.size(); ++position) {
    const Tensor& tensor = program.tensors[position];
    if (tensor.role == Role::kOutput) outputs[tensor.name] = memory[position];
  }
  return outputs;
}

// The gradient, at the sizes that a caller's arrays would give it. `forward` is the original
// program or its forward definition.
Program backward_of(const Gradient& gradient, const Program& forward) {
  PlainProblem problem{.source = gradient.source, .definition = gradient.name};
  std::vector<Argument> arguments;
  for (const Tensor& tensor : forward.tensors) {
    if (tensor.role == Role::kTemporary) continue;
    if (tensor.role == Role::kInput || std::ranges::count(gradient.saved, tensor.name) > 0) {
      arguments.push_back({tensor.name, tensor.type, tensor.shape});
    }
    for (const GradientName& name : gradient.output_gradients) {
      if (name.tensor == tensor.name)
        arguments.push_back({name.gradient, tensor.type, tensor.shape});
    }
  }
  problem.sizes = infer_sizes(signature_of(problem), arguments);
  return analyze(problem);
}

// One program at one set of sizes, with random inputs and random gradients of its outputs.
class Experiment {
 public:
  Experiment(const std::string& source, const Sizes& sizes, double low = -1, double high = 1)
      : program_(analyze(source, sizes)), sizes_(sizes) {
    for (const Tensor& tensor : with_role(program_, Role::kInput)) {
      inputs_[tensor.name] = random(tensor, low, high);
    }
    for (const Tensor& tensor : with_role(program_, Role::kOutput)) {
      if (is_float(tensor.type)) weights_[tensor.name] = random(tensor, -1, 1);
    }
  }

  Tensors gradients(const Gradient& gradient) const {
    Tensors arguments = inputs_;
    Program forward = program_;
    if (!gradient.forward_name.empty()) {
      PlainProblem problem{.source = gradient.source, .definition = gradient.forward_name};
      if (!signature_of(problem).sizes.empty()) problem.sizes = sizes_;
      forward = analyze(problem);
      Tensors passed = run(forward, inputs_);
      for (const auto& [name, bytes] : run(program_, inputs_)) {
        EXPECT_TRUE(passed.at(name) == bytes) << "the forward definition changes " << name;
      }
      arguments.merge(passed);
    }
    for (const GradientName& name : gradient.output_gradients) {
      arguments[name.gradient] = weights_.at(name.tensor);
    }
    const Program backward = backward_of(gradient, forward);
    const Tensors results = run(backward, arguments);
    Tensors by_input;
    for (const GradientName& name : gradient.input_gradients) {
      const Tensor& input = *std::ranges::find(program_.tensors, name.tensor, &Tensor::name);
      const Tensor& output = *std::ranges::find(backward.tensors, name.gradient, &Tensor::name);
      EXPECT_EQ(output.shape, input.shape) << name.gradient;
      EXPECT_EQ(output.type, input.type) << name.gradient;
      by_input[name.tensor] = results.at(name.gradient);
    }
    return by_input;
  }

  // Along a random direction for each input, so that an error in any element shows.
  void expect_finite_differences(const Gradient& gradient) {
    constexpr double kStep = 1e-7;
    for (const auto& [name, bytes] : gradients(gradient)) {
      const Tensor& input = *std::ranges::find(program_.tensors, name, &Tensor::name);
      const Values direction = values_of(random(input, -1, 1));
      const Values slopes = values_of(bytes);
      double claimed = 0;
      double squares = 0;
      for (size_t at = 0; at < direction.size(); ++at) {
        claimed += slopes.at(at) * direction[at];
        squares += slopes[at] * slopes[at];
      }
      const Tensors above = moved(name, direction, kStep);
      const Tensors below = moved(name, direction, -kStep);
      double change = 0;
      double noise = 0;
      for (const auto& [output, weight_bytes] : weights_) {
        const Values weights = values_of(weight_bytes);
        const Values high = values_of(above.at(output));
        const Values low = values_of(below.at(output));
        for (size_t at = 0; at < weights.size(); ++at) {
          if (high[at] == low[at]) continue;  // as two infinities are
          change += weights[at] * (high[at] - low[at]);
          noise += high[at] * high[at];
        }
      }
      EXPECT_NEAR(claimed, change / (2 * kStep),
                  1e-6 * std::sqrt(squares) + 1e-7 * (1 + std::sqrt(noise)))
          << name << " at " << ::testing::PrintToString(sizes_);
    }
  }

  const Program& program() const { return program_; }

 private:
  // Some integers are negative, and some too large for a small table.
  Bytes random(const Tensor& tensor, double low, double high) {
    const size_t width = byte_size(tensor.type);
    Bytes bytes(element_count(tensor.shape) * width);
    for (size_t at = 0; at < bytes.size(); at += width) {
      const auto whole = static_cast<int64_t>(tensor.type == ScalarType::kBool ? random_() % 2
                                                                               : random_() % 9 - 2);
      const double real = std::uniform_real_distribution(low, high)(random_);
      std::memcpy(&bytes[at], is_float(tensor.type) ? static_cast<const void*>(&real) : &whole,
                  width);
    }
    return bytes;
  }

  Tensors moved(const std::string& name, const Values& direction, double step) const {
    Tensors inputs = inputs_;
    Values values = values_of(inputs[name]);
    for (size_t at = 0; at < values.size(); ++at) values[at] += step * direction[at];
    inputs[name] = bytes_of(values);
    return run(program_, inputs);
  }

  Program program_;
  Sizes sizes_;
  std::mt19937_64 random_{7};
  Tensors inputs_;
  Tensors weights_;
};

Gradient gradient_of(const std::string& source, const GradientOptions& options = {},
                     const Sizes& sizes = {}) {
  return differentiate(PlainProblem{.source = source, .sizes = sizes, .filename = "f.tc"}, options);
}

std::string definition(std::string_view inputs, std::string_view body) {
  return fmt::format("def f({}) -> (y) {{\n{}\n}}\n", inputs, body);
}

std::string error_of(const std::string& source, const GradientOptions& options = {},
                     const Sizes& sizes = {}) {
  try {
    return "no error in\n" + gradient_of(source, options, sizes).source;
  } catch (const InputError& error) {
    return error.what();
  }
}

// One gradient, made with no sizes, at many small ones. Each size is drawn apart from the others.
void expect_right_at_all_sizes(const std::string& source, int wanted = 12, int largest = 7) {
  const Gradient gradient = gradient_of(source);
  const Gradient pair = gradient_of(source, {.save = true});
  SCOPED_TRACE(source + gradient.source);
  const std::vector<std::string> names = signature_of(PlainProblem{.source = source}).sizes;
  std::mt19937 random(1);
  std::set<Sizes> valid;
  for (int attempt = 0; attempt < 400 && std::ssize(valid) < wanted; ++attempt) {
    Sizes sizes;
    for (const std::string& name : names) sizes[name] = 1 + static_cast<int>(random() % largest);
    if (valid.contains(sizes)) continue;
    std::optional<Experiment> experiment;
    try {
      experiment.emplace(source, sizes);
    } catch (const SourceError&) {
      continue;
    }
    valid.insert(sizes);
    experiment->expect_finite_differences(gradient);
    EXPECT_TRUE(experiment->gradients(pair) == experiment->gradients(gradient)) << pair.source;
    if (::testing::Test::HasFailure()) return;
  }
  EXPECT_THAT(valid, Not(IsEmpty()));
}

void expect_all_right(
    std::initializer_list<std::pair<std::string_view, std::string_view>> programs) {
  for (const auto& [inputs, body] : programs) {
    expect_right_at_all_sizes(widened(definition(inputs, body)));
  }
}

// The gradient of the sum of y with respect to x, at these values of x.
Values slopes_at(std::string_view body, const Values& x) {
  const std::string source = definition("double(N) x", body);
  const Program program = analyze(source, {{"N", x.size()}});
  const Values ones(element_count(program.tensors[1].shape), 1);
  const Program backward = backward_of(gradient_of(source), program);
  return values_of(run(backward, {{"x", bytes_of(x)}, {"d_y", bytes_of(ones)}}).at("d_x"));
}

Costs costs_at(const std::string& source, const Sizes& sizes, const GradientOptions& options = {}) {
  return costs_of(backward_of(gradient_of(source, options), analyze(source, sizes)));
}

// Of all statements together.
int64_t steps_at(const std::string& source, const Sizes& sizes) {
  int64_t total = 0;
  const Program backward = backward_of(gradient_of(source, {.wrt = {"x"}}), analyze(source, sizes));
  for (const Statement& statement : backward.statements) {
    int64_t steps = 1;
    for (const Axis& axis : statement.axes) steps *= axis.extent();
    total += steps;
  }
  return total;
}

TEST(Gradient, OfEveryExampleMatchesFiniteDifferences) {
  for (const testing::Workload& workload : testing::workloads()) {
    expect_right_at_all_sizes(widened(workload.source), 4, 5);
  }
}

TEST(Gradient, OfEveryExampleKeepsItsTypesAndAddsNoWarningButForGuards) {
  for (const testing::Workload& workload : testing::workloads()) {
    const Gradient gradient = gradient_of(workload.source);
    SCOPED_TRACE(gradient.source);
    const Program program = analyze(workload.source, workload.check.sizes);
    const Program backward = backward_of(gradient, program);
    EXPECT_EQ(backward.name, program.name + "_grad");
    std::vector<Tensor> inputs = with_role(program, Role::kInput);
    std::erase_if(inputs, [](const Tensor& input) { return !is_float(input.type); });
    const std::vector<Tensor> outputs = with_role(backward, Role::kOutput);
    ASSERT_EQ(outputs.size(), inputs.size());
    for (size_t position = 0; position < inputs.size(); ++position) {
      EXPECT_EQ(outputs[position].name, "d_" + inputs[position].name);
      EXPECT_EQ(outputs[position].type, inputs[position].type);
      EXPECT_EQ(outputs[position].shape, inputs[position].shape);
    }
    EXPECT_THAT(backward.warnings,
                Each(HasSubstr("this read relies on its guard, which keeps it in bounds")));
    // Widening the gradient's own text must work too. Its constants are then only floats.
    const Gradient wide{.source = widened(gradient.source),
                        .name = gradient.name,
                        .output_gradients = gradient.output_gradients,
                        .input_gradients = gradient.input_gradients};
    Sizes small = workload.check.sizes;
    for (auto& entry : small) entry.second = 3;
    Experiment(widened(workload.source), small).expect_finite_differences(wide);
  }
}

TEST(Gradient, ReadsAsAPersonWouldWriteIt) {
  EXPECT_EQ(gradient_of(testing::workload("matmul").source).source,
            "def matmul_grad(float(M, K) A, float(K, N) B, float(M, N) d_C) -> (d_A, d_B) {\n"
            "  d_A(m, k) +=! d_C(m, n) * B(k, n)\n"
            "  d_B(k, n) +=! d_C(m, n) * A(m, k)\n"
            "}\n");
  EXPECT_EQ(
      gradient_of(definition("float(N) x, float(K) w", "y(p) +=! x(p + t) * w(t)")).source,
      "# y_p is N - K + 1.\n"
      "def f_grad(float(N) x, float(K) w, float(y_p) d_y) -> (d_x, d_w) {\n"
      "  d_x(n) +=! (p >= 0 && p < y_p ? d_y(p) : 0) * w(t) where n in 0:N, t in 0:K, p = n - t\n"
      "  d_w(t) +=! d_y(p) * x(p + t) where t in 0:K\n"
      "}\n");
}

TEST(Gradient, OfEachBuiltin) {
  for (const std::string& name : builtin_names()) {
    const int arity = builtin_arity(name);
    const std::vector<std::string> reads = {"a(p)", "b(p)", "c(p)", "d(p)"};
    const std::string source = definition(
        "double(9) a, double(9) b, double(9) c, double(9) d",
        fmt::format("y(p) = 3 * {}({})", name, fmt::join(std::span(reads).first(arity), ", ")));
    if (name.ends_with("gamma")) {
      EXPECT_THAT(error_of(source), StartsWith("f.tc:2:12: error: cannot differentiate '" + name));
      continue;
    }
    const Gradient gradient = gradient_of(source);
    SCOPED_TRACE(source + gradient.source);
    const double shift = name == "acosh" ? 1 : 0;
    Experiment(source, {}, 0.1 + shift, 0.9 + shift).expect_finite_differences(gradient);
    static const std::regex kPositiveOnly("acosh|log.*|r?sqrt|pow|y[01]|erfcinv|normcdfinv");
    if (!std::regex_match(name, kPositiveOnly)) {
      Experiment(source, {}, -0.9, 0.9).expect_finite_differences(gradient);
    }
  }
}

TEST(Gradient, OfArithmetic) {
  expect_all_right({
      {"float(N) x, float s", "y(p) = -x(p) * x(p) / (s * s + 2) - s / (3 + x(p)) + 1 / N"},
      {"float(N) x", "y(p) = pow(x(p), 2) + pow(x(p), 3) + pow(x(p), 1) + pow(x(p), 0)"},
      {"float(N) x",
       "y(p) = pow(x(p) + 2, -0.5) + pow(x(p) + 2, 0.1) + pow(2, x(p)) + pow(x(p), p)"},
      {"float(N) x, int32(N) k", "y(p) = atan2(x(p), k(p) + 3) + hypot(p, x(p)) + k(p) / 2 * x(p)"},
      {"float(N) x, uint8(N) k", "y(p) = -k(p) * x(p) + x(p) / (k(p) + 1) - -x(p) * -k(p)"},
      {"float(N) x", "y(p) = x(p) / (1 + exp(-x(p))) + 2 / (exp(3 * x(p)) + 1.0)"},
      {"float(N) x", "y(p) = v * v + v * u where u = sin(x(p)), v = u * u + int32(4 * x(p))"},
      {"float(N) x, float(N) w", "y(p) = x(p) > w(p) ? x(p) * w(p) : (p % 2 == 0 ? w(p) : 1)"},
      {"float(N) x, float(N) w", "y(p) = min(max(x(p), w(p)), 0.5) + fmin(x(p), x(p))"},
  });
}

TEST(Gradient, OfReductionsAndUpdates) {
  expect_all_right({
      {"float(N, M) x", "y(p) *=! x(p, q)"},
      {"float(N, M) x, float(K) w", "y min=! x(p, q) * w(q)"},
      {"float(N) x, float(M) w", "y(p) +=! x(p) + w(q)"},
      {"float(N) x", "y(p) +=! x(p) where t in 0:3"},
      {"float(N) x", "y(p) +=! x(p) + 0 * t where t in 0:3"},
      {"float(N) x, float(M, K) w", "y(p) = x(p)\n y(p) += w(p, k) * y(p)\n y(p) *= w(p, k)"},
      {"float(N) x, float(M, K) w", "y(p) = x(p)\n y(p) max= w(p, k)\n y(p) min= x(p) * 2"},
      {"float(N) x, float(M) w", "y(p) = sin(x(p))\n y(p) = y(p) * w(p)\n y(p) = exp(y(p))"},
      {"float(N) x", "y(p) = x(p)\n t +=! y(p) * y(p)\n y(p) = y(p) * t"},
      {"float(N) x, float(N, K) w", "y(p) = x(p)\n y(p) +=! y(p) * w(p, k)"},
      {"float(N) x", "y(p) = x(p)\n y(p) = y(p) * x(p - 1) where p in 1:N"},
      {"float(N) x, float(N, K) w", "y(p) = x(p)\n y(p) *= w(p, k) where p in 2:N"},
      {"float(N) x", "y(p) = x(p)\n y(p) max= x(p - 1)"},
      {"float(N, K) x", "y(p) max=! x(p - 2, k)"},
      {"float(N, K) x", "c(p) +=! x(p, k) > 0 ? 1 : 0\n y(p) +=! x(p, k) / (c(p) + c.0)"},
      {"float(N) x, float(M) w", "y(p, q) = x(p) where exists w(q)"},
  });
  expect_right_at_all_sizes(
      "def f(double(N) x, int32(N) k) -> (a, double(N) b, c, d) {"
      "  a(p) = x(p) * x(p)  b(p) = k(p)  c(p) = a(p) > 0.1  d +=! c(p) ? a(p) : b(p) }");
}

TEST(Gradient, OfSubscripts) {
  expect_all_right({
      {"float(N) x, float(M) w", "y(p) = x(p) * w(p)"},
      {"float(N, M) x", "y(p) = x(p, p) * x(0, p) * x(N - 1, M - 1)"},
      {"float(N, M) x", "y(p, q) = x(p, q) * x(q, p)"},
      {"float(N) x", "y(p) = x(p - 2) * x(p - 1)"},
      {"float(N) x, float(M) w", "y(p) = x(M - p) * w(p) + x(N - 1 - p)"},
      {"float(N) x", "y +=! x(t + 2) * t"},
      {"float(N) x", "y(p) = x(3 * p + 1)"},
      {"float(N) x, float(K) w", "y(p) +=! x(2 * p + 3 * t) * w(t)"},
      {"float(N) x, float(K) w", "y(p) +=! x(p - t) * w(t)"},
      {"float(N) x, float(K) w", "y(p) +=! x(K * p + t) * w(t)"},
      {"float(N, M) x, float(K) w", "y(p, q) +=! x(p + q + t, 2 * q + t) * w(t)"},
      {"float(N) x", "y(p) max=! x(2 * p + t) where t in 0:2"},
      {"float(N) x", "y(p) +=! x(3 * p + t) where t in -1:1"},
      {"float(N) x, float(K) w",
       "y(p) +=! (2 * p + t >= 1 && 2 * p + t <= N ? x(2 * p + t - 1) : 0.0) * w(t)"
       " where p in 0:(N + 1) / 2, t in 0:K"},
      {"float(N) x", "y(p) = x(p / 3) * p"},
      {"float(N) x", "y(p) = x((p - 2) % N) * p where p in 0:11"},
      {"float(N) x", "y(p) = x(p * p % N) where p in 0:5"},
      {"float(N, M) x", "y(p) = x(p / M, p % M) where p in 0:N * M"},
      {"float(N, M) x", "y(p) = x(int64(p) / M, int64(p) % M)"},
      {"float(N, M, K) x",
       "y(p, q) = x(v / (M * K), v / K % M, v % K) where p in 0:K, q in 0:N * M, v = p * N * M + "
       "q"},
      {"float(N, M, K) x", "y(p) = x(p / (M * K), p % (M * K) / K, p % K)"},
      {"float(N) x, float(M) w", "y(p) = p < N ? x(p) : w(p - N) where p in 0:N + M"},
      {"float(N) x", "y(p) = x(min(max(p - 2, 0), N - 1)) where p in 0:N + 4"},
      {"float(N) x", "y(p) = x(p < 1 ? 1 - p : p - 1) where p in 0:N + 1"},
      {"float(N) x", "y(p) = x(max(p - 1, 0))"},
      {"float(N) x", "y(p) = x(int32(floor(p * 0.4))) where p in 0:2 * N"},
      {"float(N) x", "a(p) +=! x(2 * p + t) where t in 0:2\n y(p) +=! a(2 * p + t) where t in 0:2"},
  });
}

TEST(Gradient, OfGathersFollowsTheClamping) {
  for (const char* type : {"int8", "int32", "int64", "uint8", "uint32", "uint64", "bool"}) {
    const std::string inputs = fmt::format("float(E, D) x, {}(L) k", type);
    expect_all_right({{inputs, "y(l, d) = x(k(l), d)"}});
  }
  expect_all_right({
      {"float(E) x, int32(L) k", "y(l) = l > 0 ? x(k(l - 1)) * x(k(l)) : 0.0 where l in 0:L"},
      {"float(E) x, int32(L) k", "y(l) = x(max(min(k(l), E - 1), 0)) + x(k(l) % E)"},
      {"float(E) x, int32 s", "y(p) = x(p + s) * x(s) where p in 0:E"},
      {"float(B, E) x, int64(B) k", "y +=! x(b, k(b))"},
  });
}

TEST(Gradient, OfAReadThatItsGuardLetsOutFollowsTheClamping) {
  expect_all_right({
      {"float(N) x, float(M) w", "y(p) = w(p) > 0 ? x(p - 1) * w(p) : 0 where p in 0:M"},
      {"float(N) x, float(K) w",
       "y(p) +=! (q >= 0 ? x(q) : 0.0) * w(t) where p in 0:N, t in 0:K, q = p + t - 1"},
      {"float(N) x", "y(p) = p <= N ? x(int64(p)) : x(2) where p in 0:N + 3"},
      {"float(N, M) x", "y(p, q) = p != q ? x(q - 1, 2 * p) : 1 where p in 0:N, q in 0:M"},
      {"float(N) x", "y(p) = (p > 0 ? v : 0) + (p < 3 ? v * v : 0) where p in 0:N, v = x(p - 1)"},
      {"float(N, M) x", "y(p) max=! p >= 0 ? x(p + t, t) * t : 0 where p in 0:N, t in 0:3"},
  });
  for (const char* kept :
       {"y(p) = p == 0 ? 0 : x(p - 1) where p in 0:N",
        "y(p) = p < 2 || p >= 2 * N + 2 ? 0 : x((p - 2) / 2) where p in 0:2 * N + 4",
        "y(p) +=! t <= p ? x(p - t) : 0 where p in 0:N, t in 0:N",
        "y(p) +=! q >= 0 && q < 2 * N ? x(q / 2) : 0 where p in 0:9, t in 0:3, q = p - t",
        "y(p) = x(p) > 0 ? x(p) : 0 where p in 0:3"}) {
    const std::string source = definition("double(N) x", kept);
    expect_right_at_all_sizes(source);
    const std::string forward = gradient_of(source, {.save = true}).source;
    EXPECT_THAT(forward, AllOf(Not(HasSubstr("x(min")), Not(HasSubstr("x(max"))));
  }
}

std::string random_subscript(std::mt19937& random, int depth) {
  const auto pick = [&](std::initializer_list<const char*> words) {
    return std::string(words.begin()[random() % words.size()]);
  };
  if (depth == 0) return pick({"p", "p", "q", "t"});
  const std::string first = random_subscript(random, depth - 1);
  const std::string second = random_subscript(random, static_cast<int>(random() % depth));
  const std::string number = pick({"1", "2", "3", "4", "K"});
  return fmt::format(
      fmt::runtime(pick({"{0}", "({0} + {1})", "({0} + {1})", "({0} - {1})", "({0} * {2} + {1})",
                         "({0} * {2})", "({0} / {2})", "({0} % {2})", "({0} + {2})", "({0} - {2})",
                         "({2} - {0})", "min({0}, {2})", "max({0}, {1})"})),
      first, second, number);
}

int first_seed() {
  const char* const seed = std::getenv("TCTUNE_FIRST_SEED");
  return seed != nullptr ? std::atoi(seed) : 0;
}

TEST(Gradient, OfRandomSubscripts) {
  int general = 0;
  for (int seed = first_seed(); seed < first_seed() + 200 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const std::string first = random_subscript(random, 2);
    const std::string second = random_subscript(random, static_cast<int>(random() % 3));
    // The front end is slow to solve a subscript that is not linear and repeats an index.
    static const std::regex kSlow(R"((?=.*(min|max|/)).*([pt]).*\2.*)");
    const bool is_slow = std::regex_match(first, kSlow) || std::regex_match(second, kSlow);
    const char* const pins = is_slow ? ", p in 0:4, t in 0:K" : seed % 3 == 0 ? ", p in 0:4" : "";
    const std::string source = definition(
        "double(N, M) x, double(K) w",
        fmt::format("y(p, q) +=! x({}, {}) * w(t) where q in 0:2{}", first, second, pins));
    const std::string refusal = error_of(source);
    const bool serves_all = refusal.starts_with("no error");
    for (int attempt = 0, valid = 0; attempt < 30 && valid < 3; ++attempt) {
      const Sizes sizes = {
          {"N", 1 + random() % 12}, {"M", 1 + random() % 12}, {"K", 1 + random() % 4}};
      std::optional<Experiment> experiment;
      try {
        experiment.emplace(source, sizes);
      } catch (const SourceError&) {
        continue;
      }
      const Gradient gradient = gradient_of(source, {}, serves_all ? Sizes() : sizes);
      SCOPED_TRACE(source + gradient.source);
      EXPECT_TRUE(serves_all || refusal.find("give the sizes") != std::string::npos) << refusal;
      experiment->expect_finite_differences(gradient);
      ++valid;
      if (serves_all && valid == 1) ++general;
    }
  }
  EXPECT_GT(general, 60);
}

TEST(Gradient, OfRandomGuardedSubscripts) {
  for (int seed = first_seed(); seed < first_seed() + 100 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const std::string subscript = random_subscript(random, 1 + seed % 2);
    const auto test = [&] {
      constexpr std::array kTests = {">= 0", "< N", "> 0", "<= N", "!= 0", "== 1", "< 2"};
      const std::string tested = random() % 3 > 0 ? subscript : random_subscript(random, 1);
      return fmt::format("{} {}", tested, kTests.at(random() % kTests.size()));
    };
    const std::string first = test();
    const std::string second = test();
    const std::string body = fmt::format(
        "y(p, q) +=! ({} {} {} ? x({}) : x(t)) * w(t) where p in 0:5, q in 0:2, t in 0:K", first,
        seed % 4 == 0 ? "||" : "&&", second, subscript);
    expect_right_at_all_sizes(definition("double(N) x, double(K) w", body), 3);
  }
}

TEST(Gradient, OfRandomPrograms) {
  int checked = 0;
  for (int seed = first_seed(); seed < first_seed() + 100 && !HasFailure(); ++seed) {
    const testing::RandomProgram random = testing::random_program(seed);
    if (error_of(random.source).find("has no float") != std::string::npos) continue;
    SCOPED_TRACE(random.source);
    backward_of(gradient_of(random.source), analyze(random.source, random.sizes));
    const std::string source = widened(random.source);
    Experiment experiment(source, random.sizes);
    if (costs_of(experiment.program()).flops > 60'000) continue;
    const Gradient gradient = gradient_of(source);
    SCOPED_TRACE(gradient.source);
    experiment.expect_finite_differences(gradient);
    ++checked;
  }
  EXPECT_GT(checked, 50);
}

TEST(Gradient, OfAGradient) {
  for (const char* name : {"matmul", "softmax", "conv2d", "max_pool"}) {
    const testing::Workload& workload = testing::workload(name);
    Sizes sizes = workload.check.sizes;
    for (auto& entry : sizes) entry.second = entry.first == "H" ? 6 : 3;
    const std::string first = gradient_of(widened(workload.source), {}, sizes).source;
    const Gradient second = gradient_of(first);
    SCOPED_TRACE(second.source);
    Experiment(first, sizes).expect_finite_differences(second);
  }
}

TEST(Gradient, OfAGradientServesAllSizes) {
  for (const char* body :
       {"y(p) max=! sin(x(p + t)) * w(t) + x(t)", "y *=! x(p) * w(p)",
        "y(p) +=! x(2 * p + t) * w(t)",
        "y(p) +=! (q >= 0 && q < N ? x(q) : 0.0) * w(t) where p in 0:N, t in 0:K, q = p + t - 1",
        "y(p) = w(p) > 0 ? x(p - 1) * x(p + 1) : 0 where p in 0:K",
        "y(p) = fmax(x(p) * x(p), w(p)) / (1 + exp(-x(p)))"}) {
    expect_right_at_all_sizes(gradient_of(definition("double(N) x, double(K) w", body)).source, 6);
  }
}

TEST(Gradient, AtTiesAndZeros) {
  EXPECT_THAT(slopes_at("y max=! x(p)", {2, 1, 2, 2, 2}), ElementsAre(0.25, 0, 0.25, 0.25, 0.25));
  EXPECT_THAT(slopes_at("y min=! x(p)", {1, NAN, 1}), ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(slopes_at("y(p) = fmax(x(p), 0)", {-1, 0, 1}), ElementsAre(0, 0, 1));
  EXPECT_THAT(slopes_at("y(p) = min(6, max(0.0, x(p)))", {0, 3, 6}), ElementsAre(0, 1, 0));
  EXPECT_THAT(slopes_at("y = fmax(x(0), x(1))", {3, 3}), ElementsAre(0.5, 0.5));
  EXPECT_THAT(slopes_at("y = fmax(x(0), x(1))", {3, NAN}), ElementsAre(1, 0));
  EXPECT_THAT(slopes_at("y(p) = fabs(x(p)) + hypot(x(p), 0)", {-2, 0}), ElementsAre(-2, 0));
  EXPECT_THAT(slopes_at("y *=! x(p)", {2, 3, 4}), ElementsAre(12, 8, 6));
  EXPECT_THAT(slopes_at("y *=! x(p)", {2, 0, 4}), ElementsAre(0, 8, 0));
  EXPECT_THAT(slopes_at("y *=! x(p)", {0, 3, 0}), ElementsAre(0, 0, 0));
  EXPECT_THAT(slopes_at("y = pow(x(0), x(1))", {0, 2}), ElementsAre(0, 0));
}

TEST(Gradient, LeaksNoNaN) {
  for (const char* body : {"y(p) = x(p) > 0 ? sqrt(x(p)) : 0.0",
                           "y(p) = (x(p) <= 0 ? 0.0 : v) * 1 where v = sqrt(x(p))",
                           "r(p) = sqrt(x(p))\n s(p) = r(p) + 1\n y(p) = x(p) > 0 ? s(p) : 0.0",
                           "r(p) = sqrt(x(p))\n y = r(2)"}) {
    EXPECT_THAT(slopes_at(body, {-1, 0, 4}), ElementsAre(0, 0, 0.25)) << body;
  }
  EXPECT_THAT(slopes_at("y(p) = 1 / (1 + exp(-x(p)))", {-1000, 0, 1000}), ElementsAre(0, 0.25, 0));
}

TEST(Gradient, FindsTheMaximumOfRoundedTerms) {
  const std::string source = definition("half(2) x", "y max=! x(p) * x(p)");
  const auto halves = [](const std::vector<float>& values) {
    Bytes bytes(2 * values.size());
    for (size_t at = 0; at < values.size(); ++at) {
      const uint16_t bits = to_float16(values[at]);
      std::memcpy(&bytes[2 * at], &bits, 2);
    }
    return bytes;
  };
  const Program backward = backward_of(gradient_of(source), analyze(source, {}));
  EXPECT_EQ(run(backward, {{"x", halves({1.001F, 0.5F})}, {"d_y", halves({1})}}).at("d_x"),
            halves({2.002F, 0}));
}

// Another device, or other numerics, may have computed what was saved.
TEST(Gradient, PicksNoWinnerByASavedResult) {
  for (const char* body : {"y max=! x(p) * x(p) + 1", "y min=! x(p)", "y = fmax(x(0), x(1) * 2)",
                           "y = copysign(x(0) * 3, x(1))"}) {
    EXPECT_THAT(gradient_of(definition("float(N) x", body), {.save = true}).saved, IsEmpty())
        << body;
  }
}

TEST(Gradient, TakesAboutAsManyStepsAsTheProgram) {
  const auto steps = [](std::string_view inputs, std::string_view body) {
    return steps_at(definition(inputs, body), {{"N", 600}});
  };
  EXPECT_EQ(steps("float(N) x, float(5) w", "y(p) +=! x(2 * p + 3 * t) * w(t)"), 600 * 5);
  EXPECT_EQ(steps("float(N) x", "y(p) +=! x(4 * p + t) where t in 0:4"), 600);
  EXPECT_EQ(steps("float(N) x", "y(p) = x(p / 3)"), 600 * 3);
  EXPECT_EQ(steps("float(N) x", "y(p) = x(p % N) where p in 0:2 * N"), 600 * 2);
  EXPECT_EQ(
      steps("float(N, 4, 6) x",
            "y(p, q) = x(v / 24, v / 6 % 4, v % 6) where p in 0:3 * N, q in 0:8, v = 8 * p + q"),
      600 * 24);
  EXPECT_EQ(steps("float(N, 6, 8) x",
                  "y(a, b, c) = x(v / 48, v / 8 % 6, v % 8)"
                  " where a in 0:2 * N, b in 0:3, c in 0:8, v = 24 * a + 8 * b + c"),
            600 * 48);
  EXPECT_LE(steps("float(N) x", "y(p) = x(min(max(p - 2, 0), N - 1)) where p in 0:N + 4"), 600 * 8);
}

TEST(Gradient, LeavesOutWhatIsNotWanted) {
  const std::string& source = testing::workload("three_layers").source;
  const Gradient last = gradient_of(source, {.wrt = {"B3", "W3", "B3"}});
  EXPECT_THAT(last.source, AllOf(HasSubstr("-> (d_W3, d_B3)"), Not(HasSubstr("d_Second"))));
  const Sizes sizes = {{"B", 3}, {"N", 4}, {"O", 5}, {"P", 6}, {"Q", 7}};
  Experiment(widened(source), sizes)
      .expect_finite_differences(gradient_of(widened(source), {.wrt = {"W2"}}));
  EXPECT_EQ(
      costs_at(testing::workload("matmul").source, {{"M", 2}, {"K", 3}, {"N", 5}}, {.wrt = {"B"}})
          .flops,
      60);
  const std::string gamma = definition("float(N) x, float(N) w", "y(p) = x(p) * lgamma(w(p))");
  EXPECT_THAT(gradient_of(gamma, {.wrt = {"x"}}).source, HasSubstr("d_y(p) * lgamma(w(p))"));
  expect_all_right({{"float(N) x, float(M, M) unused",
                     "y(p) = floor(tgamma(x(p) + 2)) + lgamma(ceil(x(p)) + 2) * x(p)"}});
}

TEST(Gradient, SkipsAMaximumOnlyIfItCancels) {
  const auto skips = [](std::string_view rest) {
    const std::string source = definition(
        "double(N, N) x", fmt::format("m(r) max=! x(r, c)\n e(r, c) = exp(x(r, c) - m(r))"
                                      "\n s(r) +=! e(r, c)\n {}",
                                      rest));
    expect_right_at_all_sizes(source, 4);
    return gradient_of(source).source.find("m_ties") == std::string::npos;
  };
  EXPECT_TRUE(skips("y(r, c) = e(r, c) / s(r)"));
  EXPECT_TRUE(skips("y(r, c) = x(r, c) - m(r) - log(s(r))"));
  EXPECT_TRUE(skips("y +=! -(m(r) + log(s(r)))"));
  EXPECT_TRUE(skips("u(r) = 1 / s(r)\n t(k, r) +=! e(r, c) * x(c, k)\n y(r, k) = t(k, r) * u(r)"));
  for (const char* rest :
       {"y(r) = s(r)", "y(r, c) = e(r, c) / s(c)", "y(r, c) = e(r, c) / (s(r) + 1)",
        "y(r) = m(r) - log(s(r))", "y(r) = 2 * m(r) + log(s(r))", "y(r) = s(r) * m(r)",
        "t(c) +=! e(r, c)\n y(r) = t(r) / s(r)", "t(r) *=! e(r, c)\n y(r) = t(r) / s(r)",
        "t(r) +=! m(r) + x(r, c)\n y(r) = t(r) - m(r)", "y(r) = (r > 0 ? m(r) : 0) - m(r)"}) {
    EXPECT_FALSE(skips(rest)) << rest;
  }
}

TEST(Gradient, OfAChainThatIntersectsManySizes) {
  std::string inputs = "double(N) x";
  std::string body = "y(p) = x(p)";
  for (int step = 0; step < 16; ++step) {
    inputs += fmt::format(", double(K{0}) w{0}", step);
    body += fmt::format("\n y(p) = y(p) * w{}(p)", step);
  }
  expect_right_at_all_sizes(definition(inputs, body), 2);
}

TEST(Gradient, SavingTradesMemoryForOperations) {
  const testing::Workload& layers = testing::workload("three_layers");
  const Gradient pair = gradient_of(layers.source, {.save = true});
  EXPECT_EQ(pair.forward_name, "three_layers_forward");
  EXPECT_EQ(pair.name, "three_layers_backward");
  const Program forward = analyze(PlainProblem{
      .source = pair.source, .sizes = layers.check.sizes, .definition = pair.forward_name});
  const Program saving = backward_of(pair, forward);
  const Program recomputing =
      backward_of(gradient_of(layers.source), analyze(layers.source, layers.check.sizes));
  EXPECT_LT(costs_of(saving).flops, costs_of(recomputing).flops);
  EXPECT_GT(memory_of(saving).input_bytes, memory_of(recomputing).input_bytes);

  const Memory memory =
      memory_of(analyze(definition("half(8) x", "t(p) = double(x(p))\n y +=! float(t(p))"), {}));
  EXPECT_EQ(memory.input_bytes, 16);
  EXPECT_EQ(memory.total_bytes, 16 + 64 + 4);
}

TEST(Gradient, NamesNeverCollide) {
  const std::string crowded = widened(definition(
      "float(N) x, float(N) d_x, float(y_p) d_y",
      "cos(p) = sin(x(p) * d_x(p))\n"
      "y_1(v) = cos(v) * d_y(0)\n d_cos(p) = y_1(p + 1)\n y(p) = d_cos(p)\n y(p) = y(p) * y(p)"));
  expect_right_at_all_sizes(crowded);
  const Gradient gradient = gradient_of(crowded);
  EXPECT_THAT(gradient.source, HasSubstr("-> (d_x_2, d_d_x, d_d_y)"));
  EXPECT_THAT(gradient.warnings, ::testing::Contains(HasSubstr("calls this 'd_x_2'")));
  expect_all_right({{"float(IN, MAX) x", "y(exp) +=! tanh(x(2 * exp, 3 * cos)) * sin(x(0, 0))"}});
  EXPECT_THAT(gradient_of(definition("float(N) cos", "y(p) = sin(cos(p))")).source,
              HasSubstr("d_cos(p) = d_y(p) * cos(cos_2(p))"));
}

TEST(Gradient, AsksForSizesOnlyWhereARangeNeedsThem) {
  const std::string source = definition("double(N) x, double(M) w", "y(p) = x(min(p, 4)) * w(p)");
  EXPECT_THAT(error_of(source),
              AllOf(StartsWith("f.tc:2:3: error: the range of 'p'"), HasSubstr("--size")));
  for (const Sizes& sizes : {Sizes{{"N", 3}, {"M", 8}}, Sizes{{"N", 6}, {"M", 8}}}) {
    const Gradient gradient = gradient_of(source, {}, sizes);
    EXPECT_THAT(gradient.source, HasSubstr("double(8) w"));
    Experiment(source, sizes).expect_finite_differences(gradient);
  }
  EXPECT_THAT(gradient_of(definition("float(N) x", "y(p) = x(2 * p)"), {}, {{"N", 9}}).source,
              StartsWith("def f_grad(float(N) x, float(5) d_y)"));
}

TEST(Gradient, WarnsOfALargeGather) {
  const std::string& source = testing::workload("embedding_bag").source;
  const auto warnings = [&](int64_t rows) {
    const Sizes sizes = {{"E", rows}, {"D", 64}, {"B", 32}, {"L", 10}};
    std::vector<std::string> all = gradient_of(source, {}, rows > 0 ? sizes : Sizes()).warnings;
    std::erase_if(all, [](const std::string& text) { return text.find("scatter") == text.npos; });
    return all;
  };
  EXPECT_THAT(warnings(100), IsEmpty());
  EXPECT_THAT(warnings(50'000),
              ElementsAre(AllOf(StartsWith("f.tc:2:15: warning"), HasSubstr("1024000000 steps"))));
  EXPECT_THAT(warnings(0), ElementsAre(HasSubstr("E * D * B * L steps")));
}

TEST(Gradient, RefusesWithThePlaceAndTheCause) {
  const std::string source = definition("float(N) value, int32(N) k", "y(p) = value(p) * k(p)");
  EXPECT_THAT(error_of(source, {.wrt = {"vaule"}}), HasSubstr("did you mean 'value'?"));
  EXPECT_THAT(error_of(source, {.wrt = {"k"}}), StartsWith("f.tc:1:32: error: 'k' is int32"));
  EXPECT_THAT(error_of(source, {}, {{"M", 1}}), HasSubstr("unknown size 'M'"));
  const auto error = [](std::string_view body) { return error_of(definition("float(N) x", body)); };
  EXPECT_THAT(error("y(p) = x(p) > 0"), StartsWith("f.tc:1:5: error: 'f' has no float output"));
  EXPECT_THAT(error_of(definition("int32 k", "y = 1.0 * k")), HasSubstr("has no float input"));
  EXPECT_THAT(error("y(p) = x(x(p))"), StartsWith("f.tc:2:10: error: a subscript must be"));
  EXPECT_THAT(error("y(p, q) = x(p)"),
              StartsWith("f.tc:2:6: error: cannot infer the range of 'q'"));
  EXPECT_THAT(error("y(p) = x(p) where p in N:1"), HasSubstr("is empty"));
  EXPECT_THAT(error("y(p) = x(p) where p in 0:x(0)"), HasSubstr("cannot depend on a tensor"));
  EXPECT_THAT(error("y(p) = x(p)\n y(p) = y(p + 1)"), HasSubstr("left side's own indices"));
  std::string nested = "x(p)";
  for (int depth = 0; depth < 220; ++depth) nested = fmt::format("sin({})", nested);
  EXPECT_THAT(error("y(p) = " + nested), AllOf(StartsWith("f.tc:2:1:"), HasSubstr("split it")));
}

}  // namespace
}  // namespace tctune::lang
