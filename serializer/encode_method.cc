#include "serializer/encode_method.h"

#include "base/status.h"

namespace pteron {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using schema::Instruction;

// Each call adds to the builder, so none is nested in another's arguments: the order of those is
// up to the compiler, and the file must not be.
class ValueEncoder {
 public:
  explicit ValueEncoder(FlatBufferBuilder& builder) : builder_(builder) {}

  Offset<wire::Value> operator()(std::monostate) { return Wrap(wire::CreateNull(builder_)); }
  Offset<wire::Value> operator()(int64_t value) { return Wrap(wire::CreateInt(builder_, value)); }
  Offset<wire::Value> operator()(bool value) { return Wrap(wire::CreateBool(builder_, value)); }
  Offset<wire::Value> operator()(double value) {
    // Otherwise -0.0 would be dropped as equal to the default.
    builder_.ForceDefaults(true);
    const auto content = wire::CreateDouble(builder_, value);
    builder_.ForceDefaults(false);
    return Wrap(content);
  }
  Offset<wire::Value> operator()(const std::string& value) {
    return Wrap(wire::CreateString(builder_, builder_.CreateString(value)));
  }
  Offset<wire::Value> operator()(const schema::IntList& list) {
    return Wrap(wire::CreateIntListDirect(builder_, &list.items));
  }
  Offset<wire::Value> operator()(const std::vector<double>& list) {
    return Wrap(wire::CreateDoubleListDirect(builder_, &list));
  }
  Offset<wire::Value> operator()(const std::vector<bool>& list) {
    return Wrap(wire::CreateBoolList(builder_, builder_.CreateVector(list)));
  }
  Offset<wire::Value> operator()(const schema::TensorList& list) {
    return list.optional ? Wrap(wire::CreateOptionalTensorListDirect(builder_, &list.items))
                         : Wrap(wire::CreateTensorListDirect(builder_, &list.items));
  }
  Offset<wire::Value> operator()(const schema::Tensor& tensor) {
    Offset<wire::Placement> placement;
    if (tensor.placement) {
      const auto [arena, offset] = *tensor.placement;
      placement = wire::CreatePlacement(builder_, arena, static_cast<uint32_t>(offset),
                                        static_cast<uint32_t>(offset >> 32));
    }
    Offset<wire::TensorDetails> details;
    if (!tensor.name.empty() || tensor.state_list != 0 || tensor.device.type != 0) {
      details = wire::CreateTensorDetails(
          builder_, tensor.state_list, builder_.CreateString(tensor.name),
          tensor.external ? wire::TensorPlace::External : wire::TensorPlace::Segment,
          tensor.device.type, tensor.device.index);
    }
    const std::vector<int32_t> sizes(tensor.sizes.begin(), tensor.sizes.end());
    return Wrap(wire::CreateTensorDirect(builder_, static_cast<int8_t>(tensor.dtype), 0, &sizes,
                                         &tensor.dim_order, tensor.requires_grad, tensor.data_index,
                                         placement, tensor.layout,
                                         static_cast<int8_t>(tensor.dynamism), details));
  }

 private:
  template <typename Table>
  Offset<wire::Value> Wrap(Offset<Table> content) {
    return wire::CreateValue(builder_, wire::ContentTraits<Table>::enum_value, content.Union());
  }

  FlatBufferBuilder& builder_;
};

Offset<wire::Instruction> EncodeInstruction(const Instruction& in, FlatBufferBuilder& builder) {
  const auto wrap = [&]<typename Table>(Offset<Table> action) {
    return wire::CreateInstruction(builder, wire::ActionTraits<Table>::enum_value, action.Union());
  };
  switch (in.kind) {
    case Instruction::Kind::kKernelCall:
      return wrap(wire::CreateKernelCallDirect(builder, in.target, &in.arguments));
    case Instruction::Kind::kDelegateCall:
      return wrap(wire::CreateDelegateCallDirect(builder, in.target, &in.arguments));
    case Instruction::Kind::kMove:
      return wrap(wire::CreateMove(builder, in.arguments[0], in.arguments[1]));
    case Instruction::Kind::kJumpIfFalse:
      return wrap(wire::CreateJumpIfFalse(builder, in.arguments[0], in.target));
    case Instruction::Kind::kFree:
      break;
  }
  return wrap(wire::CreateFree(builder, in.arguments[0]));
}

Offset<wire::Delegate> EncodeDelegate(const schema::Delegate& delegate, uint32_t segment,
                                      FlatBufferBuilder& builder) {
  std::vector<Offset<wire::DelegateOption>> options;
  options.reserve(delegate.options.size());
  for (const auto& [key, value] : delegate.options) {
    options.push_back(wire::CreateDelegateOptionDirect(builder, key.c_str(), &value));
  }
  const auto blob = wire::CreateBlobReference(builder, wire::BlobPlace::Segment, segment);
  return wire::CreateDelegateDirect(builder, delegate.backend.c_str(), blob, &options);
}

Offset<wire::Chain> EncodeChain(const schema::Chain& chain, const schema::Method& method,
                                FlatBufferBuilder& builder) {
  std::vector<Offset<wire::Instruction>> instructions;
  for (const Instruction& each : chain.instructions) {
    instructions.push_back(EncodeInstruction(each, builder));
  }
  std::vector<Offset<wire::StackTrace>> traces;
  for (const std::vector<schema::StackFrame>& trace : chain.stack_traces) {
    std::vector<Offset<wire::StackFrame>> frames;
    for (const auto& [file, line, function, source] : trace) {
      frames.push_back(wire::CreateStackFrameDirect(builder, file.c_str(), line, function.c_str(),
                                                    source.c_str()));
    }
    traces.push_back(wire::CreateStackTraceDirect(builder, &frames));
  }
  return wire::CreateChainDirect(builder, &method.inputs, &method.outputs, &instructions,
                                 traces.empty() ? nullptr : &traces);
}

}  // namespace

absl::StatusOr<Offset<wire::Method>> EncodeMethod(const schema::Method& method,
                                                  std::span<const uint32_t> blob_segments,
                                                  FlatBufferBuilder& builder) {
  std::vector<Offset<wire::Value>> values;
  for (const schema::Value& value : method.values) {
    if (const auto* tensor = std::get_if<schema::Tensor>(&value)) {
      PTERON_RETURN_IF_ERROR(tensor->CheckWritable());
    }
    values.push_back(std::visit(ValueEncoder(builder), value));
  }
  std::vector<Offset<wire::Chain>> chains;
  for (const schema::Chain& chain : method.chains) {
    chains.push_back(EncodeChain(chain, method, builder));
  }
  std::vector<Offset<wire::ArenaDevice>> devices;
  for (const auto& [arena, device] : method.arena_devices) {
    devices.push_back(wire::CreateArenaDevice(builder, arena, device.type, device.index));
  }
  std::vector<Offset<wire::Operator>> operators;
  operators.reserve(method.operators.size());
  for (const schema::Operator& op : method.operators) {
    operators.push_back(wire::CreateOperatorDirect(builder, op.name.c_str(), op.overload.c_str()));
  }
  std::vector<Offset<wire::Delegate>> delegates;
  delegates.reserve(method.delegates.size());
  for (const schema::Delegate& delegate : method.delegates) {
    delegates.push_back(EncodeDelegate(delegate, blob_segments[delegate.blob], builder));
  }
  const auto trees =
      wire::CreateTreeSpecsDirect(builder, method.input_tree.c_str(), method.output_tree.c_str());
  return wire::CreateMethodDirect(builder, method.name.c_str(), trees, &values, &method.inputs,
                                  &method.outputs, &chains, &operators, &delegates,
                                  &method.arena_sizes, devices.empty() ? nullptr : &devices);
}

}  // namespace pteron
