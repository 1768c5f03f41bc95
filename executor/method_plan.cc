#include "executor/method_plan.h"

#include <set>

#include "executor/native_decoder.h"
#include "schema/native_header.h"

namespace pteron {
namespace {

// The one call that a native method consists of, or null.
const schema::Instruction* NativeCall(const schema::Method& method) {
  if (method.chains.size() != 1 || method.chains[0].size() != 1) return nullptr;
  const schema::Instruction& call = method.chains[0][0];
  const bool native = call.kind == schema::Instruction::Kind::kDelegateCall &&
                      method.delegates[call.target].backend == schema::kNativeBackend;
  return native ? &call : nullptr;
}

absl::Status Refuse(const schema::Method& method) {
  std::set<std::string> needs;
  for (const schema::Delegate& delegate : method.delegates)
    needs.insert(Printable(delegate.backend));
  if (!method.operators.empty()) needs.insert("portable operators");
  return Unsupported("Pteron runs only methods of its own native backend",
                     needs.empty() ? "" : ", and this one uses ",
                     Join(std::vector(needs.begin(), needs.end())));
}

}  // namespace

absl::StatusOr<Plan> PlanOfMethod(const ProgramFile& file, const schema::Method& method) {
  const schema::Instruction* call = NativeCall(method);
  if (call == nullptr) return Refuse(method);
  std::vector<std::optional<Bytes>> constants(call->arguments.size());
  for (size_t i = 0; i < constants.size(); ++i) {
    const auto* tensor = std::get_if<schema::Tensor>(&method.values[call->arguments[i]]);
    if (tensor != nullptr && tensor->is_constant()) constants[i] = file.DataOf(*tensor);
  }
  absl::StatusOr<Plan> plan =
      DecodeNativeBlob(file.delegate_blobs[method.delegates[call->target].blob], constants);
  if (!plan.ok()) return At(schema::kNativeBackend, plan.status());
  PTERON_REQUIRE(plan->input_names.size() == method.inputs.size() &&
                     plan->output_names.size() == method.outputs.size(),
                 "it and its delegate differ in the number of inputs or outputs");
  return plan;
}

}  // namespace pteron
