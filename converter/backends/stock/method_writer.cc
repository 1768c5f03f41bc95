#include "converter/backends/stock/method_writer.h"

#include "converter/backends/stock/arena_plan.h"
#include "converter/core/error.h"
#include "converter/graph/recipe.h"
#include "ops/create.h"
#include "ops/rearrange.h"
#include "plan/stock_buffers.h"
#include "shape/pool.h"

namespace pteron::converter {

MethodWriter::MethodWriter(const Graph& graph, const std::string& name, Output& output)
    : graph_(graph), output_(output), method_{.name = name, .chains = {schema::Chain()}} {
  const size_t input_count = graph.main.inputs.size() - graph.states.size();
  for (size_t i = 0; i < graph.states.size(); ++i)
    DeclareState(graph.main.inputs[input_count + i], graph.states[i]);
  for (const Value& input : std::span(graph.main.inputs).first(input_count)) {
    const int32_t index = method_.inputs.emplace_back(TensorOf(input));
    std::get<schema::Tensor>(method_.values[index]).name = input->name;
  }
  for (const Value& input : graph.main.inputs) {
    if (!AsInts(input.dims())) CheckSizes(input);
  }
  for (const Value& result : graph.main.outputs) output_ids_.insert(result->id);
}

// The stock runtime does not clear its arenas, so zeros are stored too.
void MethodWriter::DeclareState(Value state, Value initial) {
  auto& tensor = std::get<schema::Tensor>(method_.values[TensorOf(state)]);
  tensor.name = state->name;
  tensor.placement = {stock::kSharedArena};
  Rope first = initial ? ToRope(initial->constant) : Rope();
  if (!initial) first.AppendZeros(tensor.byte_size());
  tensor.data_index = output_.program().AddInitialState(std::move(first));
}

// Copies each state's new value into its buffer, and returns the values of the other outputs.
std::vector<int32_t> MethodWriter::KeepStates() {
  const std::span<const Value> states = std::span(graph_.main.inputs).last(graph_.states.size());
  const size_t output_count = graph_.main.outputs.size() - states.size();
  HashSet<int64_t> changed;
  for (size_t i = 0; i < states.size(); ++i) {
    if (graph_.main.outputs[output_count + i] != states[i]) changed.insert(states[i]->id);
  }
  std::vector<int32_t> results;
  for (const Value& result : graph_.main.outputs) {
    const int32_t index = results.emplace_back(TensorOf(result));
    if (!changed.contains(result->id)) continue;
    // It is the old value of a state, which is about to go.
    results.back() = CallInto(NewTensorLike(index), aten::kAliasCopy, {index});
  }
  for (size_t i = 0; i < states.size(); ++i) {
    if (!changed.contains(states[i]->id)) continue;
    const int32_t buffer = TensorOf(states[i]);
    Call(aten::kCopyInPlace.name, {buffer, results[output_count + i], method_.Add(false), buffer});
  }
  results.resize(output_count);
  return results;
}

int32_t MethodWriter::TensorOf(Value value) {
  if (const auto known = tensors_.find(value->id); known != tensors_.end()) return known->second;
  const int32_t index = NewTensor(value.dtype(), value.dims());
  if (value.is_constant()) {
    output_.Store(
        std::get<schema::Tensor>(method_.values[index]), ToRope(value->constant),
        value->sources.empty() ? "" : output_.UniqueKey(KeyOf(value, false), RecipeTextOf(value)));
  }
  return Place(value, index);
}

// Says that `value` is held in `tensor`.
int32_t MethodWriter::Place(Value value, int32_t tensor) {
  for (const int axis : value->binding_dims)
    symbol_sources_[shape::SoleAtom(value.dim(axis))] = {tensor, axis};
  return tensors_[value->id] = tensor;
}

int32_t MethodWriter::NewTensor(DType dtype, const Dims& dims) {
  Ints bounds;
  for (const Expr& dim : dims) bounds.push_back(dim.range().max);
  schema::Tensor tensor{schema::TensorType::RowMajor(dtype, bounds)};
  if (!AsInts(dims)) tensor.dynamism = schema::Dynamism::kBounded;
  return method_.Add(std::move(tensor));
}

int32_t MethodWriter::NewTensorLike(int32_t tensor) {
  const auto& like = std::get<schema::Tensor>(method_.values[tensor]);
  return method_.Add(schema::Tensor{like.type(), like.dynamism});
}

void MethodWriter::Call(std::string_view op, std::vector<int32_t> arguments) {
  instructions().push_back(
      {schema::Instruction::Kind::kKernelCall, method_.AddOperator(op), std::move(arguments)});
}

int32_t MethodWriter::CallInto(int32_t result, const ops::Definition& op,
                               std::vector<int32_t> arguments) {
  arguments.insert(arguments.end(), {result, result});
  Call(op.name, std::move(arguments));
  return result;
}

int32_t MethodWriter::ArgumentOf(const Argument& argument) {
  schema::IntList integers;
  schema::TensorList tensors;
  switch (argument.kind) {
    case Argument::Kind::kNone:
      break;
    case Argument::Kind::kTensor:
      return TensorOf(argument.tensor());
    case Argument::Kind::kInt:
      return IntegerOf(argument.integers[0]);
    case Argument::Kind::kBool:
      return method_.Add(argument.integer() != 0);
    case Argument::Kind::kDouble:
      return method_.Add(argument.reals[0]);
    case Argument::Kind::kDoubleList:
      return method_.Add(argument.reals);
    case Argument::Kind::kString:
      return method_.Add(argument.text);
    case Argument::Kind::kIntList:
      for (const Expr& item : argument.integers) integers.items.push_back(IntegerOf(item));
      return method_.Add(std::move(integers));
    case Argument::Kind::kTensorList:
      for (const Value& item : argument.tensors) tensors.items.push_back(TensorOf(item));
      return method_.Add(std::move(tensors));
  }
  return method_.Add(std::monostate());
}

void MethodWriter::CallKernel(const Node& node) {
  // What a requirement tests is computed in a way that fails by itself.
  if (node.outputs.empty()) return;
  std::vector<int32_t> arguments;
  for (const Argument& argument : node.arguments) arguments.push_back(ArgumentOf(argument));
  const bool gives_list = node.kernel->gives_list();
  for (size_t i = 0; !gives_list && i < node.outputs.size(); ++i)
    arguments.push_back(TensorOf(node.outputs[i]));
  if (gives_list) arguments.push_back(ArgumentOf(node.outputs));
  if (node.Has(kernels::Trait::kView) && !output_ids_.contains(node.outputs[0]->id)) {
    return Call(prim::kView.name, std::move(arguments));
  }
  arguments.push_back(node.outputs.size() == 1 || gives_list ? arguments.back()
                                                             : ArgumentOf(node.outputs));
  Call(node.kernel->name, std::move(arguments));
}

void MethodWriter::CallDelegate(std::string_view backend, const Rope& blob, const Values& inputs,
                                const Values& outputs) {
  schema::Instruction call{schema::Instruction::Kind::kDelegateCall,
                           static_cast<int32_t>(method_.delegates.size())};
  for (const Values* list : {&inputs, &outputs}) {
    for (const Value& value : *list) call.arguments.push_back(TensorOf(value));
  }
  method_.delegates.push_back({std::string(backend), output_.program().AddBlob(blob)});
  instructions().push_back(std::move(call));
}

schema::Method MethodWriter::Finish() {
  method_.outputs = KeepStates();
  for (size_t i = 0; i < method_.outputs.size(); ++i) {
    auto& tensor = std::get<schema::Tensor>(method_.values[method_.outputs[i]]);
    if (tensor.name.empty() && !tensor.is_constant()) tensor.name = graph_.output_names[i];
  }
  PlanArena(method_);
  return std::move(method_);
}

}  // namespace pteron::converter
