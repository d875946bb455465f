#pragma once

#include <map>
#include <string>
#include <vector>

namespace tctune::onnx {

// What stands in the way of an import. All of it goes into one error.
class Problems {
 public:
  // `subject` is an operator, an input or the like. `node` says where it is, if it is in a node.
  void add(const std::string& subject, const std::string& cause, const std::string& node = "");
  // A last line for the error.
  void advise(std::string advice) { advice_ = std::move(advice); }

  // Throws InputError, with each problem once, unless there is none.
  void check() const;

 private:
  struct Entry {
    std::string text;
    std::string first_node;
    int count = 0;
  };

  std::vector<Entry> entries_;
  std::map<std::string, size_t> positions_;
  std::string advice_;
};

}  // namespace tctune::onnx
