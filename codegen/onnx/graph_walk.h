#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codegen/onnx/custom_operators.h"
#include "codegen/onnx/draft.h"
#include "codegen/onnx/model.h"
#include "codegen/onnx/problems.h"

namespace tctune::onnx {

// Nothing if it follows from something that is already among the problems.
using Value = std::optional<Tensor>;
using Values = std::vector<Value>;

// Lowers the nodes of a model's graph into a draft, and inlines its functions and branches. It goes
// on past a node that it cannot lower, so as to find every problem.
class GraphWalk {
 public:
  GraphWalk(const Model& model, const std::map<std::string, CustomOperator>& custom_operators,
            Draft& draft, Problems& problems)
      : model_(model), custom_operators_(custom_operators), draft_(draft), problems_(problems) {}

  // `inputs` take the place of initializers of their names. Returns the graph's outputs.
  Values run(const std::map<std::string, Value>& inputs);

  // The custom operators that some node named.
  const std::set<std::string>& used_operators() const { return used_operators_; }

 private:
  struct Scope;

  Values walk(const Graph& graph, Scope& scope);
  void visit(const Node& written, Scope& scope);
  Value look_up(const std::string& name, const Scope& scope, const std::string& reader);
  Values lower(const Node& node, const Values& inputs, const Scope& scope);
  Values lower_call(const Node& node, const Values& inputs, const Scope& scope,
                    const CustomOperator* custom);
  Values inline_function(const Function& function, const Node& node, const Values& inputs,
                         const Scope& caller);
  Values inline_branch(const Node& node, const Values& inputs, const Scope& scope);
  void survey_subgraphs(const Node& node, const Scope& scope);
  void report(const Node& node, const Scope& scope, const std::string& cause);

  const Model& model_;
  const std::map<std::string, CustomOperator>& custom_operators_;
  Draft& draft_;
  Problems& problems_;
  std::set<std::string> used_operators_;
  int64_t visits_ = 0;
};

}  // namespace tctune::onnx
