#include <algorithm>
#include <numeric>

#include "tuner/emulator/decode/graph.h"

namespace tctune::emulator {
namespace {

std::vector<uint32_t> reverse_postorder(const std::vector<Node>& nodes) {
  std::vector<uint32_t> order;
  std::vector<bool> seen(nodes.size());
  std::vector<std::pair<uint32_t, size_t>> stack = {{0, 0}};
  seen[0] = true;
  while (!stack.empty()) {
    auto& [node, next] = stack.back();
    if (next == nodes[node].successors.size()) {
      order.push_back(node);
      stack.pop_back();
    } else if (const uint32_t successor = nodes[node].successors[next++]; !seen[successor]) {
      seen[successor] = true;
      stack.emplace_back(successor, 0);
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

void renumber(std::vector<Node>& nodes, const std::vector<uint32_t>& order) {
  std::vector<uint32_t> position(nodes.size());
  std::vector<Node> sorted;
  for (const uint32_t node : order) {
    position[node] = sorted.size();
    sorted.push_back(std::move(nodes[node]));
  }
  for (Node& node : sorted) {
    for (uint32_t& successor : node.successors) successor = position[successor];
  }
  nodes = std::move(sorted);
}

// Takes nodes in reverse postorder. Moves whatever is not part of a loop behind its last node, so
// that lanes that leave early wait for the others.
std::vector<uint32_t> gather_loops(const std::vector<Node>& nodes) {
  std::vector<std::vector<uint32_t>> predecessors(nodes.size());
  for (uint32_t node = 0; node < nodes.size(); ++node) {
    for (const uint32_t successor : nodes[node].successors) predecessors[successor].push_back(node);
  }
  std::vector<uint32_t> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<uint32_t> loop_of(nodes.size(), kNoValue);
  for (uint32_t header = 0; header < nodes.size(); ++header) {
    loop_of[header] = header;
    std::vector<uint32_t> body = {header};
    for (size_t next = 0; next < body.size(); ++next) {
      for (const uint32_t node : predecessors[body[next]]) {
        if (node < header || loop_of[node] == header) continue;
        loop_of[node] = header;
        body.push_back(node);
      }
    }
    if (body.size() == 1) continue;
    std::stable_partition(std::find(order.begin(), order.end(), header), order.end(),
                          [&](uint32_t node) { return loop_of[node] == header; });
  }
  return order;
}

}  // namespace

void order_nodes(Graph& graph) {
  renumber(graph.nodes, reverse_postorder(graph.nodes));
  renumber(graph.nodes, gather_loops(graph.nodes));
}

}  // namespace tctune::emulator
