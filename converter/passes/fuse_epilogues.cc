// A linear layer or a convolution computes activation(input * weights + bias + residual). What
// follows it moves into those, one node at a time, as long as that order allows:
//
//   product * vector, product / vector    scales the weights and the bias
//   product + vector, product - vector    goes to the bias
//   product + tensor of the same shape    becomes the residual
//   activation(product)                   becomes the activation
//
// A vector is a constant along the channels. A view may lie between the product and the node. So
// may a concatenation of the channels of products, except before a residual.
//
// Moving a vector reorders the arithmetic, so one of extreme values stays where it is. Swappable
// weights must all give one program: there it moves regardless, and the conversion is refused if it
// would overflow. So every data file that gets written is right for that program.
#include <cmath>
#include <set>

#include "converter/graph/constant_parts.h"
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

using Product = Matched<native::Product>;

// A scaled weight up to this size leaves half of float32's exponent for the inputs.
constexpr double kLargestScaledWeight = 0x1p64;
// Adding more than this rounds away digits of the product, which a model may do on purpose.
constexpr double kLargestShift = 0x1p16;
// Each node that follows a concatenation is fused once for each part.
constexpr size_t kMostFusedParts = 16;

void ForEachElement(Value constant, auto visit) {
  ForEachPiece(*constant->constant,
               [&](std::span<const float> piece) { std::ranges::for_each(piece, visit); });
}

// The largest magnitude among the finite elements. 0 for what is not a constant.
double LargestFinite(Value value) {
  float largest = 0;
  if (!value || !value.is_constant()) return largest;
  ForEachElement(value, [&](float element) {
    if (std::isfinite(element)) largest = std::max(largest, std::fabs(element));
  });
  return largest;
}

// The magnitudes that a vector multiplies by. NaN counts as infinite.
struct Gain {
  Gain(Value scale, bool divides) {
    ForEachElement(scale, [&](double element) {
      const double size =
          std::isnan(element) ? HUGE_VAL : std::fabs(divides ? 1 / element : element);
      least = std::min(least, size);
      most = std::max(most, size);
    });
  }

  double least = 1;
  double most = 1;
};

// The product that makes `value`, perhaps through a view, if it has no activation yet.
std::optional<Product> OpenProduct(Value value) {
  if (const auto view = MadeOnlyFor(value, aten::kViewCopy)) value = view->self;
  if (value->producer == nullptr || value->uses > 1) return std::nullopt;
  const std::optional<Product> product = MatchPart<native::Product>(*value->producer);
  return product && product->activation.kind == Activation::Kind::kNone ? product : std::nullopt;
}

// A scale near zero loses the digits of a result, and the sign of a zero. That does not show if the
// result is `shifted` next, as batch normalisation's is in a channel that training has shut off.
bool MayScale(const Product& product, Value scale, bool divides, bool shifted) {
  const Gain gain(scale, divides);
  if (scale.is_literal() && (!IsModerate(gain.most) || (!shifted && !IsModerate(gain.least))))
    return false;
  if (gain.most == 1) return true;
  const double largest = std::max(LargestFinite(product.weights), LargestFinite(product.bias));
  if (gain.most * largest <= kLargestScaledWeight) return true;
  // A blank model, all zeros, gives NaN either way where it divides.
  if (largest == 0 && product.weights.element_count() != 0 &&
      (!product.bias || product.bias.is_constant()))
    return true;
  if (!product.weights.graph().swappable_weights) return false;
  Refuse("node ", Quoted(scale.graph().origin),
         ": its scale is too large, or not finite, to be folded into the layer before it, as "
         "external weights always are; convert with --no-optimize, or without --external-weights");
}

Value Scaled(Product product, Value scale, bool divides, bool shifted) {
  // 16-bit floats have no scale to take it, and would be stored as float32.
  const Encoding* const encoding = EncodingOf(product.weights);
  if (encoding != nullptr && !encoding->is_integer()) return {};
  // A scaled copy of a shared weight would be stored as well.
  if (!product.weights.is_constant() || product.weights->uses > 1 ||
      product.weights.dtype() != DType::kFloat32 || !MayScale(product, scale, divides, shifted))
    return {};
  const auto apply = [&](Value x, Value factor) { return divides ? x / factor : x * factor; };
  Dims dims = product.weights.dims();
  dims[product.node->Is(native::kDepthwiseConvolution) ? 0 : dims.size() - 1] = 1;
  product.weights = apply(product.weights, View(scale, dims));
  if (product.bias) product.bias = apply(product.bias, scale);
  return Reissue(product);
}

// If `value` joins the channels of open products: the same of what `fuse` makes of each, given its
// first channel.
Value FusedIntoParts(Value value, absl::FunctionRef<Value(const Product&, Expr)> fuse) {
  const auto join = MadeOnlyFor(value, aten::kCat);
  if (!join || join->tensors.size() > kMostFusedParts ||
      value.Axis(Fixed(join->dim)) != value.rank() - 1)
    return {};
  std::vector<Product> products;
  for (const Value part : join->tensors) {
    const std::optional<Product> product = OpenProduct(part);
    if (!product || product->residual || product->node->outputs[0] != part) return {};
    products.push_back(*product);
  }
  Values fused;
  Expr first = 0;
  for (const Product& product : products) {
    if (!fused.emplace_back(fuse(product, first))) return {};
    first = first + fused.back().dim(-1);
  }
  return Concat(fused, -1);
}

Value WithVector(const Node& node, Product product, Value vector, bool shifted) {
  const bool adds = node.Is(aten::kAdd);
  if (!adds && !node.Is(aten::kSub)) return Scaled(product, vector, node.Is(aten::kDiv), shifted);
  if (vector.is_literal() && LargestFinite(vector) > kLargestShift) return {};
  const Value shift = adds ? vector : -vector;
  product.bias = product.bias ? product.bias + shift : shift;
  return Reissue(product);
}

// For `node`, which combines `value` with `other`.
Value Absorb(const Node& node, Value value, Value other, bool shifted) {
  if (value.dims() != node.outputs[0].dims()) return {};
  std::optional<Product> product = OpenProduct(value);
  if (!product) {
    return FusedIntoParts(value, [&](const Product& part, Expr first) {
      const Value vector = AsChannelVector(other, value);
      const Expr end = first + part.node->outputs[0].dim(-1);
      return vector ? WithVector(node, part, Slice(vector, 0, first, end), shifted) : Value();
    });
  }
  if (product->residual) return {};
  const Value own = product->node->outputs[0];
  const Value vector =
      value.rank() > 0 && own.dim(-1) == value.dim(-1) ? AsChannelVector(other, value) : Value();
  if (vector) return WithVector(node, *product, vector, shifted);
  if (!node.Is(aten::kAdd) || other.dims() != value.dims()) return {};
  product->residual = View(other, own.dims());
  return Reissue(*product);
}

// Calls `absorb` with the operands of arithmetic, in each order that means the same.
Value EitherWay(const Node& node, absl::FunctionRef<Value(Value, Value)> absorb) {
  if (!IsPlainArithmetic(node)) return {};
  const auto operands = *MatchPart<aten::Binary>(node);
  const Value fused = absorb(operands.self, operands.other);
  const bool commutes = node.Is(aten::kAdd) || node.Is(aten::kMul);
  return fused || !commutes ? fused : absorb(operands.other, operands.self);
}

// `value`, which is about to be shifted, with its scale fused if that had to wait for a shift.
Value WithScaleFused(Value value) {
  const Node* node = value->uses <= 1 ? value->producer : nullptr;
  if (node == nullptr || (!node->Is(aten::kMul) && !node->Is(aten::kDiv))) return value;
  const Value fused = EitherWay(*node, [&](Value a, Value b) { return Absorb(*node, a, b, true); });
  return fused ? View(fused, value.dims()) : value;
}

Value Fuse(const Node& node) {
  if (const auto activate = Match(node, native::kActivate)) {
    const auto activated = [&](Product product, Expr /*first*/ = 0) {
      product.activation = activate->activation;
      return Reissue(product);
    };
    const std::optional<Product> product = OpenProduct(activate->input);
    return product ? activated(*product) : FusedIntoParts(activate->input, activated);
  }
  return EitherWay(node, [&](Value value, Value other) {
    const bool shifts = (node.Is(aten::kAdd) || node.Is(aten::kSub)) && other.is_constant();
    return Absorb(node, shifts ? WithScaleFused(value) : value, other, false);
  });
}

// Tells whether scaling a layer's weights would store a copy of an embedding table beside it.
class TiedLayers {
 public:
  explicit TiedLayers(const Block& block) {
    ForEachNode(block, [&](const Node& node) {
      const Value table = node.Is(aten::kIndexSelect) ? node.input(0) : Value();
      if (!table || !table.is_constant() || table.rank() != 2) return;
      shapes_.insert(Fixed(table.dims()));
      identities_.insert(table->constant->identity());
    });
  }

  bool AreScaledBy(const Node& node) const {
    if (shapes_.empty() || (!node.Is(aten::kMul) && !node.Is(aten::kDiv))) return false;
    return std::ranges::any_of(Values{node.input(0), node.input(1)}, [&](Value operand) {
      const std::optional<Product> product = OpenProduct(operand);
      return product && IsTied(product->weights);
    });
  }

 private:
  // Float weights of a table's shape may be an exporter's copy of it. Integers may be waiting for
  // the very scale that makes them the table.
  bool IsTied(Value weights) const {
    if (!weights.is_constant()) return false;
    const Encoding* const encoding = EncodingOf(weights);
    return encoding != nullptr && encoding->is_integer()
               ? identities_.contains(weights->constant->identity())
               : shapes_.contains(Fixed(weights.dims()));
  }

  std::set<Ints> shapes_;
  std::set<Constant::Identity> identities_;
};

}  // namespace

void FuseEpilogues(Graph& graph) {
  if (!graph.MayCall({native::kLinear, native::kConvolution, native::kDepthwiseConvolution}))
    return;
  const TiedLayers tied(graph.main);
  Rewrite(graph, [&](const Node& node) {
    const Value fused = tied.AreScaledBy(node) ? Value() : Fuse(node);
    return fused ? View(fused, node.outputs[0].dims()) : fused;
  });
}

}  // namespace pteron::converter
