// Keras makes a sequence into an image of one line for a convolution, and of one column for a pool.
// Kernels run along lines, so a column is slow, and the views between the two hide them from the
// passes that would join them.
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

template <typename S>
Value WithOneAxis(const Node& node, const ops::Operator<S>& op) {
  auto window = Match(node, op);
  if (!window || window->kernel.size() != 2) return {};
  const Value x = window->input;
  const Value result = node.outputs[0];
  const auto is_idle = [&](int axis) {
    return x.dim(1 + axis) == 1 && window->kernel[axis] == 1 && window->pads[axis] == 0 &&
           window->pads[2 + axis] == 0;
  };
  // An image stays one for the layers around it, unless the window slides down a column.
  const bool is_sequence = MadeBy(x, aten::kViewCopy).has_value();
  if (is_idle(0) == is_idle(1) || (!is_sequence && window->kernel[0] == 1)) return {};
  const int kept = is_idle(0) ? 1 : 0;
  const auto sequence_of = [&](Value image) {
    return Dims{image.dim(0), image.dim(1 + kept), image.dim(3)};
  };
  window->input = View(x, sequence_of(x));
  if constexpr (requires { window->residual; }) {
    if (window->residual) window->residual = View(window->residual, sequence_of(result));
  }
  KeepOnlyAxis(*window, kept);
  return View(Emit(op, *window, {DType::kFloat32, sequence_of(result)}), result.dims());
}

// So that a scale or a shift between two such layers does not keep the views apart.
Value BeforeTheView(const Node& node) {
  const auto view = MadeOnlyFor(node.input(0), aten::kViewCopy);
  if (!view || view->self.rank() != 3 || node.input(0).rank() != 4 ||
      node.outputs[0].dims() != node.input(0).dims() || view->self.dim(2) != node.input(0).dim(3))
    return {};
  const Value vector = node.input(1).element_count() == view->self.dim(2)
                           ? AsChannelVector(node.input(1), node.input(0))
                           : Value();
  if (!vector) return {};
  return View(node.Is(aten::kMul) ? view->self * vector : view->self + vector,
              node.outputs[0].dims());
}

}  // namespace

void DropIdleAxes(Graph& graph) {
  if (!graph.MayCall({native::kConvolution, native::kDepthwiseConvolution, native::kMaxPool,
                      native::kAveragePool}))
    return;
  Rewrite(graph, [](const Node& node) {
    if (const auto view = Match(node, aten::kViewCopy)) {
      const Dims& dims = node.outputs[0].dims();
      return view->self.dims() == dims || MadeBy(view->self, aten::kViewCopy)
                 ? View(view->self, dims)
                 : Value();
    }
    if ((node.Is(aten::kMul) || node.Is(aten::kAdd)) && IsPlainArithmetic(node))
      return BeforeTheView(node);
    if (node.Is(native::kConvolution)) return WithOneAxis(node, native::kConvolution);
    if (node.Is(native::kMaxPool)) return WithOneAxis(node, native::kMaxPool);
    if (node.Is(native::kAveragePool)) return WithOneAxis(node, native::kAveragePool);
    return WithOneAxis(node, native::kDepthwiseConvolution);
  });
}

}  // namespace pteron::converter
