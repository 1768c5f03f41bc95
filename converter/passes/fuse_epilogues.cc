#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// What linear layers and convolutions have in common, in the order in which they apply it.
enum Slot : uint8_t { kWeights = 1, kBias, kResidual, kActivation };

// The product that makes `value`, perhaps through a view, if its `slot` and all later ones are
// free.
const Node* OpenProduct(Value value, Slot slot) {
  if (const Node* view = MadeOnlyFor(value, "aten::view_copy.out")) value = view->input(0);
  for (const char* kernel :
       {"pteron::linear", "pteron::convolution", "pteron::depthwise_convolution"}) {
    const Node* product = MadeOnlyFor(value, kernel);
    if (product != nullptr &&
        product->arguments[kActivation].activation().kind == Activation::Kind::kNone &&
        (slot == kActivation || !product->input(kResidual))) {
      return product;
    }
  }
  return nullptr;
}

Value With(const Node& product, Slot slot, const Argument& argument) {
  Arguments arguments = product.arguments;
  arguments[slot] = argument;
  return Reissue(product, arguments);
}

Value Scaled(const Node& product, Value scale, bool divides) {
  const Value weights = product.input(kWeights);
  // A scaled copy of a shared weight would be stored as well.
  if (!weights.is_constant() || weights->uses > 1) return {};
  const auto apply = [&](Value x, Value factor) { return divides ? x / factor : x * factor; };
  Dims dims = weights.dims();
  dims[product.Is("pteron::depthwise_convolution") ? 0 : dims.size() - 1] = 1;
  Arguments arguments = product.arguments;
  arguments[kWeights] = apply(weights, View(scale, dims));
  if (product.input(kBias)) arguments[kBias] = apply(product.input(kBias), scale);
  return Reissue(product, arguments);
}

// For `node`, which combines `value` with `other`.
Value Absorb(const Node& node, Value value, Value other) {
  const Node* product = OpenProduct(value, kResidual);
  if (product == nullptr || value.dims() != node.outputs[0].dims()) return {};
  const Value own = product->outputs[0];
  const bool adds = node.Is("aten::add.out");
  const Value vector =
      value.rank() > 0 && own.dim(-1) == value.dim(-1) ? AsChannelVector(other, value) : Value();
  if (!vector) {
    return adds && other.dims() == value.dims() ? With(*product, kResidual, View(other, own.dims()))
                                                : Value();
  }
  if (!adds && !node.Is("aten::sub.out")) return Scaled(*product, vector, node.Is("aten::div.out"));
  const Value shift = adds ? vector : -vector;
  return With(*product, kBias, product->input(kBias) ? product->input(kBias) + shift : shift);
}

Value Fuse(const Node& node) {
  if (node.Is("pteron::activation")) {
    const Node* product = OpenProduct(node.input(0), kActivation);
    return product == nullptr ? Value() : With(*product, kActivation, node.arguments[1]);
  }
  if (node.Is("aten::sub.out") || node.Is("aten::div.out"))
    return Absorb(node, node.input(0), node.input(1));
  if (!node.Is("aten::add.out") && !node.Is("aten::mul.out")) return {};
  const Value fused = Absorb(node, node.input(0), node.input(1));
  return fused ? fused : Absorb(node, node.input(1), node.input(0));
}

}  // namespace

void FuseEpilogues(Graph& graph) {
  Rewrite(graph, [](const Node& node) {
    const Value fused = Fuse(node);
    return fused ? View(fused, node.outputs[0].dims()) : fused;
  });
}

}  // namespace pteron::converter
