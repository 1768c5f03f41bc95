// A method as the page draws it: nodes, and the values that pass between them.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/inspect/subject.h"

namespace pteron::tools {

// A node comes after its parent, and after the makers of its inputs.
struct Dataflow {
  static constexpr int32_t kNone = -1;

  struct Value {
    std::string label;  // as in the listing: "%5"
    std::string type;
    int32_t maker = kNone;
    // Of a constant.
    std::optional<uint64_t> size;
    std::string name;
    std::string format;
  };

  enum class Kind : uint8_t {
    kInput,
    kOutput,
    kState,  // its value before the run or, with an input, after it
    kOperator,
    kGroup,  // a delegate, a branch or a loop, with nodes inside
  };

  struct Node {
    Kind kind = Kind::kOperator;
    std::string op;
    std::string name;  // of an input, an output or a state; otherwise as a profile names the node
    int32_t parent = kNone;
    std::vector<std::pair<std::string, int32_t>> inputs;  // each with its parameter, if known
    std::vector<int32_t> results;
    std::vector<std::pair<std::string, std::string>> attributes;
    std::string remark;  // a few words beside the operator, such as a fused activation

    // A profile has one step for a node of a plan, with these sizes where they are not negative.
    // Any other node takes all the steps of its name.
    std::optional<std::vector<int64_t>> step_sizes;
    std::optional<double> ms;
  };

  // These return the index.
  int32_t Add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<int32_t>(nodes.size() - 1);
  }
  int32_t Add(Value value) {
    if (value.maker != kNone) nodes[value.maker].results.push_back(std::ssize(values));
    values.push_back(std::move(value));
    return static_cast<int32_t>(values.size() - 1);
  }

  std::vector<Node> nodes;
  std::vector<Value> values;
};

Dataflow DataflowOf(const Plan& plan);
// Includes what is inside the delegates that we can read.
Dataflow DataflowOf(const InspectedMethod& method, const schema::Notes& notes);

// Adds the nodes of a delegate inside `group`. `arguments` has the value of each of the call's
// inputs, and receives those of its outputs. If any is dynamic, the delegate's sizes are bounds.
void AddDelegate(const xnnpack::Graph& graph, int32_t group, std::span<int32_t> arguments,
                 bool is_dynamic, Dataflow& flow);

}  // namespace pteron::tools
