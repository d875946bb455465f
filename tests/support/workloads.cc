#include "tests/support/workloads.h"

#include <nlohmann/json.hpp>

#include "tests/support/files.h"

namespace tctune::testing {
namespace {

WorkloadCase read_case(const nlohmann::json& row) {
  WorkloadCase result{.sizes = row.at("sizes")};
  for (const auto& [name, tensor] : row.at("outputs").items()) {
    result.outputs[name] = {tensor.at(0), tensor.at(1)};
  }
  return result;
}

std::vector<Workload> read_suite() {
  const std::filesystem::path folder = source_directory() / "examples";
  std::vector<Workload> suite;
  for (const nlohmann::json& row : nlohmann::json::parse(read_file(folder / "suite.json"))) {
    Workload& entry = suite.emplace_back();
    entry.name = row.at("name");
    entry.source = read_file(folder / (entry.name + ".tc"));
    entry.category = row.at("class");
    entry.most_launches = row.at("launches");
    entry.check = read_case(row.at("check"));
    for (const nlohmann::json& bench : row.at("bench")) entry.bench.push_back(read_case(bench));
  }
  return suite;
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> suite = read_suite();
  return suite;
}

const Workload& workload(const std::string& name) {
  for (const Workload& entry : workloads()) {
    if (entry.name == name) return entry;
  }
  throw std::out_of_range("no workload is named " + name);
}

}  // namespace tctune::testing
