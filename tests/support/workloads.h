#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tctune::testing {

struct ExpectedTensor {
  std::string dtype;
  std::vector<int64_t> shape;
};

struct WorkloadCase {
  std::map<std::string, int64_t> sizes;
  std::map<std::string, ExpectedTensor> outputs;
};

// A program in examples/ with its row of suite.json.
struct Workload {
  std::string name;
  std::string source;
  std::string category;
  int most_launches = 0;
  WorkloadCase check;
  std::vector<WorkloadCase> bench;  // the headline size first
};

const std::vector<Workload>& workloads();
const Workload& workload(const std::string& name);

}  // namespace tctune::testing
