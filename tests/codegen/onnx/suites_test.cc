// ONNX's own test suites, as the package libonnx-testdata installs them.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <random>

#include "codegen/lang/front_end.h"
#include "codegen/onnx/import.h"
#include "codegen/onnx/reader.h"
#include "tests/support/files.h"
#include "tuner/reference/reference.h"

namespace tctune::onnx {
namespace {

namespace fs = std::filesystem;
using tctune::testing::read_file;

// Those of ONNX's backend tests.
constexpr double kRelativeTolerance = 1e-3;
constexpr double kRelativeToleranceOfBFloat16 = 0x1p-6;
constexpr double kAbsoluteTolerance = 1e-7;

std::vector<fs::path> folders_in(const fs::path& parent) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
    if (entry.is_directory()) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

std::vector<fs::path> cases_of(const std::string& suite) {
  return folders_in(fs::path(TCTUNE_ONNX_TEST_DATA) / suite);
}

Array read_array(const fs::path& data, std::string_view role, size_t position, ScalarType type) {
  const fs::path path = data / fmt::format("{}_{}.pb", role, position);
  Array array = parse_tensor(read_file(path), path);
  // The data was made with NumPy, in which a bfloat16 had to pass for a uint16.
  if (type == ScalarType::kBFloat16 && array.type == ScalarType::kUInt16) array.type = type;
  return array;
}

// A data set has a file for each input that has no initializer.
Array read_input(const Model& model, const fs::path& data, const std::string& name) {
  size_t position = 0;
  for (const Declaration& input : model.graph.inputs) {
    if (input.name == name) return read_array(data, "input", position, *input.type);
    if (std::ranges::count(model.graph.initializers, input.name, &Initializer::name) == 0) {
      ++position;
    }
  }
  throw std::logic_error("no input " + name);
}

// Does as a user would: binds the inputs that the error asks for, and tries again.
ImportedModel import_with_bindings(const Model& model, const fs::path& data) {
  for (ImportOptions options;;) {
    try {
      return import_model(model, options);
    } catch (const InputError& error) {
      const size_t bound = options.bindings.size();
      for (const Declaration& input : model.graph.inputs) {
        if (std::strstr(error.what(), fmt::format("--bind {}=", input.name).c_str()) == nullptr)
          continue;
        options.bindings.emplace(input.name, read_input(model, data, input.name));
      }
      if (options.bindings.size() == bound) throw;
    }
  }
}

bool reads(const lang::Expression& value, int64_t tensor) {
  return (value->operation == lang::Operation::kRead && value->integer == tensor) ||
         std::ranges::any_of(value->operands, [&](const auto& one) { return reads(one, tensor); });
}

std::vector<Array> run_on_cpu(const ImportedModel& imported, std::vector<Array> inputs) {
  const lang::Program program = lang::analyze(imported.source, {});
  inputs.reserve(inputs.size() + imported.parameters.size());
  for (const NamedTensor& parameter : imported.parameters) inputs.push_back(parameter.array);
  const size_t listed = inputs.size() + imported.outputs.size();
  std::vector<std::vector<uint64_t>> memory(listed);
  std::vector<std::span<std::byte>> spans(listed);
  for (size_t position = 0; position < listed; ++position) {
    const lang::Tensor& tensor = program.tensors[position];
    const size_t size = element_count(tensor.shape) * byte_size(tensor.type);
    memory[position].resize(size / 8 + 1, 0xA5A5A5A5A5A5A5A5);
    spans[position] = std::as_writable_bytes(std::span(memory[position])).first(size);
    // Where only an input's type matters, the data does not always have the declared shape.
    const bool is_read = std::ranges::any_of(program.statements, [&](const auto& statement) {
      return reads(statement.value, position);
    });
    if (position >= inputs.size() || !is_read) continue;
    if (inputs[position].type != tensor.type || inputs[position].shape != tensor.shape) {
      throw std::logic_error("the data does not fit the input " + tensor.name);
    }
    std::memcpy(spans[position].data(), inputs[position].bytes->data(), size);
  }
  reference::evaluate(program, spans);
  std::vector<Array> outputs;
  outputs.reserve(imported.outputs.size());
  for (size_t position = inputs.size(); position < listed; ++position) {
    outputs.push_back(
        {program.tensors[position].type, program.tensors[position].shape,
         std::make_shared<std::string>(reinterpret_cast<const char*>(spans[position].data()),
                                       spans[position].size())});
  }
  return outputs;
}

// Empty if they agree.
std::string difference(const Array& found, const Array& expected) {
  if (found.type != expected.type || found.shape != expected.shape) {
    return fmt::format("it is {}{}, not {}{}", dtype_name(found.type), list_text(found.shape),
                       dtype_name(expected.type), list_text(expected.shape));
  }
  const double relative =
      found.type == ScalarType::kBFloat16 ? kRelativeToleranceOfBFloat16 : kRelativeTolerance;
  for (int64_t position = 0; position < found.count(); ++position) {
    const Number one = found.at(position);
    const Number other = expected.at(position);
    const bool is_close =
        std::isfinite(other.real) &&
        std::abs(one.real - other.real) <= kAbsoluteTolerance + relative * std::abs(other.real);
    const bool is_same = one.real == other.real || (std::isnan(one.real) && std::isnan(other.real));
    if (one.integer == other.integer && (is_close || is_same)) continue;
    return is_float(found.type)
               ? fmt::format("element {} is {}, not {}", position, one.real, other.real)
               : fmt::format("element {} is {}, not {}", position, one.integer, other.integer);
  }
  return "";
}

bool names_its_cause(const Model& model, const std::string& message) {
  const auto has = [&](const std::string& text) { return message.find(text) != std::string::npos; };
  return has(": the type ") || std::ranges::any_of(model.graph.nodes, [&](const Node& node) {
           return has(node.id.type + ": ");
         });
}

// Returns whether the case is right. It fails the test unless it is that, or refused by name.
bool is_right(const fs::path& folder) {
  SCOPED_TRACE(folder.filename().string());
  const Model model = parse_model(read_file(folder / "model.onnx"), folder / "model.onnx");
  const std::vector<fs::path> data_sets = folders_in(folder);
  bool right = !data_sets.empty();
  for (const fs::path& data : data_sets) {
    ImportedModel imported;
    try {
      imported = import_with_bindings(model, data);
    } catch (const InputError& error) {
      EXPECT_TRUE(names_its_cause(model, error.what())) << error.what();
      return false;
    }
    std::vector<Array> inputs;
    inputs.reserve(imported.inputs.size());
    for (const NamedTensor& input : imported.inputs) {
      inputs.push_back(read_input(model, data, input.onnx_name));
    }
    const std::vector<Array> outputs = run_on_cpu(imported, inputs);
    EXPECT_EQ(outputs.size(), model.graph.outputs.size());
    for (size_t position = 0; position < outputs.size(); ++position) {
      const Array& found = outputs[position];
      const std::string fault = difference(found, read_array(data, "output", position, found.type));
      EXPECT_EQ(fault, "") << "in output " << position << " of\n" << imported.source;
      right &= fault.empty();
    }
  }
  return right;
}

void check_suite(const std::string& suite, size_t cases, int least_right) {
  const std::vector<fs::path> folders = cases_of(suite);
  ASSERT_EQ(folders.size(), cases);
  int right = 0;
  for (const fs::path& folder : folders) {
    EXPECT_NO_THROW(right += is_right(folder) ? 1 : 0) << folder;
  }
  fmt::print("{}: {} of {} cases are right\n", suite, right, cases);
  EXPECT_GE(right, least_right);
}

TEST(OnnxSuites, Nodes) { check_suite("node", 932, 752); }
TEST(OnnxSuites, PytorchLayers) { check_suite("pytorch-converted", 82, 82); }
TEST(OnnxSuites, PytorchOperators) { check_suite("pytorch-operator", 35, 35); }
TEST(OnnxSuites, SimpleModels) { check_suite("simple", 23, 7); }

// Imports damaged models. Anything but a program or an InputError fails the test.
class DamagedModels : public ::testing::Test {
 protected:
  template <typename Import>
  void attempt(const fs::path& folder, const Import& import) {
    try {
      import();
      ++imported_;
    } catch (const InputError&) {
      ++refused_;
    } catch (const std::exception& error) {
      ADD_FAILURE() << folder << ": " << error.what();
    }
  }

  void TearDown() override {
    EXPECT_GT(imported_, 500);
    EXPECT_GT(refused_, 500);
  }

  template <typename List>
  auto& any_of(List& list) {
    return *std::next(list.begin(), static_cast<int64_t>(random_() % list.size()));
  }

  int64_t odd_number() {
    static constexpr auto kNumbers = std::to_array<int64_t>(
        {0, 0, 1, 1, -1, 2, -2, 3, 5, 17, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN});
    return any_of(kNumbers);
  }

  void damage(std::vector<int64_t>& numbers, bool may_resize) {
    if (may_resize && (numbers.empty() || random_() % 4 == 0)) {
      numbers.resize(random_() % 6, 1);
    } else if (!numbers.empty()) {
      any_of(numbers) = odd_number();
    }
  }

  // Makes the input a constant with other numbers, another type or another shape.
  void damage(const Declaration& input, Array array, ImportOptions& options) {
    if (array.type == ScalarType::kInt64 && random_() % 2 == 0) {
      std::vector<int64_t> numbers(array.count());
      for (int64_t place = 0; place < array.count(); ++place)
        numbers[place] = array.at(place).integer;
      damage(numbers, array.shape.size() == 1);
      array =
          int64_array(array.shape.size() == 1 ? Shape{std::ssize(numbers)} : array.shape, numbers);
    } else {
      if (random_() % 3 == 0) array.type = static_cast<ScalarType>(random_() % 13);
      if (random_() % 3 == 0) array.shape.resize(random_() % 5, 1);
      if (!array.shape.empty()) any_of(array.shape) = static_cast<int64_t>(random_() % 3);
      array = array_of(array.type, array.shape, std::vector<Number>(array.count()));
    }
    options.bindings[input.name] = array;
  }

  std::mt19937 random_{1};
  int imported_ = 0;
  int refused_ = 0;
};

TEST_F(DamagedModels, InTheirBytes) {
  for (const fs::path& folder : cases_of("node")) {
    const std::string whole = read_file(folder / "model.onnx");
    attempt(folder, [&] { parse_model(whole.substr(0, random_() % whole.size()), folder); });
    for (int round = 0; round < 20; ++round) {
      std::string bytes = whole;
      // Small numbers are likely to be read as other dimensions, types and attributes.
      any_of(bytes) = static_cast<char>(random_() % (round % 4 == 0 ? 256 : 12));
      attempt(folder, [&] { import_model(parse_model(bytes, folder / "model.onnx"), {}); });
    }
  }
}

TEST_F(DamagedModels, InTheirAttributesAndConstants) {
  for (const fs::path& folder : cases_of("node")) {
    const Model whole = parse_model(read_file(folder / "model.onnx"), folder);
    const auto is_tensor = [](const Declaration& input) { return input.type.has_value(); };
    if (whole.graph.inputs.empty() || !std::ranges::all_of(whole.graph.inputs, is_tensor)) continue;
    const fs::path data = folders_in(folder).front();
    ImportOptions bound;
    for (const Declaration& input : whole.graph.inputs) {
      const Array array = read_input(whole, data, input.name);
      if (array.count() <= 8) bound.bindings[input.name] = array;
    }
    for (int round = 0; round < 10; ++round) {
      Model model = whole;
      ImportOptions options = bound;
      for (Declaration& output : model.graph.outputs) output = {output.name};
      Node& node = any_of(model.graph.nodes);
      Declaration& input = any_of(model.graph.inputs);
      if (round % 2 == 0 && !node.attributes.empty()) {
        Attribute& attribute = any_of(node.attributes).second;
        damage(attribute.integers, attribute.kind == AttributeKind::kIntegers);
      } else if (round % 5 == 0 && !node.inputs.empty()) {
        any_of(node.inputs).clear();
      } else {
        damage(input, read_input(whole, data, input.name), options);
        input = {input.name};
      }
      attempt(folder, [&] { import_model(model, options); });
    }
  }
}

}  // namespace
}  // namespace tctune::onnx
