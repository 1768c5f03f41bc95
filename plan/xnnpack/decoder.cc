#include "plan/xnnpack/decoder.h"

#include <algorithm>

#include "base/dtype.h"
#include "loader/xnnpack_blob.h"
#include "plan/check_plan.h"
#include "plan/xnnpack/operands.h"

namespace pteron::xnnpack {
namespace {

using kernels::Activation;
using Ints = std::vector<int64_t>;
using Operand = PlanBuilder::Tensor;

constexpr DType kFloat = DType::kFloat32;
// The same in every operator that starts with a native::Product.
constexpr size_t kResidualAt = native::kLinear.PositionOf("residual");
constexpr size_t kActivationAt = native::kLinear.PositionOf("activation");

class Decoder {
 public:
  Decoder(const Graph& graph, std::vector<const schema::Tensor*> arguments, const ProgramFile& file,
          const ExternalData& data, Form form)
      : graph_(graph),
        arguments_(std::move(arguments)),
        uses_integers_(form == Form::kIntegers),
        values_(file, data) {}

  // It runs once, at load, so it is compiled for size.
  [[gnu::cold]] absl::StatusOr<DecodedDelegate> Run() {
    for (const Value& value : graph_.values) {
      PTERON_REQUIRE(value.dims.size() < kMaxRank && CheckedByteSize(kFloat, value.dims), "value ",
                     value.id, " has the impossible shape ", value.dims);
      values_[value.id] = {.value = &value, .uses = value.is_output ? 1 : 0};
      PTERON_RETURN_IF_ERROR(At(PlaceOf(value), values_.constants.CheckQuantization(value)));
      if (value.is_input) PTERON_RETURN_IF_ERROR(At(PlaceOf(value), AddInput(value)));
    }
    for (const Node& node : graph_.nodes) {
      for (const uint32_t id : node.inputs) ++values_[id].uses;
    }
    for (const Node& node : graph_.nodes) {
      builder_.origin = Text(OpName(node.op), " ", &node - graph_.nodes.data());
      PTERON_RETURN_IF_ERROR(At(builder_.origin, Add(Trimmed(node))));
    }
    builder_.origin.clear();
    for (const Value& value : graph_.values) {
      if (value.is_output) PTERON_RETURN_IF_ERROR(At(PlaceOf(value), AddOutput(value)));
    }
    PTERON_RETURN_IF_ERROR(builder_.missing_kernel);
    result_.to_pack = std::move(values_.constants.to_pack);
    result_.plan = std::move(builder_.plan);
    PTERON_RETURN_IF_ERROR(CheckPlan(result_.plan));
    return std::move(result_);
  }

 private:
  static std::string PlaceOf(const Value& value) {
    const bool has_key = value.constant && value.constant->key;
    return Text("value ", value.id, has_key ? " " + Quoted(*value.constant->key) : "");
  }

  absl::StatusOr<const schema::Tensor*> ArgumentOf(const Value& value) const {
    PTERON_REQUIRE(value.argument < arguments_.size() && arguments_[value.argument] != nullptr,
                   "the call has no tensor as argument ", value.argument);
    return arguments_[value.argument];
  }

  // Whether an argument's elements are the value's own bytes, and stay bytes.
  bool PassesBytes(const Value& value, const schema::Tensor& argument) const {
    return uses_integers_ && HasGrid(value) && StorageOf(value.datatype) == argument.dtype;
  }

  // `op` takes a tensor, the grid of `value`, and `more`.
  Operand OnGrid(const auto& op, Operand x, const Value& value, DType result, auto... more) {
    const IntegerLimits limits =
        LimitsOf(value.datatype == Datatype::kInt8 ? DType::kInt8 : DType::kUInt8);
    return builder_.Step(op,
                         {x, double{value.quantization.scales[0]}, value.quantization.zero_point,
                          limits.min, limits.max, more...},
                         result, x.rank);
  }

  // The runner holds tensors row-major, and the graph has them in their dim order.
  absl::Status AddInput(const Value& value) {
    PTERON_ASSIGN_OR_RETURN(const schema::Tensor* argument, ArgumentOf(value));
    Operand x = builder_.Input(argument->dtype, static_cast<int>(argument->sizes.size()));
    result_.inputs.push_back(value.argument);
    if (!argument->is_row_major())
      x = builder_.Step(aten::kPermuteCopy,
                        {x, Ints(argument->dim_order.begin(), argument->dim_order.end())}, x.dtype,
                        x.rank);
    if (x.rank != std::ssize(value.dims)) x = builder_.View(x, value.dims);
    if (PassesBytes(value, *argument)) {
      values_[value.id].bytes = {values_.Recentre(x, DType::kUInt8), values_.GridOf(value)};
    } else {
      values_[value.id].floats = AsFloats(x, value, builder_);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Operand> ElementsFor(const Value& value, const schema::Tensor& argument) {
    if (PassesBytes(value, argument)) {
      PTERON_ASSIGN_OR_RETURN(const BytesOnGrid x, values_.BytesOf(value.id));
      return values_.Recentre(x.bytes, argument.dtype);
    }
    PTERON_ASSIGN_OR_RETURN(const Operand x, values_.FloatsOf(value.id));
    return HasGrid(value) ? OnGrid(quantized::kQuantizePerTensor, x, value, argument.dtype,
                                   static_cast<int>(argument.dtype))
                          : builder_.Cast(x, argument.dtype);
  }

  absl::Status AddOutput(const Value& value) {
    PTERON_ASSIGN_OR_RETURN(const schema::Tensor* argument, ArgumentOf(value));
    PTERON_ASSIGN_OR_RETURN(Operand x, ElementsFor(value, *argument));
    if (x.rank != std::ssize(argument->sizes)) {
      x = builder_.View(x, argument->sizes);
    } else if (!argument->is_row_major()) {
      Ints inverse(x.rank);
      for (int i = 0; i < x.rank; ++i) inverse[argument->dim_order[i]] = i;
      x = builder_.Step(aten::kPermuteCopy, {x, inverse}, x.dtype, x.rank);
    }
    builder_.Output(x);
    result_.outputs.push_back(value.argument);
    return absl::OkStatus();
  }

  // The last step, if it is a product without an activation whose result nothing else needs.
  Plan::Step* OpenProduct(Operand tensor) {
    Plan::Step* step = tensor.index == open_ ? builder_.LastStepOf(tensor) : nullptr;
    const bool is_product =
        step != nullptr && step->kernel->Find(native::Product::kParameters) == 0;
    return is_product && step->arguments[kActivationAt].reals[0] == 0 ? step : nullptr;
  }

  Operand Activate(Operand x, Activation activation) {
    Plan::Step* product = OpenProduct(x);
    if (product == nullptr)
      return builder_.Step(native::kActivate, {x, activation}, kFloat, x.rank);
    product->arguments[kActivationAt] = PlanBuilder::Argument(activation);
    return x;
  }

  absl::StatusOr<Operand> Compute(const Node& node, std::span<const Operand> inputs, int rank) {
    if (const std::optional<Activation> activation = ActivationOf(node))
      return Activate(inputs[0], *activation);
    // Where sizes vary, the dims are only bounds, and either operand may turn out to broadcast.
    if (node.op == Op::kAdd && is_static_ &&
        values_[node.inputs[0]].value->dims == values_[node.inputs[1]].value->dims) {
      for (const size_t i : {0, 1}) {
        Plan::Step* product = OpenProduct(inputs[i]);
        if (product == nullptr || product->arguments[kResidualAt].holds_tensors()) continue;
        product->arguments[kResidualAt] = PlanBuilder::Argument(inputs[1 - i]);
        return inputs[i];
      }
    }
    return AddNode(node, inputs, rank, builder_);
  }

  // A slice of a whole dimension takes all of it, whatever its size in a run.
  Node Trimmed(Node node) {
    if (node.op != Op::kSlice || node.inputs[0] == kNoValue) return node;
    const Ints& from = values_[node.inputs[0]].value->dims;
    for (size_t dim = 0; dim < std::min(from.size(), node.sizes.size()); ++dim) {
      if (node.sizes[dim] == from[dim]) node.sizes[dim] = 0;
    }
    return node;
  }

  // Enters a node's result, rounded as its type says.
  void Enter(Operand x, const Node& node, Operands::Entry& entry) {
    const Value& value = *entry.value;
    const int inner_rank = value.quantization.inner_rank;
    const bool chooses_grid =
        node.op == Op::kConvert && (value.datatype == Datatype::kInt8Dynamic ||
                                    value.datatype == Datatype::kInt8DynamicPacked);
    if (!chooses_grid && !HasGrid(value)) {
      entry.floats = x;
    } else if (uses_integers_) {
      entry.bytes =
          chooses_grid ? values_.QuantizeToOwnGrid(x, inner_rank) : values_.Quantize(x, value);
    } else {
      entry.floats = chooses_grid
                         ? builder_.Step(native::kRoundToOwnGrid, {x, inner_rank}, kFloat, x.rank)
                         : OnGrid(native::kRoundToGrid, x, value, kFloat);
    }
  }

  absl::Status Add(const Node& node) {
    if (node.outputs.empty()) return Unsupported("Pteron does not know this operator");
    Operands::Entry& entry = values_[node.outputs[0]];
    PTERON_REQUIRE(entry.value != nullptr && !entry.floats && !entry.bytes,
                   "its result is absent, or was computed before");
    if (uses_integers_) {
      PTERON_ASSIGN_OR_RETURN(const bool is_added, AddIntegerNode(node, is_static_, values_));
      if (is_added) return absl::OkStatus();
    }
    const bool takes_bias = node.op == Op::kFullyConnected || node.groups > 0;
    std::vector<Operand> inputs;
    for (const uint32_t id : node.inputs) {
      if (id == kNoValue && takes_bias && inputs.size() == 2) continue;
      PTERON_ASSIGN_OR_RETURN(inputs.emplace_back(), values_.FloatsOf(id));
    }
    const size_t first_new = builder_.plan.tensors.size();
    PTERON_ASSIGN_OR_RETURN(Operand result,
                            Compute(node, inputs, static_cast<int>(entry.value->dims.size())));
    if (result.index >= first_new) open_ = result.index;
    if (const Activation clamp = ClampOf(node); clamp.kind != Activation::Kind::kNone)
      result = Activate(result, clamp);
    Enter(result, node, entry);
    if (entry.uses != 1) open_ = kNoValue;
    return absl::OkStatus();
  }

  const Graph& graph_;
  std::vector<const schema::Tensor*> arguments_;
  bool is_static_ = std::ranges::all_of(arguments_, [](const schema::Tensor* argument) {
    return argument == nullptr || argument->dynamism == schema::Dynamism::kStatic;
  });
  bool uses_integers_;
  Operands values_;
  PlanBuilder& builder_ = values_.builder;
  uint32_t open_ = kNoValue;  // the latest result, if it has a single use
  DecodedDelegate result_;
};

}  // namespace

std::vector<const schema::Instruction*> FirstCalls(const schema::Method& method) {
  std::vector<const schema::Instruction*> calls(method.delegates.size());
  for (const schema::Chain& chain : method.chains) {
    for (const schema::Instruction& call : chain.instructions) {
      if (call.kind == schema::Instruction::Kind::kDelegateCall && calls[call.target] == nullptr)
        calls[call.target] = &call;
    }
  }
  return calls;
}

absl::StatusOr<DecodedDelegate> Decode(const ProgramFile& file, const schema::Method& method,
                                       size_t delegate, const schema::Instruction* call,
                                       const ExternalData& data, Form form) {
  PTERON_ASSIGN_OR_RETURN(const Graph graph,
                          DecodeXnnpackBlob(file.delegate_blobs[method.delegates[delegate].blob]));
  PTERON_RETURN_IF_ERROR(data.CheckConstants(graph));
  if (call == nullptr) return DecodedDelegate{PlanBuilder().plan};
  std::vector<const schema::Tensor*> arguments;
  for (const int32_t index : call->arguments)
    arguments.push_back(std::get_if<schema::Tensor>(&method.values[index]));
  return Decoder(graph, std::move(arguments), file, data, form).Run();
}

}  // namespace pteron::xnnpack
