#include "loader/decode_method.h"

#include "base/status.h"
#include "schema/flatbuffer_reading.h"
#include "schema/program_generated.h"

namespace pteron {
namespace {

using schema::Instruction;
using schema::NumbersOf;
using schema::SizeOf;
using schema::TextOf;
using schema::Value;

absl::StatusOr<Value> DecodeTensor(const wire::Tensor& encoded) {
  PTERON_REQUIRE(encoded.storage_offset() == 0, "the storage offset is ", encoded.storage_offset(),
                 ", and must be 0");
  PTERON_REQUIRE(SizeOf(encoded.sizes()) <= kMaxRank, "the rank is ", SizeOf(encoded.sizes()),
                 ", above the limit of ", kMaxRank);
  schema::Tensor tensor;
  tensor.dtype = static_cast<DType>(encoded.dtype());
  if (encoded.sizes() != nullptr) {
    tensor.sizes.assign(encoded.sizes()->begin(), encoded.sizes()->end());
  }
  tensor.dim_order = NumbersOf(encoded.dim_order());
  tensor.dynamism = static_cast<schema::Dynamism>(encoded.dynamism());
  tensor.data_index = encoded.data_index();
  tensor.requires_grad = encoded.requires_grad();
  tensor.layout = encoded.layout();
  if (const wire::Placement* placement = encoded.placement()) {
    tensor.placement = {placement->arena(),
                        uint64_t{placement->offset_high()} << 32 | placement->offset_low()};
  }
  if (const wire::TensorDetails* details = encoded.details()) {
    if (details->place() > wire::TensorPlace::MAX) {
      return Unsupported("its data is in the unknown place ", static_cast<int>(details->place()));
    }
    tensor.state_list = details->initial_state();
    tensor.device = {details->device_type(), details->device_index()};
    tensor.name = TextOf(details->name());
    tensor.external = details->place() == wire::TensorPlace::External;
  }
  return Value(std::move(tensor));
}

absl::StatusOr<Value> DecodeValue(const wire::Value& value) {
  if (value.content_type() == wire::Content::Null) return Value();
  PTERON_REQUIRE(value.content() != nullptr, "it has no content");
  switch (value.content_type()) {
    case wire::Content::Int:
      return Value(value.content_as_Int()->value());
    case wire::Content::Bool:
      return Value(value.content_as_Bool()->value());
    case wire::Content::Double:
      return Value(value.content_as_Double()->value());
    case wire::Content::Tensor:
      return DecodeTensor(*value.content_as_Tensor());
    case wire::Content::String:
      return Value(std::string(TextOf(value.content_as_String()->value())));
    case wire::Content::IntList:
      return Value(schema::IntList{NumbersOf(value.content_as_IntList()->items())});
    case wire::Content::DoubleList:
      return Value(NumbersOf(value.content_as_DoubleList()->items()));
    case wire::Content::BoolList: {
      const std::vector<uint8_t> items = NumbersOf(value.content_as_BoolList()->items());
      return Value(std::vector<bool>(items.begin(), items.end()));
    }
    case wire::Content::TensorList:
      return Value(schema::TensorList{NumbersOf(value.content_as_TensorList()->items()), false});
    case wire::Content::OptionalTensorList:
      return Value(
          schema::TensorList{NumbersOf(value.content_as_OptionalTensorList()->items()), true});
    default:
      return Unsupported("it has the unknown type ", static_cast<int>(value.content_type()));
  }
}

absl::StatusOr<Instruction> DecodeInstruction(const wire::Instruction& encoded) {
  using Kind = Instruction::Kind;
  PTERON_REQUIRE(encoded.action() != nullptr, "it has no content");
  if (const auto* call = encoded.action_as_KernelCall()) {
    return Instruction{Kind::kKernelCall, call->operator_index(), NumbersOf(call->arguments())};
  }
  if (const auto* call = encoded.action_as_DelegateCall()) {
    return Instruction{Kind::kDelegateCall, call->delegate_index(), NumbersOf(call->arguments())};
  }
  if (const auto* move = encoded.action_as_Move()) {
    return Instruction{Kind::kMove, 0, {move->source(), move->target()}};
  }
  if (const auto* jump = encoded.action_as_JumpIfFalse()) {
    return Instruction{Kind::kJumpIfFalse, jump->destination(), {jump->condition()}};
  }
  if (const auto* release = encoded.action_as_Free()) {
    return Instruction{Kind::kFree, 0, {release->value()}};
  }
  return Unsupported("it has the unknown type ", static_cast<int>(encoded.action_type()));
}

// Decodes each table of a list, and says in an error which one it was.
template <typename Table, typename Item, typename Decode>
absl::Status DecodeAll(const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables,
                       std::string_view noun, std::vector<Item>& items, Decode decode) {
  items.reserve(SizeOf(tables));
  for (uint32_t i = 0; i < SizeOf(tables); ++i) {
    absl::StatusOr<Item> item = decode(*tables->Get(i));
    if (!item.ok()) return At(Text(noun, " ", i), item.status());
    items.push_back(*std::move(item));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<schema::StackFrame>> DecodeStackTrace(const wire::StackTrace& trace) {
  std::vector<schema::StackFrame> frames;
  PTERON_RETURN_IF_ERROR(DecodeAll(trace.frames(), "frame", frames, [](const wire::StackFrame& in) {
    return schema::StackFrame{std::string(TextOf(in.file())), in.line(),
                              std::string(TextOf(in.function())), std::string(TextOf(in.source()))};
  }));
  return frames;
}

absl::StatusOr<schema::Chain> DecodeChain(const wire::Chain& encoded) {
  schema::Chain chain;
  PTERON_RETURN_IF_ERROR(
      DecodeAll(encoded.instructions(), "instruction", chain.instructions, DecodeInstruction));
  PTERON_RETURN_IF_ERROR(
      DecodeAll(encoded.stack_traces(), "stack trace", chain.stack_traces, DecodeStackTrace));
  return chain;
}

std::pair<int32_t, schema::Device> DecodeArenaDevice(const wire::ArenaDevice& encoded) {
  return {encoded.arena(), {encoded.device_type(), encoded.device_index()}};
}

schema::Operator DecodeOperator(const wire::Operator& op) {
  return {std::string(TextOf(op.name())), std::string(TextOf(op.overload()))};
}

}  // namespace

absl::StatusOr<schema::Method> DecodeMethod(
    const wire::Method& encoded,
    absl::FunctionRef<absl::StatusOr<uint32_t>(const wire::BlobReference&)> add_blob) {
  schema::Method method;
  method.name = TextOf(encoded.name());
  if (const wire::TreeSpecs* trees = encoded.tree_specs()) {
    method.input_tree = TextOf(trees->inputs());
    method.output_tree = TextOf(trees->outputs());
  }
  method.inputs = NumbersOf(encoded.inputs());
  method.outputs = NumbersOf(encoded.outputs());
  if (SizeOf(encoded.arena_sizes()) > 0) method.arena_sizes = NumbersOf(encoded.arena_sizes());
  const auto decode_delegate = [&](const wire::Delegate& in) -> absl::StatusOr<schema::Delegate> {
    PTERON_REQUIRE(in.blob() != nullptr, "it has no blob");
    schema::Delegate delegate;
    delegate.backend = TextOf(in.backend());
    PTERON_ASSIGN_OR_RETURN(delegate.blob, add_blob(*in.blob()));
    for (uint32_t i = 0; i < SizeOf(in.options()); ++i) {
      const wire::DelegateOption& option = *in.options()->Get(i);
      delegate.options.emplace_back(TextOf(option.key()), NumbersOf(option.value()));
    }
    return delegate;
  };
  PTERON_RETURN_IF_ERROR(DecodeAll(encoded.values(), "value", method.values, DecodeValue));
  PTERON_RETURN_IF_ERROR(DecodeAll(encoded.chains(), "chain", method.chains, DecodeChain));
  PTERON_RETURN_IF_ERROR(
      DecodeAll(encoded.operators(), "operator", method.operators, DecodeOperator));
  PTERON_RETURN_IF_ERROR(
      DecodeAll(encoded.delegates(), "delegate", method.delegates, decode_delegate));
  PTERON_RETURN_IF_ERROR(
      DecodeAll(encoded.arena_devices(), "arena", method.arena_devices, DecodeArenaDevice));
  return method;
}

}  // namespace pteron
