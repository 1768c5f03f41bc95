// A method's instructions as lines of text. The lines are not yet made printable.
#pragma once

#include <set>

#include "tools/inspect/subject.h"

namespace pteron::tools {

enum class Detail {
  kForReading,
  // Only what decides the result: no names of weights or nodes, and values numbered as they appear.
  kForComparing,
};

// Includes what is inside the delegates that we can read.
std::vector<std::string> ListMethod(const InspectedMethod& method, const schema::Notes& notes,
                                    Detail detail);

// The parts of that.
std::vector<std::string> ListPlan(const Plan& plan, Detail detail);
std::vector<std::string> ListGraph(const xnnpack::Graph& graph);

// What follows reads and words a method for the graph too.

// The values that are inputs, or that an instruction assigns. Any other scalar is a literal.
std::set<int64_t> VariablesOf(const schema::Method& method);

// A kernel call's arguments, with its out arguments only as the results.
struct KernelCallParts {
  std::span<const int32_t> inputs;
  std::vector<int32_t> results;
};
KernelCallParts SplitKernelCall(const schema::Method& method, const schema::Instruction& call);

std::string_view KindOf(const schema::Value& value);
// "up to float32[8, 3]", if those are bounds.
std::string BoundedTypeText(const schema::Tensor& tensor);
// For a value that is no tensor. The variables in a list are shown by their labels.
std::string LiteralOf(const schema::Method& method, int64_t index,
                      const std::set<int64_t>& variables);
std::string LiteralOf(const Plan& plan, const Plan::Argument& argument);
// Each of these is empty, or starts with a space.
std::string AttributesOf(const xnnpack::Node& node);
std::string QuantizationText(const xnnpack::Quantization& quantization);

}  // namespace pteron::tools
