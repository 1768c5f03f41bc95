#include "executor/xnnpack/delegate.h"

#include <cstring>
#include <mutex>

#include "executor/interpreter.h"
#include "executor/xnnpack/fuse_separable.h"
#include "executor/xnnpack/prepare_weights.h"

namespace pteron::xnnpack {
namespace {

struct SharedDelegate : DecodedDelegate {
  // The first session that succeeds does this for all. A failure leaves the plan as it was.
  absl::Status Prepare(const Team& team) {
    const std::lock_guard lock(mutex);
    if (is_prepared) return absl::OkStatus();
    Plan prepared = plan;
    for (const IntegerWeights& weights : to_pack)
      PTERON_RETURN_IF_ERROR(PackIntegers(weights, prepared, team));
    PTERON_RETURN_IF_ERROR(PrepareWeights(prepared, team));
    FuseSeparableSteps(prepared);
    plan = std::move(prepared);
    is_prepared = true;
    return absl::OkStatus();
  }

  std::mutex mutex;
  bool is_prepared = false;
};

absl::Status Run(const DecodedDelegate& delegate, Interpreter& interpreter,
                 std::vector<TensorView>& inputs, CustomCall& call) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    PTERON_ASSIGN_OR_RETURN(inputs[i], call.Input(delegate.inputs[i]));
  }
  PTERON_ASSIGN_OR_RETURN(const std::span<const TensorView> results, interpreter.Run(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    PTERON_ASSIGN_OR_RETURN(void* const target,
                            call.Output(delegate.outputs[i], results[i].dtype, results[i].shape));
    constexpr size_t kPiece = 128 << 10;
    const size_t size = results[i].byte_size();
    call.ParallelFor(static_cast<int64_t>((size + kPiece - 1) / kPiece), [&](int64_t piece) {
      const size_t at = piece * kPiece;
      std::memmove(static_cast<char*>(target) + at, static_cast<const char*>(results[i].data) + at,
                   std::min(kPiece, size - at));
    });
  }
  return absl::OkStatus();
}

}  // namespace

stock::DelegateStarter StarterOf(DecodedDelegate decoded) {
  const auto shared = std::make_shared<SharedDelegate>();
  static_cast<DecodedDelegate&>(*shared) = std::move(decoded);
  return [shared](RunContext& context) -> absl::StatusOr<stock::LiveDelegate> {
    PTERON_RETURN_IF_ERROR(shared->Prepare(context.team));
    const auto interpreter = std::make_shared<Interpreter>(shared->plan, context);
    auto call = [shared, interpreter, inputs = std::vector<TensorView>(shared->inputs.size())](
                    CustomCall& arguments) mutable {
      return Run(*shared, *interpreter, inputs, arguments);
    };
    return stock::LiveDelegate{std::move(call), interpreter};
  };
}

}  // namespace pteron::xnnpack
