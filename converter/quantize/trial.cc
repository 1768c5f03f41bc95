#include "converter/quantize/trial.h"

#include "converter/backends/native/lower.h"
#include "converter/import/arrays/npz.h"
#include "cord/spill.h"
#include "executor/native_method.h"
#include "kernels/core/invocation.h"

namespace pteron::converter {
namespace {

constexpr uint64_t kPieceBytes = 2 << 20;

// Aligned as in a file.
std::shared_ptr<const std::byte> Materialized(const Rope& rope) {
  size_t room = rope.size() + alignof(kernels::CacheLine);
  const std::shared_ptr<std::byte[]> bytes = AllocateSpillable(static_cast<int64_t>(room));
  void* aligned = bytes.get();
  auto* const start =
      static_cast<std::byte*>(std::align(alignof(kernels::CacheLine), rope.size(), aligned, room));
  for (uint64_t at = 0; at < rope.size(); at += kPieceBytes)
    Check(rope.Read(at, MutableBytes(start + at, std::min(kPieceBytes, rope.size() - at))));
  return {bytes, start};
}

}  // namespace

Trial::Trial(Graph& graph, const std::string& method, const Team& team) : team_(team) {
  Prepare(graph, {});
  signature_ = method_->MakeSignature(method);
}

Trial::Trial(Graph& graph, const Trial& earlier)
    : team_(earlier.team_), signature_(earlier.signature_) {
  Prepare(graph, earlier.constants_);
}

void Trial::Prepare(Graph& graph, const Constants& known) {
  LoweredGraph lowered = LowerGraph(graph, nullptr);
  values_ = std::move(lowered.values);
  for (size_t i = 0; i < values_.size(); ++i) {
    Plan::Tensor& tensor = lowered.plan.tensors[i];
    if (!tensor.is_constant) continue;
    const std::pair key(values_[i]->id, tensor.layout);
    std::shared_ptr<const std::byte>& bytes = constants_[key];
    if (!bytes) bytes = known.contains(key) ? known.at(key) : Materialized(lowered.stored[i]);
    tensor.data = bytes.get();
  }
  method_ = MethodOfPlan(std::move(lowered.plan));
}

Sample Trial::Load(const Source& source) const {
  const std::string name = Printable(source.path);
  absl::StatusOr<std::vector<Array>> inputs = InputsFromNpz(Check(MapFile(source)), signature_);
  Check(At(name, inputs.status()));
  return {name, *std::move(inputs)};
}

std::vector<Array> Trial::Run(const Sample& sample, const Observer& observer) const {
  RunContext context(team_, {.seed = 0});
  if (observer) {
    context.before_read = [&](size_t index, const Tensor& tensor) {
      return Catch([&] {
        if (!values_[index].is_constant()) observer(values_[index], tensor);
      });
    };
  }
  std::vector<TensorView> inputs(sample.arrays.size());
  std::ranges::transform(sample.arrays, inputs.begin(), &Array::view);
  const std::unique_ptr<Runner> runner = method_->NewRunner(context);
  Check(At(sample.name, runner->PlanAhead()));
  const absl::StatusOr<std::span<const TensorView>> results = runner->Run(inputs);
  Check(At(sample.name, results.status()));
  std::vector<Array> outputs;
  for (const TensorView& result : *results) {
    const auto* const bytes = static_cast<const std::byte*>(result.data);
    outputs.push_back({result.dtype,
                       {result.shape.begin(), result.shape.end()},
                       {bytes, bytes + result.byte_size()}});
  }
  return outputs;
}

}  // namespace pteron::converter
