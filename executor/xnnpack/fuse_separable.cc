#include "executor/xnnpack/fuse_separable.h"

#include <optional>

#include "executor/xnnpack/prepare_weights.h"
#include "kernels/core/fusion_limits.h"
#include "kernels/simd/depthwise_line.h"
#include "plan/xnnpack/plan_builder.h"

namespace pteron {
namespace {

using Step = Plan::Step;

// Both convolutions start with these parameters.
constexpr size_t kInput = native::kConvolution.PositionOf("input");
constexpr size_t kWeights = native::kConvolution.PositionOf("weights");
constexpr size_t kBias = native::kConvolution.PositionOf("bias");
constexpr size_t kResidual = native::kConvolution.PositionOf("residual");
constexpr size_t kActivation = native::kConvolution.PositionOf("activation");
constexpr size_t kKernel = native::kConvolution.PositionOf("kernel");
constexpr size_t kStrides = native::kConvolution.PositionOf("strides");
constexpr size_t kPads = native::kConvolution.PositionOf("pads");
constexpr size_t kDilations = native::kConvolution.PositionOf("dilations");
constexpr size_t kTransposed = native::kConvolution.PositionOf("transposed");
constexpr size_t kProjection = native::kSeparableConvolution.PositionOf("project_weights");

constexpr size_t kPoolKernel = native::kMaxPool.PositionOf("kernel");
constexpr size_t kPoolStrides = native::kMaxPool.PositionOf("strides");
constexpr size_t kPoolPads = native::kMaxPool.PositionOf("pads");
constexpr size_t kPoolDilations = native::kMaxPool.PositionOf("dilations");

bool AllAre(const Plan::Argument& list, int64_t value) {
  return std::ranges::count(list.integers, value) == std::ssize(list.integers);
}

// Whether it is a max pool whose windows lie side by side.
bool PoolsBlocks(const Step& step) {
  if (*step.kernel != native::kMaxPool) return false;
  const std::vector<int64_t>& block = step.arguments[kPoolKernel].integers;
  return block.size() == 2 && kernels::PoolsBlocks(block, step.arguments[kPoolStrides].integers) &&
         AllAre(step.arguments[kPoolPads], 0) && AllAre(step.arguments[kPoolDilations], 1);
}

class Fusion {
 public:
  explicit Fusion(const Plan& plan) : plan_(plan), uses_(CountUses(plan)) {}

  bool IsFilter(const Step& step) const {
    if (*step.kernel != native::kDepthwiseConvolution ||
        kernels::FindKernel(native::kSeparableConvolution.name) == nullptr)
      return false;
    const std::vector<int64_t>& kernel = step.arguments[kKernel].integers;
    const std::vector<int64_t>& strides = step.arguments[kStrides].integers;
    const Plan::Tensor& weights = WeightsOf(step);
    return kernel.size() == 2 && strides.size() == 2 && AllAre(step.arguments[kDilations], 1) &&
           !step.arguments[kResidual].holds_tensors() && weights.is_constant &&
           weights.sizes.size() == 2 && weights.sizes[1] <= kernels::kMostChannelsOfEarlyLayer &&
           kernels::simd::DepthwiseLineFits(kernel[0], kernel[1], strides[1]);
  }

  bool IsPointwise(const Step& step) const {
    return IsDense(step) && AllAre(step.arguments[kKernel], 1) &&
           AllAre(step.arguments[kStrides], 1) && AllAre(step.arguments[kPads], 0);
  }

  bool IsFirstLayer(const Step& step) const {
    if (!IsDense(step) || step.arguments[kResidual].holds_tensors() ||
        !AllAre(step.arguments[kTransposed], 0))
      return false;
    int64_t inputs = WeightsOf(step).sizes[2];
    const std::vector<int64_t>& kernel = step.arguments[kKernel].integers;
    for (const int64_t size : kernel) inputs /= std::max<int64_t>(size, 1);
    return kernels::IsFirstLayer(inputs, kernel);
  }

  bool FeedsOnly(const Step& first, const Step& second) const {
    return second.arguments[kInput].integers[0] == first.outputs[0] && uses_[first.outputs[0]] == 1;
  }

 private:
  bool IsDense(const Step& step) const {
    if (*step.kernel != native::kConvolution) return false;
    const Plan::Tensor& weights = WeightsOf(step);
    return weights.is_constant && weights.layout != Layout::kRowMajor &&
           weights.sizes.size() == 3 && weights.sizes[0] == 1;
  }

  const Plan::Tensor& WeightsOf(const Step& step) const {
    return plan_.tensors[step.arguments[kWeights].integers[0]];
  }

  const Plan& plan_;
  std::vector<int> uses_;
};

// One of the pointwise steps may be null.
Step Fused(const Step* expand, const Step& filter, const Step* project) {
  const auto of = [](const Step* step, size_t position) -> Plan::Argument {
    if (step != nullptr) return step->arguments[position];
    return position == kActivation ? PlanBuilder::Argument(kernels::Activation())
                                   : PlanBuilder::Argument();
  };
  Step fused = project != nullptr ? *project : filter;
  fused.kernel = &kernels::KernelOf(native::kSeparableConvolution);
  fused.arguments = {of(expand != nullptr ? expand : &filter, kInput)};
  const auto add = [&](const Step* step, std::initializer_list<size_t> positions) {
    for (const size_t position : positions) fused.arguments.push_back(of(step, position));
  };
  add(expand, {kWeights, kBias, kActivation});
  add(&filter, {kWeights, kBias, kActivation, kKernel, kStrides, kPads, kDilations});
  add(project, {kWeights, kBias, kActivation, kResidual});
  return fused;
}

// `before` and the pool after it as one step, if there is a kernel for that.
std::optional<Step> Pooled(const Fusion& fusion, Step before, Step pool) {
  if (!fusion.FeedsOnly(before, pool)) return std::nullopt;
  if (fusion.IsFilter(before)) before = Fused(nullptr, before, nullptr);
  std::vector<Plan::Argument>& arguments = before.arguments;
  if (fusion.IsFirstLayer(before)) {
    pool.kernel = kernels::FindKernel(native::kPooledConvolution.name);
    arguments.resize(kTransposed);
    arguments.erase(arguments.begin() + kResidual);
  } else if (*before.kernel == native::kSeparableConvolution &&
             !arguments[kProjection].holds_tensors()) {
    pool.kernel = kernels::FindKernel(native::kPooledDepthwise.name);
    arguments.resize(kProjection);
  } else {
    return std::nullopt;
  }
  arguments.push_back(pool.arguments[kPoolKernel]);
  pool.arguments = std::move(arguments);
  return pool.kernel != nullptr ? std::optional(pool) : std::nullopt;
}

}  // namespace

void FuseSeparableSteps(Plan& plan) {
  const Fusion fusion(plan);
  const std::vector<Step> steps = std::exchange(plan.blocks[0].steps, {});
  std::vector<Step>& kept = plan.blocks[0].steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    if (PoolsBlocks(step) && !kept.empty()) {
      if (std::optional<Step> pooled = Pooled(fusion, kept.back(), step)) {
        kept.back() = *std::move(pooled);
        continue;
      }
    }
    const bool is_filter = fusion.IsFilter(step);
    const bool expands = is_filter && !kept.empty() && fusion.IsPointwise(kept.back()) &&
                         !kept.back().arguments[kResidual].holds_tensors() &&
                         fusion.FeedsOnly(kept.back(), step);
    const bool projects = is_filter && i + 1 < steps.size() && fusion.IsPointwise(steps[i + 1]) &&
                          fusion.FeedsOnly(step, steps[i + 1]);
    const Step* const project = projects ? &steps[++i] : nullptr;
    if (expands) {
      kept.back() = Fused(&kept.back(), step, project);
    } else {
      kept.push_back(projects ? Fused(nullptr, step, project) : step);
    }
  }
}

}  // namespace pteron
