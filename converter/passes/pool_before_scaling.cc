// A batch norm between an activation and a max pool cannot move into the layer before it. If its
// scales are positive it keeps the order of each channel's values, so it can wait for the pool.
#include "converter/graph/constant_parts.h"
#include "converter/graph/math_ops.h"
#include "converter/passes/channel_scaling.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {

void PoolBeforeScaling(Graph& graph) {
  if (!graph.MayCall({native::kMaxPool}) || graph.swappable_weights) return;
  Rewrite(graph, [](const Node& node) -> Value {
    auto pool = Match(node, native::kMaxPool);
    if (!pool || AllAre(pool->strides, 1) || !AllAre(pool->pads, 0)) return {};
    const auto [source, scale, shift] = ScalingOf(pool->input);
    if (source == pool->input || (scale && !AllOf(*scale->constant, [](float x) { return x > 0; })))
      return {};
    pool->input = source;
    const Value scaled = scale ? Reissue(*pool) * scale : Reissue(*pool);
    return shift ? scaled + shift : scaled;
  });
}

}  // namespace pteron::converter
