#include "plan/stock_method.h"

#include <set>

#include "base/dtype.h"
#include "base/status.h"
#include "ops/primitives.h"
#include "plan/native_method.h"

namespace pteron::stock {
namespace {

// Of an instruction that calls a built-in operator: its inputs, its outputs, and one more for the
// result. Empty if there is no such operator.
std::optional<size_t> ArgumentCountOf(std::string_view name) {
  if (const prim::Primitive* primitive = prim::Find(name)) return primitive->operands + 1;
  const ops::Definition* op = kernels::FindKernel(name);
  if (op == nullptr || op->is_native()) return std::nullopt;
  return op->parameters.size() + (op->trait == ops::Trait::kInPlace ? 0 : op->results.size()) + 1;
}

absl::Status CheckSupported(const schema::Method& method, const Extensions& extensions) {
  std::vector<std::string> parts;
  const auto add = [&](std::vector<std::string> names, std::string_view noun) {
    for (std::string& name : names) name = Printable(name);
    if (!names.empty())
      parts.push_back(Text("the ", noun, names.size() > 1 ? "s " : " ", Join(names)));
  };
  add(MissingBackends(method, extensions), "backend");
  add(MissingOperators(method, extensions), "operator");
  if (parts.empty()) return absl::OkStatus();
  return Unsupported("it needs what ", kernels::IsCutDown() ? kernels::WhoLacksKernels() : "Pteron",
                     " lacks: ", Join(parts, "; "));
}

Dimension FixedSize(size_t size) {
  return {static_cast<int64_t>(size), static_cast<int64_t>(size), Text(size)};
}

}  // namespace

TensorSpec SpecOf(const schema::Value& value, std::string name) {
  const auto spec = [&]<typename T>(const T& held) -> TensorSpec {
    if constexpr (std::is_same_v<T, schema::Tensor>) {
      TensorSpec result{held.name.empty() || held.external ? name : held.name, held.dtype};
      for (const int64_t size : held.sizes) {
        const bool fixed = held.dynamism == schema::Dynamism::kStatic;
        result.shape.push_back(fixed ? FixedSize(size) : Dimension{0, size, Text("<=", size)});
      }
      return result;
    }
    if constexpr (std::is_same_v<T, bool>) return {name, DType::kBool};
    if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, double>)
      return {name, kDTypeOf<T>};
    if constexpr (std::is_same_v<T, std::string>)
      return {name, DType::kUInt8, {FixedSize(held.size())}};
    if constexpr (std::is_same_v<T, std::vector<double>>)
      return {name, DType::kFloat64, {FixedSize(held.size())}};
    if constexpr (std::is_same_v<T, std::vector<bool>>)
      return {name, DType::kInt64, {FixedSize(held.size())}};
    if constexpr (std::is_same_v<T, schema::IntList>)
      return {name, DType::kInt64, {FixedSize(held.items.size())}};
    return {name, DType::kFloat32, {FixedSize(0)}};
  };
  return std::visit(spec, value);
}

Signature SignatureOf(const schema::Method& method, const std::string& name) {
  Signature signature{name};
  for (const int32_t index : method.inputs) {
    signature.inputs.push_back(
        SpecOf(method.values[index], Text("input_", signature.inputs.size())));
  }
  for (const int32_t index : method.outputs) {
    signature.outputs.push_back(
        SpecOf(method.values[index], Text("output_", signature.outputs.size())));
  }
  return signature;
}

std::vector<std::string> MissingOperators(const schema::Method& method,
                                          const Extensions& extensions) {
  std::set<std::string> missing;
  for (const schema::Operator& op : method.operators) {
    const std::string name = op.FullName();
    if (!extensions.operators.contains(name) && !ArgumentCountOf(name)) missing.insert(name);
  }
  return {missing.begin(), missing.end()};
}

std::vector<std::string> MissingBackends(const schema::Method& method,
                                         const Extensions& extensions) {
  if (IsNativeMethod(method)) return {};
  std::set<std::string> missing;
  for (const schema::Delegate& delegate : method.delegates) {
    if (delegate.backend != xnnpack::kBackend && !extensions.delegates.contains(delegate.backend))
      missing.insert(delegate.backend);
  }
  return {missing.begin(), missing.end()};
}

absl::Status CheckCalls(const schema::Method& method, const Extensions& extensions) {
  PTERON_RETURN_IF_ERROR(CheckSupported(method, extensions));
  std::vector<std::optional<size_t>> counts;
  for (const schema::Operator& op : method.operators) {
    const std::string name = op.FullName();
    counts.push_back(extensions.operators.contains(name) ? std::nullopt : ArgumentCountOf(name));
  }
  for (const schema::Chain& chain : method.chains) {
    for (size_t i = 0; i < chain.instructions.size(); ++i) {
      const schema::Instruction& call = chain.instructions[i];
      if (call.kind != schema::Instruction::Kind::kKernelCall) continue;
      const size_t count = counts[call.target].value_or(call.arguments.size());
      PTERON_REQUIRE(call.arguments.size() == count, "instruction ", i, ": ",
                     method.operators[call.target].FullName(), " takes ",
                     Counted(count, "argument"), ", not ", call.arguments.size());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<xnnpack::DecodedDelegate> DecodeDelegate(const ProgramFile& file,
                                                        const schema::Method& method,
                                                        size_t delegate,
                                                        const schema::Instruction* call,
                                                        const ExternalData& data) {
  absl::StatusOr<xnnpack::DecodedDelegate> decoded =
      xnnpack::Decode(file, method, delegate, call, data, xnnpack::Form::kIntegers);
  if (decoded.ok()) return decoded;
  return At(Text("delegate ", delegate, " (", xnnpack::kBackend, ")"), decoded.status());
}

absl::Status CheckRunnable(const ProgramFile& file, const schema::Method& method,
                           const ExternalData& data) {
  if (IsNativeMethod(method)) return DecodeNativeMethod(file, method, &data).status();
  PTERON_RETURN_IF_ERROR(CheckCalls(method, {}));
  const auto calls = xnnpack::FirstCalls(method);
  for (size_t i = 0; i < method.delegates.size(); ++i)
    PTERON_RETURN_IF_ERROR(DecodeDelegate(file, method, i, calls[i], data).status());
  for (const schema::Value& value : method.values) {
    if (const auto* tensor = std::get_if<schema::Tensor>(&value))
      PTERON_RETURN_IF_ERROR(data.StoredBytes(*tensor, file).status());
  }
  return absl::OkStatus();
}

}  // namespace pteron::stock
