#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {

void ChooseProducts(Graph& graph) {
  if (!graph.MayCall({native::kMatmul})) return;
  Rewrite(graph, [](const Node& node) -> Value {
    auto product = Match(node, native::kMatmul);
    if (!product || product->transposed) return {};
    const Value a = product->left;
    const Value b = product->right;
    if (b.is_constant() && b.dtype() == DType::kFloat32 &&
        shape::ProductOf(Part(b.dims(), 0, b.rank() - 2)) == 1) {
      return View(Linear(a, Transpose(View(b, {b.dim(-2), b.dim(-1)})), {}),
                  node.outputs[0].dims());
    }
    const auto permutation = MadeOnlyFor(b, aten::kPermuteCopy);
    if (!permutation || OrderOf(*permutation)[b.rank() - 2] != b.rank() - 1) return {};
    if (a.is_constant() && a.dtype() == DType::kFloat32 && (a.rank() == 2 || b.rank() == 2)) {
      const Value weights = View(a, {shape::ProductOf(Part(a.dims(), 0, a.rank() - 1)), a.dim(-1)});
      return View(Transpose(Linear(Transpose(b), weights, {})), node.outputs[0].dims());
    }
    product->right = Transpose(b);
    product->transposed = true;
    return Reissue(*product);
  });
}

}  // namespace pteron::converter
