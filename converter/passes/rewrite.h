// What passes are made of.
#pragma once

#include <optional>

#include "converter/graph/graph.h"

namespace pteron::converter {

// Shows `rule` each kernel with one result, in order. What the rule builds goes in at that place.
// If it returns a value, that replaces the node's result; later nodes see the replacement, so one
// run can grow a fused operator step by step. Dead nodes are removed at the end.
void Rewrite(Graph& graph, absl::FunctionRef<Value(const Node&)> rule);

// As that, for kernels with any number of results.
using ManyRule = absl::FunctionRef<std::optional<Values>(const Node&)>;
void RewriteMany(Graph& graph, ManyRule rule);

// A copy of `node` with other arguments, and with results of the same types.
Value Reissue(const Node& node, Arguments arguments);

// The node that makes `value`, if it calls that kernel.
const Node* MadeBy(Value value, std::string_view kernel);
// As that, if nothing else uses the value. Absorbing the node then does not repeat its work.
const Node* MadeOnlyFor(Value value, std::string_view kernel);

// Whether `value` is a constant of one element, within rounding of `expected`.
bool IsScalar(Value value, double expected);

// If `value` is a commutative `kernel` of `operand` and something else, that something.
Value OtherOperand(Value value, std::string_view kernel, Value operand);
// If `value` is the sum of something and the scalar `addend`, that something.
Value WithoutAddend(Value value, double addend);

// A float32 value as a scalar times a product of other values.
struct Factored {
  double scale = 1;
  Values factors;
};
// Looks through products, and divisions by scalars, that nothing else uses.
Factored Factor(Value value);

// A constant as a vector along the last axis of `like`, if adding it to `like` means just that.
Value AsChannelVector(Value constant, Value like);

// The dims of a permutation.
Ints DimsOf(const Node& permutation);

}  // namespace pteron::converter
