#include "executor/stock/stock_method.h"

#include "base/dtype.h"
#include "base/status.h"
#include "executor/stock/instruction_runner.h"
#include "executor/xnnpack/delegate.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"

namespace pteron::stock {
namespace {

ResolvedOperator Resolve(const std::string& name, const Extensions& extensions) {
  if (const auto custom = extensions.operators.find(name); custom != extensions.operators.end())
    return {.custom = &custom->second};
  if (const PrimOp* prim = FindPrimOp(name)) return {.prim = prim};
  return {.kernel = kernels::FindKernel(name)};
}

// Null for a tensor that has no stored data.
absl::StatusOr<const std::byte*> InRowMajorOrder(const schema::Tensor& tensor,
                                                 const ProgramFile& file, const ExternalData& data,
                                                 std::deque<Pages>& copies) {
  PTERON_ASSIGN_OR_RETURN(const std::optional<Bytes> stored, data.StoredBytes(tensor, file));
  if (!stored) return nullptr;
  const Bytes bytes = *stored;
  if (tensor.is_row_major()) return bytes.data();
  PTERON_RETURN_IF_ERROR(copies.emplace_back().Reserve(std::ssize(bytes)));
  const Shape shape(tensor.sizes);
  kernels::StridedCopy{static_cast<int64_t>(ElementSize(tensor.dtype)),
                       shape,
                       bytes.data(),
                       shape.StridesInOrder(tensor.dim_order),
                       copies.back().data(),
                       shape.Strides()}
      .Run(nullptr);
  return copies.back().data();
}

DelegateStarter StarterOf(const DelegateLoader& loader, const schema::Delegate& delegate,
                          const ProgramFile& file, const ExternalData& data) {
  DelegateData given{.blob = file.delegate_blobs[delegate.blob],
                     .named_data = [&](std::string_view key) { return data.FindNamed(key, file); }};
  for (const auto& [key, value] : delegate.options)
    given.options[key] = std::as_bytes(std::span(value));
  return [&loader, given](RunContext&) -> absl::StatusOr<LiveDelegate> {
    PTERON_ASSIGN_OR_RETURN(CustomFunction function, loader(given));
    return LiveDelegate{std::move(function)};
  };
}

[[maybe_unused]] absl::Status Unlisted(std::string_view part) {
  return Unsupported("it needs the part ", Quoted(part), ", which ", kernels::WhoLacksKernels(),
                     " lacks");
}

}  // namespace

Signature StockMethod::MakeSignature(const std::string& name) const {
  return SignatureOf(method, name);
}

std::unique_ptr<Runner> StockMethod::NewRunner(RunContext& context) const {
  return NewInstructionRunner(*this, context);
}

absl::StatusOr<std::unique_ptr<RunnableMethod>> PrepareStockMethod(const ProgramFile& file,
                                                                   const schema::Method& method,
                                                                   const ExternalData& data,
                                                                   const Extensions& extensions) {
  PTERON_RETURN_IF_ERROR(CheckCalls(method, extensions));
  if constexpr (!kernels::IsListed(kernels::kStockMethods)) return Unlisted(kernels::kStockMethods);
  auto prepared = std::make_unique<StockMethod>(method);
  for (const schema::Operator& op : method.operators) {
    prepared->operators.push_back(Resolve(op.FullName(), extensions));
  }

  const auto calls = xnnpack::FirstCalls(method);
  DelegateInputs delegate_inputs(method.delegates.size());
  for (size_t i = 0; i < method.delegates.size(); ++i) {
    const schema::Delegate& delegate = method.delegates[i];
    if (const auto custom = extensions.delegates.find(delegate.backend);
        custom != extensions.delegates.end()) {
      prepared->delegates.push_back(StarterOf(custom->second, delegate, file, data));
      continue;
    }
    if constexpr (!kernels::IsListed(kernels::kXnnpackDelegates))
      return Unlisted(kernels::kXnnpackDelegates);
    PTERON_ASSIGN_OR_RETURN(xnnpack::DecodedDelegate decoded,
                            DecodeDelegate(file, method, i, calls[i], data));
    delegate_inputs[i] = decoded.inputs;
    prepared->delegates.push_back(xnnpack::StarterOf(std::move(decoded)));
  }
  prepared->stored.resize(method.values.size());
  for (size_t i = 0; i < method.values.size(); ++i) {
    const auto* tensor = std::get_if<schema::Tensor>(&method.values[i]);
    if (tensor == nullptr) continue;
    PTERON_ASSIGN_OR_RETURN(prepared->stored[i],
                            InRowMajorOrder(*tensor, file, data, prepared->rearranged));
  }
  prepared->buffers = FindMutableBuffers(file, method, delegate_inputs);
  for (const MutableBuffer& buffer : prepared->buffers) {
    const std::byte*& first = prepared->first_values.emplace_back();
    if (buffer.initial == nullptr) continue;
    PTERON_ASSIGN_OR_RETURN(first,
                            InRowMajorOrder(*buffer.initial, file, data, prepared->rearranged));
  }
  return prepared;
}

}  // namespace pteron::stock
