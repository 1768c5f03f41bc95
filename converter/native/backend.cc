#include "converter/native/backend.h"

#include "converter/native/encode_plan.h"
#include "cord/rope_set.h"
#include "schema/native_header.h"

namespace pteron::converter {
namespace {

// As near as a stock tensor can come. The exact shape is in the blob.
schema::Tensor Describe(const Plan& plan, uint32_t index) {
  const TensorSpec spec = plan.SpecOf(index, "");
  schema::Tensor tensor;
  tensor.dtype = spec.dtype;
  tensor.dim_order = schema::ContiguousDimOrder(spec.shape.size());
  for (const Dimension& dim : spec.shape) {
    const bool bounded = dim.is_fixed() || dim.max < kLargestDim;
    tensor.sizes.push_back(bounded ? dim.max : 1);
    if (!dim.is_fixed()) {
      tensor.dynamism = std::max(
          tensor.dynamism, bounded ? schema::Dynamism::kBounded : schema::Dynamism::kUnbounded);
    }
  }
  if (!CheckedByteSize(tensor.dtype, tensor.sizes)) {
    tensor.sizes.assign(tensor.sizes.size(), 1);
    tensor.dynamism = schema::Dynamism::kUnbounded;
  }
  return tensor;
}

Rope MakeBlob(const std::string& plan, const Rope& weights) {
  Rope blob;
  blob.AppendCopy(schema::EncodeNativeHeader(plan.size(), weights.size()));
  blob.AppendCopy(AsBytes(plan));
  blob.AlignTo(schema::kWeightAlignment);
  blob.Append(weights);
  return blob;
}

}  // namespace

void AddNativeMethod(const LoweredGraph& lowered, const std::string& name,
                     ProgramContents& program) {
  const Plan& plan = lowered.plan;
  schema::Method method;
  method.name = name;
  schema::Instruction call{schema::Instruction::Kind::kDelegateCall};
  const auto add_argument = [&](schema::Tensor tensor) {
    method.values.emplace_back(std::move(tensor));
    return call.arguments.emplace_back(static_cast<int32_t>(call.arguments.size()));
  };

  for (const uint32_t input : plan.blocks[0].inputs)
    method.inputs.push_back(add_argument(Describe(plan, input)));
  RopeSet weights(schema::kWeightAlignment);
  std::vector<ConstantPlace> places(plan.tensors.size());
  for (uint32_t i = 0; i < plan.tensors.size(); ++i) {
    if (!plan.tensors[i].is_constant) continue;
    Rope bytes = ToRope(lowered.constants[i]);
    if (plan.tensors[i].layout != Layout::kRowMajor) {
      places[i] = {true, Check(weights.Add(bytes))};
      continue;
    }
    schema::Tensor tensor = Describe(plan, i);
    tensor.data_index = program.AddConstant(std::move(bytes));
    places[i].position = add_argument(std::move(tensor));
  }
  for (const uint32_t output : plan.blocks[0].outputs)
    method.outputs.push_back(add_argument(Describe(plan, output)));

  method.chains = {{call}};
  method.delegates.push_back(
      {std::string(schema::kNativeBackend), static_cast<uint32_t>(program.delegate_blobs.size())});
  program.delegate_blobs.push_back(MakeBlob(EncodePlan(plan, places), weights.joined()));
  program.methods.push_back(std::move(method));
}

}  // namespace pteron::converter
