// Methods made of ExecuTorch's own instructions.
#pragma once

#include <deque>
#include <functional>

#include "executor/runner.h"
#include "executor/stock/prim_ops.h"
#include "loader/external_data.h"
#include "pteron/extensions.h"

namespace pteron::stock {

// Exactly one is set.
struct ResolvedOperator {
  const CustomFunction* custom = nullptr;
  const PrimOp* prim = nullptr;
  const kernels::Kernel* kernel = nullptr;
};

// A delegate within one session.
struct LiveDelegate {
  CustomFunction call;
  std::shared_ptr<const Runner> runner;  // of a built-in one, for its profile
};
using DelegateStarter = std::function<absl::StatusOr<LiveDelegate>(RunContext&)>;

// A method with everything that it names looked up.
struct StockMethod final : RunnableMethod {
  explicit StockMethod(const schema::Method& source) : method(source) {}

  Signature MakeSignature(const std::string& name) const override;
  std::unique_ptr<Runner> NewRunner(RunContext& context) const override;

  const schema::Method& method;
  std::vector<ResolvedOperator> operators;
  std::vector<DelegateStarter> delegates;
  // For each value, its constant data or initial state in row-major order, or null.
  std::vector<const std::byte*> stored;
  std::deque<Pages> rearranged;
};

// The operators and backends of the method that neither Pteron nor the extensions have, sorted.
std::vector<std::string> MissingOperators(const schema::Method& method,
                                          const Extensions& extensions);
std::vector<std::string> MissingBackends(const schema::Method& method,
                                         const Extensions& extensions);

// As PrepareMethod.
absl::StatusOr<std::unique_ptr<RunnableMethod>> PrepareStockMethod(const ProgramFile& file,
                                                                   const schema::Method& method,
                                                                   const ExternalData& data,
                                                                   const Extensions& extensions);

// How a value appears among a method's inputs or outputs. A scalar is a tensor of rank 0, a string
// or a list of numbers is a vector, and anything else is empty.
TensorSpec SpecOf(const schema::Value& value, std::string name);

}  // namespace pteron::stock
