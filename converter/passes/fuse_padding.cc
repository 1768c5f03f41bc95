#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {

void FusePadding(Graph& graph) {
  Rewrite(graph, [](const Node& node) -> Value {
    const bool convolves = node.Is("pteron::depthwise_convolution") ||
                           (node.Is("pteron::convolution") && node.arguments[9].integer() == 0);
    const Node* pad = convolves ? MadeBy(node.input(0), "aten::constant_pad_nd.out") : nullptr;
    if (pad == nullptr || pad->arguments[2].reals != std::vector{0.0}) return {};
    // These run from the channels back to the batch, two for each axis.
    const Dims& added = pad->arguments[1].integers;
    const size_t rank = added.size() / 2 - 2;
    Arguments arguments = node.arguments;
    arguments[0] = pad->input(0);
    for (size_t i = 0; i < added.size(); ++i) {
      const bool spatial = i >= 2 && i < added.size() - 2;
      if (spatial ? added[i].range().min < 0 : added[i] != 0) return {};
      if (!spatial) continue;
      Expr& own = arguments[7].integers[i % 2 * rank + rank - i / 2];
      own = own + added[i];
    }
    return Reissue(node, arguments);
  });
}

}  // namespace pteron::converter
