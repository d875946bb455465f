#include "tuner/compile/ptxas_log.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <string>

namespace tctune::compile {
namespace {

// The number that `unit` follows, or 0.
int number_before(std::string_view line, std::string_view unit) {
  const size_t end = line.find(unit);
  if (end == std::string_view::npos || end == 0) return 0;
  const size_t start = line.find_last_not_of("0123456789", end - 1) + 1;
  int value = 0;
  std::from_chars(line.data() + start, line.data() + end, value);
  return value;
}

// The name that follows `lead`, or nothing.
std::string_view name_after(std::string_view line, std::string_view lead) {
  const size_t start = line.find(lead);
  if (start == std::string_view::npos) return {};
  line.remove_prefix(start + lead.size());
  return line.substr(0, line.find_first_of("' \r"));
}

void read_figures(std::string_view line, v1::KernelResources& kernel) {
  kernel.set_registers(std::max(kernel.registers(), number_before(line, " registers")));
  kernel.set_static_shared_bytes(kernel.static_shared_bytes() + number_before(line, " bytes smem"));
  kernel.set_spill_bytes(kernel.spill_bytes() + number_before(line, " bytes spill stores"));
  kernel.set_local_bytes(std::max({kernel.local_bytes(), number_before(line, " bytes stack frame"),
                                   number_before(line, " bytes cumulative stack size")}));
}

}  // namespace

std::vector<v1::KernelResources> parse_resources(std::string_view log) {
  std::map<std::string_view, v1::KernelResources> kernels;
  // Null within the lines about a function that kernels call.
  v1::KernelResources* current = nullptr;
  while (!log.empty()) {
    const std::string_view line = log.substr(0, log.find('\n'));
    log.remove_prefix(std::min(line.size() + 1, log.size()));
    // nvJitLink repeats the figures, with the driver's reserve added to shared memory.
    if (line.starts_with("info")) continue;
    if (const auto entry = name_after(line, "Compiling entry function '"); !entry.empty()) {
      current = &kernels[entry];
      current->set_kernel(std::string(entry));
    } else if (const auto name = name_after(line, "Function properties for "); !name.empty()) {
      current = kernels.contains(name) ? &kernels[name] : nullptr;
    } else if (current != nullptr && line.find("warning") == std::string_view::npos) {
      read_figures(line, *current);
    }
  }
  std::vector<v1::KernelResources> resources;
  resources.reserve(kernels.size());
  for (auto& [name, kernel] : kernels) resources.push_back(std::move(kernel));
  return resources;
}

}  // namespace tctune::compile
