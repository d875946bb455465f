#include "tuner/reference/reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "proto/error.h"
#include "tuner/reference/compare.h"
#include "tuner/reference/contraction.h"
#include "tuner/reference/elements.h"
#include "tuner/reference/input_needs.h"
#include "tuner/reference/loop_nest.h"

namespace tctune::reference {
namespace {

using Layout = std::vector<halide_dimension_t>;

Layout layout_of(const lang::Tensor& tensor) {
  Layout layout;
  int64_t stride = 1;
  for (auto extent = tensor.shape.rbegin(); extent != tensor.shape.rend(); ++extent) {
    if (*extent > 1 && stride > std::numeric_limits<int32_t>::max()) {
      throw InputError(fmt::format(
          "{} is too large for the CPU reference: one step along a dimension passes {} elements, "
          "and the limit is 2^31 - 1",
          tensor.name, stride));
    }
    layout.emplace_back(0, static_cast<int32_t>(*extent),
                        *extent > 1 ? static_cast<int32_t>(stride) : 1);
    stride *= *extent;
  }
  return layout;
}

// Constant strides let Halide see which accesses are dense.
void fix_layout(Halide::OutputImageParam parameter, const Layout& layout, bool with_bounds = true) {
  for (int dimension = 0; dimension < std::ssize(layout); ++dimension) {
    parameter.dim(dimension).set_stride(layout[dimension].stride);
    if (with_bounds) parameter.dim(dimension).set_bounds(0, layout[dimension].extent);
  }
}

Halide::Target jit_target() {
  using Halide::Target;
  // Sizes are checked before a pipeline runs and subscripts are clamped, so Halide's own checks
  // would only add to the time that compiling takes.
  return Halide::get_host_target()
      // Halide takes AMD's Zen 4 and 5 for this, and would use float16 instructions that they lack.
      .without_feature(Target::AVX512_SapphireRapids)
      .with_feature(Target::JIT)
      .with_feature(Target::LargeBuffers)
      .with_feature(Target::NoAsserts)
      .with_feature(Target::NoBoundsQuery)
      .with_feature(Target::DisableLLVMLoopOpt);
}

Halide::Func build_statement(const Context& context, const lang::Statement& statement,
                             const Options& options) {
  if (auto contraction = build_contraction(context, statement, options.least_scheduled_work)) {
    return *contraction;
  }
  const lang::Node& value = *statement.value;
  const ReductionModel model(context, statement);
  LoopNest nest{.accesses = accesses_of(context.program, statement, value)};
  for (int axis = 0; axis < std::ssize(statement.axes); ++axis) {
    (axis < rank_of(context.program, statement) ? nest.free_axes : nest.reduced_axes)
        .push_back(axis);
  }
  nest.terms = [&](const std::vector<Expr>& indices) {
    Translator translator(context, statement, indices);
    const Bounded term = translator.translate(value);
    if (!nest.reduced_axes.empty()) return model.accumulators(term);
    const bool is_cast = value.operation == lang::Operation::kCast;
    const Bounded unrounded = is_cast ? translator.translate(*value.operands[0]) : term;
    std::vector<Accumulator> stored;
    for (const Expr& part : stored_form(context, statement, term, unrounded))
      stored.push_back({.term = part});
    return stored;
  };
  nest.finish = [&](const std::vector<Expr>& totals) {
    return nest.reduced_axes.empty() ? totals
                                     : stored_form(context, statement, model.finish(totals));
  };
  return build_loops(statement, nest, options.least_scheduled_work);
}

void require_size(const lang::Tensor& tensor, std::span<std::byte> memory, size_t size) {
  if (memory.size() == size) return;
  throw std::invalid_argument(fmt::format("the reference needs {} bytes for {} but was given {}",
                                          size, tensor.name, memory.size()));
}

// A compiled pipeline for each statement, which equal statements share. Every tensor lies in memory
// between them.
class Pipelines {
 public:
  Pipelines(lang::Program program, bool with_errors, const Options& options)
      : program_(std::move(program)),
        context_{program_, Dataflow(program_), with_errors},
        buffers_(program_.tensors.size()) {
    if (with_errors) context_.symmetric_inputs = symmetric_inputs(program_);
    for (const lang::Tensor& tensor : program_.tensors) {
      const Layout layout = layout_of(tensor);
      const int rank = static_cast<int>(layout.size());
      context_.tensors.push_back(
          {{storage_type(tensor.type), rank}, {storage_type(tolerance_type(tensor.type)), rank}});
      fix_layout(context_.tensors.back().values, layout);
      fix_layout(context_.tensors.back().tolerances, layout);
    }
    for (const lang::Statement& statement : program_.statements) {
      StatementForm form = form_of(program_, statement);
      Shared& shared = shared_[pipeline_key(context_, statement, form)];
      if (shared.tensors.empty()) shared = {compile(statement, options), form.tensors};
      context_.tensors[statement.tensor].has_tolerances =
          context_.tensors[shared.tensors[0]].has_tolerances;
      calls_.push_back({&shared, std::move(form.tensors)});
    }
  }

  const lang::Program& program() const { return program_; }

  void bind(int position, const TensorMemory& memory) {
    const lang::Tensor& tensor = program_.tensors[position];
    const Layout layout = layout_of(tensor);
    const auto over = [&](const Halide::ImageParam& parameter, std::span<std::byte> bytes) {
      return Halide::Buffer<>(parameter.type(), bytes.data(), static_cast<int>(layout.size()),
                              layout.data());
    };
    const TensorParameters& parameters = context_.tensors[position];
    require_size(tensor, memory.values, value_bytes(tensor));
    buffers_[position].values = over(parameters.values, memory.values);
    if (!context_.with_errors || tensor.role == lang::Role::kInput) return;
    require_size(tensor, memory.tolerances, tolerance_bytes(tensor));
    buffers_[position].tolerances = over(parameters.tolerances, memory.tolerances);
    if (!parameters.has_tolerances) std::ranges::fill(memory.tolerances, std::byte{0});
  }

  void run(size_t statement) {
    const auto& [shared, tensors] = calls_[statement];
    for (size_t read = 1; read < tensors.size(); ++read) {
      TensorParameters& parameters = context_.tensors[shared->tensors[read]];
      parameters.values.set(buffers_[tensors[read]].values);
      if (parameters.has_tolerances) parameters.tolerances.set(buffers_[tensors[read]].tolerances);
    }
    const Buffers& written = buffers_[tensors[0]];
    std::vector<Halide::Buffer<>> outputs = {written.values};
    if (context_.tensors[tensors[0]].has_tolerances) outputs.push_back(written.tolerances);
    shared->pipeline.realize(Halide::Realization(outputs), target_);
  }

 private:
  struct Buffers {
    Halide::Buffer<> values;
    Halide::Buffer<> tolerances;
  };

  // Both list tensors as StatementForm does.
  struct Shared {
    Halide::Pipeline pipeline;
    std::vector<int> tensors;  // of the first statement, whose parameters the pipeline has
  };
  struct Call {
    Shared* shared = nullptr;
    std::vector<int> tensors;
  };

  Halide::Pipeline compile(const lang::Statement& statement, const Options& options) {
    const Halide::Func result = build_statement(context_, statement, options);
    const Layout layout = layout_of(program_.tensors[statement.tensor]);
    const auto outputs = result.output_buffers();
    // Halide ties the bounds of a second output to those of the first.
    for (size_t output = 0; output < outputs.size(); ++output)
      fix_layout(outputs[output], layout, output == 0);
    context_.tensors[statement.tensor].has_tolerances = outputs.size() > 1;
    Halide::Pipeline pipeline(result);
    pipeline.set_jit_externs(builtin_externs());
    pipeline.compile_jit(target_);
    return pipeline;
  }

  lang::Program program_;
  Context context_;
  Halide::Target target_ = jit_target();
  std::vector<Buffers> buffers_;          // for each tensor
  std::map<std::string, Shared> shared_;  // by pipeline_key
  std::vector<Call> calls_;               // for each statement
};

// For each tensor, the position of the last statement that reads it.
std::vector<size_t> last_readers(const lang::Program& program) {
  std::vector<size_t> last(program.tensors.size());
  for (size_t position = 0; position < program.statements.size(); ++position) {
    for_each_node(*program.statements[position].value, [&](const lang::Node& node) {
      if (node.operation == lang::Operation::kRead) last[node.integer] = position;
    });
  }
  return last;
}

}  // namespace

void evaluate(const lang::Program& program, std::span<const std::span<std::byte>> tensors,
              const Options& options) {
  const auto temporaries =
      std::ranges::count(program.tensors, lang::Role::kTemporary, &lang::Tensor::role);
  if (tensors.size() + temporaries != program.tensors.size()) {
    throw std::invalid_argument("the reference needs memory for each input and output");
  }
  Pipelines pipelines(program, /*with_errors=*/false, options);
  for (int position = 0; position < std::ssize(tensors); ++position)
    pipelines.bind(position, {tensors[position]});
  const std::vector<size_t> last_reader = last_readers(program);
  std::vector<std::vector<std::byte>> scratch(program.tensors.size());
  for (size_t statement = 0; statement < program.statements.size(); ++statement) {
    const int written = program.statements[statement].tensor;
    if (program.tensors[written].role == lang::Role::kTemporary) {
      scratch[written].resize(value_bytes(program.tensors[written]));
      pipelines.bind(written, {scratch[written]});
    }
    pipelines.run(statement);
    for (size_t tensor = 0; tensor < scratch.size(); ++tensor) {
      if (last_reader[tensor] == statement) scratch[tensor] = std::vector<std::byte>();
    }
  }
}

struct Reference::Compiled : Pipelines {
  using Pipelines::Pipelines;
};

Reference::Reference(const lang::Program& program, const Options& options)
    : compiled_(std::make_unique<Compiled>(program, /*with_errors=*/true, options)) {}

Reference::~Reference() = default;
Reference::Reference(Reference&&) noexcept = default;
Reference& Reference::operator=(Reference&&) noexcept = default;

void Reference::expect(std::span<const TensorMemory> tensors) {
  const lang::Program& program = compiled_->program();
  if (tensors.size() != program.tensors.size()) {
    throw std::invalid_argument("the reference needs memory for each tensor");
  }
  for (int position = 0; position < std::ssize(tensors); ++position)
    compiled_->bind(position, tensors[position]);
  for (size_t statement = 0; statement < program.statements.size(); ++statement)
    compiled_->run(statement);
}

}  // namespace tctune::reference
