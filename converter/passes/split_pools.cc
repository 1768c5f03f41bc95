// The largest or the mean of a rectangle is that of its columns. Where neighbouring windows
// overlap, they share those, so a pool of 9 by 9 takes 18 steps for each pixel and not 81.
// An image of one channel would use one lane, so its other axis stands in for the channels.
#include "converter/graph/emit.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// Writing the result of the first pool, and reading it again, costs about this many taps.
constexpr double kTapsOfOnePool = 6;
constexpr int64_t kFewestLanes = 16;

template <typename S>
Args<S> AlongOneAxis(Args<S> pool, size_t axis) {
  const size_t other = 1 - axis;
  pool.kernel[other] = pool.strides[other] = pool.dilations[other] = 1;
  pool.pads[other] = pool.pads[2 + other] = 0;
  return pool;
}

// Of [images, positions, lanes], along the positions.
template <typename S>
Value PoolLines(Value x, Args<S> pool, size_t axis, Expr size, const ops::Operator<S>& op) {
  pool.input = x;
  KeepOnlyAxis(pool, axis);
  return Emit(op, pool, {DType::kFloat32, {x.dim(0), size, x.dim(2)}});
}

// A window that slides along only its first axis takes all that follows for channels.
template <typename S>
Value WithWideChannels(const Matched<S>& pool, const ops::Operator<S>& op) {
  const Value x = pool.input;
  const size_t rank = pool.kernel.size();
  if (rank < 2 || x.dim(-1).range().max >= kFewestLanes) return {};
  for (size_t axis = 1; axis < rank; ++axis) {
    if (pool.kernel[axis] != 1 || pool.strides[axis] != 1 || pool.pads[axis] != 0 ||
        pool.pads[rank + axis] != 0)
      return {};
  }
  const Dims& result = pool.node->outputs[0].dims();
  const Value lines = View(x, {x.dim(0), x.dim(1), shape::ProductOf(Part(x.dims(), 2, x.rank()))});
  return View(PoolLines<S>(lines, pool, 0, result[1], op), result);
}

template <typename S>
Value Split(const Node& node, const ops::Operator<S>& op) {
  const auto pool = Match(node, op);
  if (!pool) return {};
  if (const Value wide = WithWideChannels(*pool, op)) return wide;
  const std::optional<Ints> kernel = AsInts(pool->kernel);
  const std::optional<Ints> strides = AsInts(pool->strides);
  if (!kernel || !strides || kernel->size() != 2) return {};
  const Value result = node.outputs[0];
  if (result.dim(3) == 1 &&
      std::min(result.dim(1).range().max, result.dim(2).range().max) >= kFewestLanes) {
    const Value lower = PoolLines<S>(Squeeze(pool->input, {3}), *pool, 0, result.dim(1), op);
    return Unsqueeze(Transpose(PoolLines<S>(Transpose(lower), *pool, 1, result.dim(2), op)), {3});
  }
  const auto height = static_cast<double>(kernel->front());
  const auto width = static_cast<double>(kernel->back());
  const double apart = height * static_cast<double>(strides->back()) + width + kTapsOfOnePool;
  // A window as wide as the image has no neighbours.
  if (result.dim(2) == 1 || apart >= height * width) return {};
  Type lower = result->type;
  lower.dims[2] = pool->input.dim(2);
  Args<S> across = AlongOneAxis<S>(*pool, 1);
  across.input = Emit(op, AlongOneAxis<S>(*pool, 0), lower);
  return Emit(op, across, result->type);
}

}  // namespace

void SplitPools(Graph& graph) {
  if (!graph.MayCall({native::kMaxPool, native::kAveragePool})) return;
  Rewrite(graph, [](const Node& node) {
    return node.Is(native::kMaxPool) ? Split(node, native::kMaxPool)
                                     : Split(node, native::kAveragePool);
  });
}

}  // namespace pteron::converter
