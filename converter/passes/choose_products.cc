#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {

void ChooseProducts(Graph& graph) {
  Rewrite(graph, [](const Node& node) -> Value {
    if (!node.Is("pteron::matmul") || node.arguments[2].integer() != 0) return {};
    const Value a = node.input(0);
    const Value b = node.input(1);
    if (b.is_constant() && b.dtype() == DType::kFloat32 &&
        shape::ProductOf(Part(b.dims(), 0, b.rank() - 2)) == 1) {
      return View(Linear(a, Transpose(View(b, {b.dim(-2), b.dim(-1)})), {}),
                  node.outputs[0].dims());
    }
    const Node* permutation = MadeOnlyFor(b, "aten::permute_copy.out");
    if (permutation == nullptr || DimsOf(*permutation)[b.rank() - 2] != b.rank() - 1) return {};
    return Reissue(node, {a, Transpose(b), true});
  });
}

}  // namespace pteron::converter
