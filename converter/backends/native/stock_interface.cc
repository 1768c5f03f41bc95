#include "converter/backends/native/stock_interface.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "converter/graph/graph.h"
#include "plan/memory_plan.h"
#include "shape/range.h"

namespace pteron::converter {
namespace {

using shape::Operation;
using shape::Range;

// Stock clears planned memory at load, and each run copies into it.
constexpr int64_t kMostPlannedBytes = 4 << 20;
// So that strides fit stock's 32 bits, and the size fits those of a small CPU.
constexpr int64_t kMostBytes = kLargestDim;

Range Combined(Operation operation, Range a, Range b) {
  switch (operation) {
    case Operation::kAdd:
      return a + b;
    case Operation::kMul:
      return a * b;
    case Operation::kFloorDiv:
      return FloorDiv(a, b);
    case Operation::kMod:
      return Mod(a, b);
    case Operation::kMin:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Operation::kMax:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    default:
      return {std::min(a.min, b.min), std::max(a.max, b.max)};
  }
}

std::vector<Range> RangesOfFormulas(const Plan& plan) {
  std::vector<Range> ranges;
  ranges.reserve(plan.formulas.size());
  for (const auto [operation, left, right] : plan.formulas) {
    if (operation == Operation::kConstant) {
      ranges.push_back(Range::Of(left));
    } else if (operation == Operation::kSymbol) {
      const Plan::Symbol& symbol = plan.symbols[left];
      ranges.push_back(
          Range::Between(symbol.min, symbol.max < kLargestDim ? symbol.max : Range::kInfinity));
    } else {
      ranges.push_back(Combined(operation, ranges[left], ranges[right]));
    }
  }
  return ranges;
}

struct Bounds {
  schema::Tensor tensor;
  std::optional<size_t> open;  // the first of the sizes that are written as 1 for want of a bound
};

Bounds BoundsOf(const Plan::Tensor& source, std::span<const Range> ranges) {
  Bounds bounds{{schema::TensorType::RowMajor(source.dtype, source.sizes)}};
  schema::Tensor& tensor = bounds.tensor;
  std::vector<size_t> varying;
  for (size_t dim = 0; dim < source.sizes.size(); ++dim) {
    if (source.sizes[dim] >= 0) continue;
    tensor.sizes[dim] = std::max<int64_t>(ranges[-1 - source.sizes[dim]].max, 0);
    tensor.dynamism = schema::Dynamism::kBounded;
    varying.push_back(dim);
  }
  // Bounds that stock could not count go too, the largest first.
  std::ranges::stable_sort(varying, std::greater(), [&](size_t dim) { return tensor.sizes[dim]; });
  for (const size_t dim : varying) {
    if (CheckedByteSize(tensor.dtype, tensor.sizes).value_or(kMaxTensorBytes) <= kMostBytes) break;
    tensor.sizes[dim] = 1;
    bounds.open = varying[0];
  }
  return bounds;
}

}  // namespace

void DescribeForStock(const Plan& plan, schema::Method& method) {
  const std::vector<Range> ranges = RangesOfFormulas(plan);
  for (size_t i = 0; i < method.inputs.size(); ++i) {
    auto [tensor, open] = BoundsOf(plan.tensors[plan.blocks[0].inputs[i]], ranges);
    if (open) {
      const int64_t rest = std::max<int64_t>(tensor.byte_size(), 1);
      tensor.sizes[*open] = std::max<int64_t>(kMostBytes / rest, 1);
    }
    method.values[method.inputs[i]] = std::move(tensor);
  }
  int64_t planned = 0;
  for (size_t i = 0; i < method.outputs.size(); ++i) {
    auto [tensor, open] = BoundsOf(plan.tensors[plan.blocks[0].outputs[i]], ranges);
    if (open) tensor.sizes[*open] = 0;
    const int64_t room = RoundUp(std::max<int64_t>(tensor.byte_size(), 1), kArenaAlignment);
    // An app may give a buffer to an output that is not planned, and would size it by the bound.
    if (open || planned + room <= kMostPlannedBytes) {
      tensor.placement = {1, static_cast<uint64_t>(planned)};
      planned += room;
    }
    method.values[method.outputs[i]] = std::move(tensor);
  }
  method.arena_sizes = {0};
  if (planned > 0) method.arena_sizes.push_back(planned);
}

}  // namespace pteron::converter
