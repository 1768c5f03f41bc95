// Writing a graph's nodes as stock instructions.
#pragma once

#include "converter/core/hash_tables.h"
#include "converter/core/output.h"
#include "converter/graph/graph.h"
#include "ops/primitives.h"
#include "shape/compile.h"

namespace pteron::converter {

// Each tensor gets the upper bounds of its sizes, and sizes are computed by primitive operators.
// The graph has none of the obstacles of limits.h.
class MethodWriter {
 public:
  // Makes the calls below for the nodes of a block.
  using WriteBlock = absl::FunctionRef<void(const Block&)>;

  MethodWriter(const Graph& graph, const std::string& name, Output& output);

  // The kernel must be a portable one.
  void CallKernel(const Node& node);
  void CallDelegate(std::string_view backend, const Rope& blob, const Values& inputs,
                    const Values& outputs);
  // For a node that has no kernel.
  void Control(const Node& node, WriteBlock write);
  schema::Method Finish();

 private:
  // An int32_t is the index of one of the method's values.
  int32_t TensorOf(Value value);
  int32_t Place(Value value, int32_t tensor);
  int32_t NewTensor(DType dtype, const Dims& dims);
  int32_t NewTensorLike(int32_t tensor);
  int32_t ArgumentOf(const Argument& argument);
  void Call(std::string_view op, std::vector<int32_t> arguments);
  // For an operator with one result, which it returns.
  int32_t CallInto(int32_t result, const ops::Definition& op, std::vector<int32_t> arguments);
  void DeclareState(Value state, Value initial);
  std::vector<int32_t> KeepStates();

  // method_writer_sizes.cc
  int32_t LiteralOf(int64_t value);
  int32_t IntegerOf(Expr expr);
  int32_t ResultOf(const shape::Formula& formula);
  int32_t Compute(const prim::Primitive& op, std::vector<int32_t> arguments);
  int32_t Clamped(int32_t integer, shape::Range range);
  int32_t ViewOf(Value tensor, const Dims& dims);
  int32_t ScalarOf(int32_t tensor, DType dtype);
  void Demand(int32_t one, const std::string& message);
  void CheckSizes(Value input);
  void ReadSymbols(const Node& node);

  // method_writer_control.cc
  int32_t SoleElementOf(Value tensor);
  int32_t ConditionOf(Value tensor);
  size_t JumpUnless(int32_t condition, size_t target = 0);
  void LandHere(size_t jump);
  void InScope(const Block& block, absl::FunctionRef<void()> write);
  void Choose(const Node& node, WriteBlock write);
  void Repeat(const Node& node, WriteBlock write);
  void Carry(std::span<const Value> from, std::span<const Value> to);

  std::vector<schema::Instruction>& instructions() { return method_.chains[0].instructions; }

  struct SymbolSource {
    int32_t value = 0;
    int axis = -1;  // of that tensor; or -1 if the value is the integer itself
  };

  const Graph& graph_;
  Output& output_;
  schema::Method method_;
  shape::FormulaCompiler compiler_;
  HashMap<int64_t, int32_t> tensors_;
  HashMap<int64_t, int32_t> literals_;
  // The value of each formula that has been computed on every way to here, and their order.
  HashMap<int64_t, int32_t> formulas_;
  std::vector<int64_t> computed_;
  HashSet<int64_t> output_ids_;  // of any block: they need memory of their own
  HashMap<const shape::Atom*, SymbolSource> symbol_sources_;
};

}  // namespace pteron::converter
