#include "converter/import/pte/lift.h"

#include <algorithm>
#include <map>
#include <set>

#include "converter/core/error.h"
#include "converter/graph/emit.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "ops/language.h"
#include "ops/primitives.h"
#include "plan/stock_buffers.h"
#include "plan/stock_method.h"
#include "schema/size_check.h"

namespace pteron::converter {
namespace {

using schema::Instruction;

Dims DimsOf(const std::vector<int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

Value StoredValue(Graph& graph, const schema::TensorType& type, const SharedBytes& bytes,
                  const std::string& name) {
  const Shape shape(type.sizes);
  const Value value = graph.NewConstant(std::make_shared<StoredConstant>(
      StoredConstant(type.dtype, shape, bytes), shape, shape.StridesInOrder(type.dim_order), 0));
  value->sources = {name};
  return value;
}

// Replays a delegate's steps.
Values LiftPlan(Graph& graph, const Plan& plan, const Values& inputs, const std::string& prefix) {
  Values values(plan.tensors.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[plan.blocks[0].inputs[i]] = inputs[i];
  for (size_t i = 0; i < values.size(); ++i) {
    const Plan::Tensor& tensor = plan.tensors[i];
    if (!tensor.is_constant) continue;
    const auto type = schema::TensorType::RowMajor(tensor.dtype, tensor.sizes);
    values[i] = StoredValue(
        graph, type,
        {{static_cast<const std::byte*>(tensor.data), static_cast<size_t>(type.byte_size())},
         tensor.owner},
        Text(prefix, i));
  }
  for (const Plan::Step& step : plan.blocks[0].steps) {
    Arguments arguments;
    for (const Plan::Argument& given : step.arguments) {
      Argument& argument = arguments.emplace_back();
      argument.kind = given.kind;
      argument.reals = given.reals;
      argument.text = given.text;
      for (const int64_t item : given.integers)
        given.holds_tensors() ? argument.tensors.push_back(values[item])
                              : argument.integers.push_back(item);
    }
    graph.origin = step.origin;
    const Plan::Tensor& result = plan.tensors[step.outputs[0]];
    values[step.outputs[0]] =
        LiftCall(graph, *step.kernel, arguments, {{result.dtype, DimsOf(result.sizes)}}, false)[0];
  }
  Values results;
  for (const uint32_t output : plan.blocks[0].outputs) results.push_back(values[output]);
  return results;
}

Expr PrimResult(const prim::Primitive& op, const Dims& x) {
  if (op == prim::kNeg) return -x[0];
  if (op == prim::kSymInt) return x[0];
  if (op == prim::kSymNot) return IsEqual(x[0], 0);
  if (op == prim::kAdd) return x[0] + x[1];
  if (op == prim::kSub) return x[0] - x[1];
  if (op == prim::kMul) return x[0] * x[1];
  if (op == prim::kFloordiv) return FloorDiv(x[0], x[1]);
  if (op == prim::kSymMax) return Max(x[0], x[1]);
  if (op == prim::kSymMin) return Min(x[0], x[1]);
  if (op == prim::kEq) return IsEqual(x[0], x[1]);
  if (op == prim::kLt || op == prim::kGe)
    return op == prim::kLt ? IsLess(x[0], x[1]) : 1 - IsLess(x[0], x[1]);
  if (op == prim::kGt || op == prim::kLe)
    return op == prim::kGt ? IsLess(x[1], x[0]) : 1 - IsLess(x[1], x[0]);
  if (op == prim::kFloordivInt) return TruncDiv(x[0], x[1]);
  if (op == prim::kMod || op == prim::kModInt) return x[0] - TruncDiv(x[0], x[1]) * x[1];
  Refuse("it computes a size with real numbers");
}

class Lifter {
 public:
  Lifter(const ProgramFile& file, const schema::Method& method, const ExternalData& data,
         Graph& graph)
      : file_(file), method_(method), data_(data), graph_(graph), notes_(Check(file.ReadNotes())) {}

  void Run() {
    const Signature signature = stock::SignatureOf(method_, method_.name);
    for (size_t i = 0; i < method_.inputs.size(); ++i)
      DeclareInput(method_.inputs[i], signature.inputs[i].name);
    const std::vector<stock::MutableBuffer> buffers =
        stock::FindMutableBuffers(file_, method_, DecodeDelegates());
    for (const stock::MutableBuffer& buffer : buffers) DeclareState(buffer);
    for (const schema::Chain& chain : method_.chains) {
      for (const Instruction& instruction : chain.instructions) {
        const std::string place = Text("instruction ", &instruction - chain.instructions.data());
        graph_.origin = place;
        Check(At(place, Catch([&] { Lift(instruction); })));
      }
    }
    for (size_t i = 0; i < method_.outputs.size(); ++i) {
      graph_.main.outputs.push_back(Read(method_.outputs[i]));
      graph_.output_names.push_back(signature.outputs[i].name);
    }
    for (const stock::MutableBuffer& buffer : buffers) {
      graph_.main.outputs.push_back(Read(buffer.members[0].value));
      graph_.output_names.push_back(buffer.name);
    }
  }

 private:
  // Tensors in one place are views of each other, or follow each other in time.
  using Place = std::pair<int64_t, uint64_t>;

  const schema::Tensor& Declared(int32_t index) const {
    const auto* tensor = index < 0 ? nullptr : std::get_if<schema::Tensor>(&method_.values[index]);
    if (tensor == nullptr) Refuse("value ", index, " is not a tensor");
    if (IsComplex(tensor->dtype)) Refuse("it has complex tensors");
    return *tensor;
  }

  static bool IsStatic(const schema::Tensor& tensor) {
    return tensor.dynamism == schema::Dynamism::kStatic;
  }

  Place PlaceOf(int32_t index) const {
    const schema::Tensor& tensor = Declared(index);
    return tensor.placement && tensor.byte_size() > 0
               ? Place(tensor.placement->arena, tensor.placement->offset)
               : Place(-1, index);
  }

  // The file does not say which sizes vary, so each one may.
  void DeclareInput(int32_t index, const std::string& name) {
    const schema::Tensor& tensor = Declared(index);
    Dims dims = DimsOf(tensor.sizes);
    std::vector<int> binding;
    for (int axis = 0; !IsStatic(tensor) && axis < std::ssize(dims); ++axis) {
      if (tensor.sizes[axis] <= 1) continue;
      dims[axis] = graph_.NewSymbol(Text(name, "_dim", axis), {0, tensor.sizes[axis]});
      binding.push_back(axis);
    }
    const Value input = graph_.main.inputs.emplace_back(graph_.NewValue({tensor.dtype, dims}));
    input->name = name;
    input->binding_dims = binding;
    Write(index, input);
  }

  Value Stored(const schema::Tensor& tensor) {
    const std::optional<Bytes> bytes = Check(data_.StoredBytes(tensor, file_));
    if (!bytes) return {};
    Value& value = constants_[{bytes->data(), Text(tensor.TypeText(), tensor.name)}];
    const std::string_view name = NameOf(tensor, notes_);
    if (!value)
      value = StoredValue(graph_, tensor, {*bytes},
                          name.empty()
                              ? Text(tensor.placement ? "state_" : "constant_", tensor.data_index)
                              : std::string(name));
    return value;
  }

  Value Empty(const schema::Tensor& tensor) {
    return graph_.NewConstant(OwnedConstant(tensor.dtype, Shape(tensor.sizes), {}));
  }

  stock::DelegateInputs DecodeDelegates() {
    stock::DelegateInputs inputs;
    for (const Instruction* call : xnnpack::FirstCalls(method_)) {
      delegates_.push_back(Check(
          xnnpack::Decode(file_, method_, delegates_.size(), call, data_, xnnpack::Form::kFloats)));
      inputs.push_back(delegates_.back().inputs);
    }
    return inputs;
  }

  void DeclareState(const stock::MutableBuffer& buffer) {
    const int32_t index = buffer.members[0].value;
    const schema::Tensor& tensor = Declared(index);
    for (const stock::MutableBuffer::Member& member : buffer.members) {
      if (Declared(member.value).byte_size() != tensor.byte_size())
        Refuse("it uses a part of the state ", Quoted(buffer.name), " where that lies");
    }
    const Value state =
        graph_.main.inputs.emplace_back(graph_.NewValue({tensor.dtype, DimsOf(tensor.sizes)}));
    state->name = buffer.name;
    graph_.states.push_back(buffer.initial != nullptr ? Stored(*buffer.initial) : Value());
    Write(index, state);
  }

  Value Read(int32_t index) {
    if (const auto view = views_.find(index); view != views_.end())
      return View(Read(view->second.first), view->second.second);
    const schema::Tensor& tensor = Declared(index);
    const auto [entry, is_new] = contents_.try_emplace(PlaceOf(index));
    if (is_new && tensor.placement && tensor.byte_size() > 0)
      Refuse("it keeps value ", index, " between runs, without a fixed shape or memory of its own");
    if (is_new) entry->second = tensor.placement ? Empty(tensor) : Stored(tensor);
    if (!entry->second || entry->second.dtype() != tensor.dtype)
      Refuse("it uses value ", index, ", which has no counterpart in the graph");
    return IsStatic(tensor) ? View(entry->second, DimsOf(tensor.sizes)) : entry->second;
  }

  void Write(int32_t index, Value value) {
    if (const auto view = views_.find(index); view != views_.end())
      return Write(view->second.first, View(value, Read(view->second.first).dims()));
    contents_[PlaceOf(index)] = value;
  }

  Argument ArgumentOf(int64_t index) {
    if (const auto computed = integers_.find(index); computed != integers_.end())
      return computed->second;
    const auto convert = [&]<typename T>(const T& value) -> Argument {
      if constexpr (std::is_same_v<T, schema::Tensor>) {
        return Read(static_cast<int32_t>(index));
      } else if constexpr (std::is_same_v<T, schema::IntList>) {
        Dims list;
        for (const int64_t item : value.items) list.push_back(IntegerOf(item));
        return list;
      } else if constexpr (std::is_same_v<T, schema::TensorList>) {
        Values list;
        for (const int32_t item : value.items)
          list.push_back(item < 0 ? Value() : ArgumentOf(item).tensor());
        return list;
      } else if constexpr (std::is_same_v<T, std::vector<bool>>) {
        return Ints(value.begin(), value.end());
      } else if constexpr (std::is_same_v<T, std::string>) {
        return std::string_view(value);
      } else if constexpr (std::is_same_v<T, std::monostate>) {
        return std::nullopt;
      } else {
        return value;
      }
    };
    return std::visit(convert, method_.values[index]);
  }

  Expr IntegerOf(int64_t index) {
    const Argument argument = ArgumentOf(index);
    if (argument.kind != Argument::Kind::kInt && argument.kind != Argument::Kind::kBool)
      Refuse("it computes a size with real numbers");
    return argument.integers[0];
  }

  void Lift(const Instruction& instruction) {
    if (instruction.kind == Instruction::Kind::kFree) return;
    if (instruction.kind == Instruction::Kind::kDelegateCall) return LiftDelegate(instruction);
    if (instruction.kind != Instruction::Kind::kKernelCall) Refuse("it has control flow");
    const std::string name = method_.operators[instruction.target].FullName();
    Check(At(name, Catch([&] {
               const prim::Primitive* primitive = prim::Find(name);
               primitive != nullptr ? LiftPrim(*primitive, instruction.arguments)
                                    : LiftKernel(*kernels::FindKernel(name), instruction.arguments);
             })));
  }

  // Each layer of a language model may pick the position out of the same tensor again.
  Expr ReadOnce(Value scalar) {
    Value source = scalar;
    int64_t position = 0;
    while (source->producer && source->producer->Has(ops::Trait::kView))
      source = source->producer->input(0);
    if (source->producer && source->producer->Is(aten::kSliceCopy)) {
      const auto slice = ArgumentsOf(aten::kSliceCopy, source->producer->arguments);
      if (slice.self.rank() == 1 && slice.start && slice.start->is_constant()) {
        source = slice.self;
        position = slice.start->offset();
      }
    }
    const auto [entry, is_new] = scalars_.try_emplace({source->id, position});
    return is_new ? entry->second = ReadScalar(scalar) : entry->second;
  }

  void LiftPrim(const prim::Primitive& op, std::span<const int32_t> arguments) {
    const int32_t result = arguments.back();
    if (op == prim::kView && !schema::DemandOf(Declared(result)).empty()) {
      const Expr holds = IsEqual(shape::ProductOf(ArgumentOf(arguments[1]).integers), 1);
      if (holds != 1) Require(IntegerScalar(graph_, holds), schema::DemandOf(Declared(result)));
    } else if (op == prim::kView) {
      const Type type{Declared(result).dtype, DimsOf(Declared(result).sizes)};
      const Dims dims = LiftCall(graph_, kernels::KernelOf(aten::kViewCopy),
                                 {Read(arguments[0]), ArgumentOf(arguments[1])}, {type}, false)[0]
                            .dims();
      const auto inner = views_.find(arguments[0]);
      const int32_t source = inner == views_.end() ? arguments[0] : inner->second.first;
      viewed_.insert(source);
      if (viewed_.contains(result) || contents_.contains({-1, result})) Refuse("it reuses a view");
      views_[result] = {source, dims};
    } else if (op == prim::kSymSize) {
      integers_[result] = Read(arguments[0]).dim(IntegerOf(arguments[1]).offset());
    } else if (op == prim::kSymNumel) {
      integers_[result] = Read(arguments[0]).element_count();
    } else if (op == prim::kLocalScalarDense) {
      if (!IsInteger(Declared(arguments[0]).dtype))
        Refuse("it reads a scalar that is not an integer");
      integers_[result] = ReadOnce(Read(arguments[0]));
    } else {
      Dims operands;
      for (const int32_t argument : arguments.first(arguments.size() - 1))
        operands.push_back(IntegerOf(argument));
      integers_[result] = PrimResult(op, operands);
    }
  }

  void LiftKernel(const kernels::Kernel& kernel, std::span<const int32_t> indices) {
    const size_t count = kernel.parameters.size();
    Arguments arguments;
    for (const int32_t index : indices.first(count)) arguments.push_back(ArgumentOf(index));
    std::vector<int32_t> outputs;
    for (const int32_t index : kernel.trait == kernels::Trait::kInPlace
                                   ? indices.first(1)
                                   : indices.subspan(count, indices.size() - count - 1)) {
      const auto* list = std::get_if<schema::TensorList>(&method_.values[index]);
      list != nullptr ? void(outputs.insert(outputs.end(), list->items.begin(), list->items.end()))
                      : outputs.push_back(index);
    }
    std::vector<Type> declared;
    bool is_static = true;
    for (const int32_t output : outputs) {
      declared.push_back({Declared(output).dtype, DimsOf(Declared(output).sizes)});
      is_static = is_static && IsStatic(Declared(output));
    }
    const Values results = LiftCall(graph_, kernel, arguments, declared, is_static);
    for (size_t i = 0; i < outputs.size(); ++i) Write(outputs[i], results[i]);
    size_t next = outputs.size();
    for (const int64_t position : llama::ChangedArguments(kernel)) {
      if (arguments[position].tensor().is_constant() && !Declared(indices[position]).placement)
        Refuse("it would overwrite a constant");
      Write(indices[position], results[next++]);
    }
  }

  void LiftDelegate(const Instruction& call) {
    const xnnpack::DecodedDelegate& decoded = delegates_[call.target];
    const auto argument = [&](uint32_t position) {
      PTERON_EXPECT(position < call.arguments.size(), "the call has no argument ", position);
      return call.arguments[position];
    };
    Values inputs;
    for (const uint32_t input : decoded.inputs) inputs.push_back(Read(argument(input)));
    const Values results = LiftPlan(graph_, decoded.plan, inputs,
                                    Text(method_.name, ".delegate_", call.target, ".constant_"));
    for (size_t i = 0; i < results.size(); ++i) Write(argument(decoded.outputs[i]), results[i]);
  }

  const ProgramFile& file_;
  const schema::Method& method_;
  const ExternalData& data_;
  Graph& graph_;
  schema::Notes notes_;
  std::map<Place, Value> contents_;
  std::map<int32_t, std::pair<int32_t, Dims>> views_;
  std::set<int32_t> viewed_;
  std::map<int64_t, Expr> integers_;
  std::map<std::pair<const std::byte*, std::string>, Value> constants_;
  std::map<std::pair<int64_t, int64_t>, Expr> scalars_;  // by value, and position in it
  std::vector<xnnpack::DecodedDelegate> delegates_;
};

}  // namespace

void LiftMethod(const ProgramFile& file, const schema::Method& method, const ExternalData& data,
                Graph& graph) {
  Lifter(file, method, data, graph).Run();
}

}  // namespace pteron::converter
