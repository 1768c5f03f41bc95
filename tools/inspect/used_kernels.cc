#include "tools/inspect/used_kernels.h"

#include "kernels/core/table.h"
#include "ops/native.h"
#include "plan/native_method.h"
#include "plan/stock_method.h"
#include "tools/inspect/subject.h"

namespace pteron::tools {
namespace {

using Names = std::set<std::string_view>;

void AddSteps(const Plan& plan, Names& names) {
  for (const Plan::Block& block : plan.blocks) {
    for (const Plan::Step& step : block.steps) {
      if (step.kernel != nullptr) names.insert(step.kernel->name);
    }
  }
}

absl::Status AddMethod(const ProgramFile& file, const schema::Method& method,
                       const ExternalData& data, Names& names) {
  if (IsNativeMethod(method)) {
    PTERON_ASSIGN_OR_RETURN(const Plan plan, DecodeNativeMethod(file, method, nullptr));
    AddSteps(plan, names);
    return absl::OkStatus();
  }
  names.insert(kernels::kStockMethods);
  for (const schema::Operator& op : method.operators) {
    if (const kernels::Kernel* kernel = kernels::FindKernel(op.FullName()))
      names.insert(kernel->name);
  }
  for (const schema::Value& value : method.values) {
    const auto* const tensor = std::get_if<schema::Tensor>(&value);
    if (tensor != nullptr && IsComplex(tensor->dtype)) names.insert(kernels::kComplexForms);
  }
  const auto calls = xnnpack::FirstCalls(method);
  for (size_t i = 0; i < method.delegates.size(); ++i) {
    if (method.delegates[i].backend != xnnpack::kBackend) continue;
    PTERON_ASSIGN_OR_RETURN(const xnnpack::DecodedDelegate decoded,
                            stock::DecodeDelegate(file, method, i, calls[i], data));
    names.insert(kernels::kXnnpackDelegates);
    AddSteps(decoded.plan, names);
    // The executor fuses these when it loads them.
    const bool filters = names.contains(native::kDepthwiseConvolution.name);
    const bool pools = names.contains(native::kMaxPool.name);
    if (filters) names.insert(native::kSeparableConvolution.name);
    if (filters && pools) names.insert(native::kPooledDepthwise.name);
    if (pools && names.contains(native::kConvolution.name))
      names.insert(native::kPooledConvolution.name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Names> UsedKernels(const std::string& path, std::span<const Source> data) {
  PTERON_ASSIGN_OR_RETURN(const auto subject, OpenSubject(path));
  PTERON_REQUIRE(subject->program, subject->name, ": it holds only weights, and needs no kernel");
  const ProgramFile& file = *subject->program;
  PTERON_ASSIGN_OR_RETURN(const ExternalData external, ExternalData::Load(data, file));
  Names names;
  for (const schema::Method& method : file.methods) {
    PTERON_RETURN_IF_ERROR(At(Text(file.name, ": method ", Quoted(method.name)),
                              AddMethod(file, method, external, names)));
  }
  return kernels::WithParts(names);
}

}  // namespace pteron::tools
