#include "converter/backends/native/backend.h"

#include "converter/backends/native/encode_plan.h"
#include "converter/backends/native/stock_interface.h"
#include "converter/core/error.h"
#include "cord/rope_set.h"
#include "kernels/core/weight_format.h"
#include "schema/native_header.h"

namespace pteron::converter {
namespace {

Rope MakeBlob(const std::string& plan, const Rope& weights) {
  Rope blob;
  blob.AppendCopy(schema::EncodeNativeHeader(plan.size(), weights.size()));
  blob.AppendCopy(AsBytes(plan));
  blob.AlignTo(schema::kWeightAlignment);
  blob.Append(weights);
  return blob;
}

}  // namespace

schema::TensorType StoredTypeOf(const Plan::Tensor& constant) {
  const Tensor stored = kernels::FormatOf(constant.layout).StoredForm(BlankTensor(constant));
  return schema::TensorType::RowMajor(stored.dtype, {stored.shape.begin(), stored.shape.end()});
}

std::string PackingOf(const Plan::Tensor& constant) {
  return kernels::FormatOf(constant.layout).NoteFor(Shape(constant.sizes));
}

schema::Method NativeMethod(const Plan& plan, std::span<const Rope> stored, const std::string& name,
                            Output& output) {
  schema::Method method{.name = name};
  schema::Instruction call{schema::Instruction::Kind::kDelegateCall};
  const auto add_argument = [&](schema::Tensor tensor) {
    return call.arguments.emplace_back(method.Add(std::move(tensor)));
  };
  for (size_t i = 0; i < plan.input_count(); ++i) method.inputs.push_back(add_argument({}));

  RopeSet weights(schema::kWeightAlignment);
  std::vector<ConstantPlace> places(plan.tensors.size());
  for (uint32_t i = 0; i < plan.tensors.size(); ++i) {
    const Plan::Tensor& constant = plan.tensors[i];
    if (!constant.is_constant) continue;
    // The plan has the names, so the program's notes need not repeat them.
    const std::string key = output.has_data_file() ? constant.name : "";
    if (constant.layout != Layout::kRowMajor && key.empty() && !output.shares_weights) {
      places[i] = {true, Check(weights.Add(stored[i]))};
      continue;
    }
    schema::Tensor tensor{StoredTypeOf(constant)};
    output.Store(tensor, stored[i], key, PackingOf(constant));
    places[i].position = add_argument(std::move(tensor));
  }

  for (size_t i = 0; i < plan.output_count(); ++i) method.outputs.push_back(add_argument({}));
  DescribeForStock(plan, method);
  method.chains = {{{call}}};
  method.delegates.push_back(
      {std::string(schema::kNativeBackend),
       output.program().AddBlob(MakeBlob(EncodePlan(plan, places), weights.joined()))});
  return method;
}

}  // namespace pteron::converter
