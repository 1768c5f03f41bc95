#include "converter/backends/stock/xnnpack_grids.h"

#include <cfloat>
#include <cmath>

#include "converter/backends/stock/small_weights.h"
#include "converter/backends/stock/xnnpack_nodes.h"
#include "converter/graph/constant_parts.h"
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

using xnnpack::Op;

constexpr int kMostMoves = 6;
constexpr int kSignOffset = 128;

bool HasIntegerWeights(const Node& node) {
  const auto product = MatchPart<native::Product>(node);
  const Encoding* const encoding = product ? EncodingOf(product->weights) : nullptr;
  return encoding != nullptr && encoding->is_integer();
}

bool OnlyMoves(const Node& node) {
  return node.Has(ops::Trait::kView) || node.Has(ops::Trait::kMovesData);
}

// `x` as it would be if the values that it only moves were replaced by the float32 results of
// `replace`. Empty unless that gives one for each.
Value BeforeMoves(Value x, absl::FunctionRef<Value(Value)> replace, int moves = kMostMoves) {
  if (const Value replaced = replace(x)) return replaced;
  const Node* const node = x->producer;
  if (node == nullptr || moves == 0 || node->outputs.size() != 1 || !OnlyMoves(*node)) return {};
  Arguments arguments = node->arguments;
  for (Value& part : arguments[0].tensors) {
    part = BeforeMoves(part, replace, node->Is(aten::kCat) ? moves / 2 : moves - 1);
    if (!part) return {};
  }
  return EmitList(node->op(), std::move(arguments), {DType::kFloat32, x.dims()});
}

// Empty unless the grid is one that a delegate can hold.
Value Rounded(Value x, Value grid, int64_t low = 0, int64_t high = UINT8_MAX) {
  if (!grid.is_literal() || grid.rank() != 1) return {};
  const std::vector<double> pair = *KnownReals(grid);
  const double scale = pair[0];
  const double zero = pair[1];
  if (!(scale >= FLT_MIN && scale <= FLT_MAX && zero >= 0 && zero <= UINT8_MAX)) return {};
  if (low != 0 || high != UINT8_MAX)
    x = Clamp(x, (static_cast<double>(low) - zero) * scale,
              (static_cast<double>(high) - zero) * scale);
  return Elementwise(native::kRoundToGrid, {x, scale, static_cast<int64_t>(zero), 0, UINT8_MAX},
                     DType::kFloat32);
}

Value MarkedDequantize(const Matched<native::Dequantize>& args) {
  if (!args.grid.is_literal() || args.grid.rank() != 1) return {};
  const Value rounded = BeforeMoves(args.input, [&](Value bytes) {
    const auto quantize = MadeBy(bytes, native::kQuantize);
    const bool is_marked = quantize && IsSameGrid(quantize->grid, args.grid) &&
                           MadeBy(quantize->input, native::kRoundToGrid);
    return is_marked ? quantize->input : Value();
  });
  return rounded ? rounded : Rounded(Reissue(args), args.grid);
}

Value BeforeOwnRounding(Value x) {
  const auto dequantize = MadeBy(x, native::kDequantize);
  if (!dequantize || !MadeBy(dequantize->grid, native::kChooseGrid)) return {};
  return BeforeMoves(dequantize->input, [&](Value bytes) {
    const auto quantize = MadeBy(bytes, native::kQuantize);
    const bool undoes = quantize && quantize->grid == dequantize->grid && quantize->low == 0 &&
                        quantize->high == UINT8_MAX;
    // A grid that was chosen for another tensor may clip this one.
    return undoes && MadeBy(quantize->grid, native::kChooseGrid)->input == quantize->input
               ? quantize->input
               : Value();
  });
}

bool IsRounded(Value x, int moves = kMostMoves) {
  const Node* const node = x->producer;
  if (node == nullptr || moves == 0) return false;
  if (node->Is(native::kRoundToGrid) || node->Is(native::kDequantize)) return true;
  return (OnlyMoves(*node) || node->Is(native::kMaxPool) || node->Is(aten::kConstantPadNd)) &&
         IsRounded(node->arguments[0].tensors[0], moves - 1);
}

Value MarkedProduct(Matched<native::Product> product, HashMap<int64_t, Value>& marked_weights) {
  if (product.node->Is(native::kDepthwiseConvolution) || !SymmetricWeightsOf(product).ok())
    return {};
  if (const Value unrounded = BeforeMoves(product.input, BeforeOwnRounding)) {
    product.input = unrounded;
  } else if (!IsRounded(product.input)) {
    return {};
  }
  Value& marked = marked_weights[product.weights->id];
  if (!marked) {
    Encoding encoding = *EncodingOf(product.weights);
    encoding.allows_integer_inputs = true;
    marked = InPlaceOf(product.weights, Encoded(std::move(encoding)));
  }
  product.weights = marked;
  return Reissue(product);
}

StaticGrid GridOf(const Args<native::RoundToGrid>& args) {
  return {static_cast<float>(args.scale.AsReal()),
          static_cast<int32_t>(Fixed(args.zero_point) - kSignOffset)};
}

// XNNPACK refuses ratios of scales beyond these.
bool IsWithin(double ratio, double least) { return ratio >= least && ratio < 0x1p8; }

bool ProductFits(const Matched<native::Product>& product, StaticGrid input, StaticGrid result) {
  if (!HasIntegerWeights(*product.node) || !product.weights.is_literal()) return false;
  const absl::StatusOr<SymmetricWeights> weights = SymmetricWeightsOf(product);
  if (!weights.ok() || weights->group != 0) return false;
  const Value scales = BiasScales(weights->scales, input);
  const auto fits_int32 = [](float steps) { return std::fabs(steps) < 0x1p31F; };
  return AllOf(
             *scales->constant,
             [&](float scale) { return scale >= FLT_MIN && IsWithin(scale / result.scale, 0); }) &&
         (!product.bias ||
          (product.bias.is_literal() && AllOf(*(product.bias / scales)->constant, fits_int32)));
}

// The grid of the result, if the node can run on int8. `wanted` is what it will be rounded to.
std::optional<StaticGrid> GridOfResult(const Node& node, const StaticGrids& known,
                                       std::optional<StaticGrid> wanted) {
  Translation translation = Translate(node);
  if (!translation.weight_sizes.empty()) translation.inputs.resize(1);
  if (const auto rounding = Match(node, native::kRoundToGrid)) return GridOf(*rounding);
  std::vector<StaticGrid> in;
  for (const Value& input : translation.inputs) {
    if (!known.contains(input->id)) return std::nullopt;
    in.push_back(known.at(input->id));
  }
  if (OnlyMoves(node) || node.Is(native::kMaxPool))
    return std::ranges::count(in, in[0]) == std::ssize(in) ? std::optional(in[0]) : std::nullopt;
  if (!wanted) return std::nullopt;
  const double ratio = double{in[0].scale} / wanted->scale;
  const auto fits = [&] {
    if (const auto product = MatchPart<native::Product>(node))
      return ProductFits(*product, in[0], *wanted);
    const Op op = translation.node.op;
    if (op == Op::kAdd || op == Op::kSubtract)
      return IsWithin(ratio, 0x1p-10) && IsWithin(in[1].scale / wanted->scale, 0x1p-10);
    if (op == Op::kMultiply) return IsWithin(ratio * in[1].scale, 0x1p-16);
    if (op == Op::kGlobalAveragePool) return IsWithin(ratio, 0x1p-8);
    return op == Op::kClamp || op == Op::kSigmoid || op == Op::kHardSwish;
  };
  return fits() ? wanted : std::nullopt;
}

// Rounding commutes with moves and clamps, so it can come before those.
StaticGrids WantedGrids(const Block& block) {
  StaticGrids wanted;
  for (auto at = block.nodes.rbegin(); at != block.nodes.rend(); ++at) {
    const Node& node = **at;
    const Value x = node.kernel != nullptr ? node.input(0) : Value();
    if (!x || x->uses > 1 || node.outputs.size() != 1) continue;
    const auto activate = Match(node, native::kActivate);
    const bool commutes =
        OnlyMoves(node) || (activate && activate->activation.kind == Activation::Kind::kClamp);
    if (node.Is(native::kRoundToGrid) && XnnpackObstacle(node).empty()) {
      wanted[x->id] = GridOf(*Match(node, native::kRoundToGrid));
    } else if (commutes && wanted.contains(node.outputs[0]->id)) {
      const StaticGrid grid = wanted.at(node.outputs[0]->id);
      wanted[x->id] = grid;
    }
  }
  return wanted;
}

}  // namespace

void MarkRoundings(Graph& graph) {
  if (!graph.MayCall({native::kDequantize})) return;
  bool has_integers = false;
  ForEachNode(graph.main, [&](const Node& node) {
    has_integers |= node.kernel != nullptr && HasIntegerWeights(node);
  });
  if (!has_integers) return;
  HashMap<int64_t, Value> marked_weights;
  Rewrite(graph, [&](const Node& node) -> Value {
    if (auto quantize = Match(node, native::kQuantize)) {
      quantize->input =
          Rounded(quantize->input, quantize->grid, Fixed(quantize->low), Fixed(quantize->high));
      return quantize->input ? Reissue(*quantize) : Value();
    }
    if (const auto dequantize = Match(node, native::kDequantize))
      return MarkedDequantize(*dequantize);
    if (!HasIntegerWeights(node)) return {};
    return MarkedProduct(*MatchPart<native::Product>(node), marked_weights);
  });
  MergeEqualNodes(graph);
}

StaticGrids ChooseStaticGrids(const Block& block) {
  StaticGrids grids;
  const auto rounds = [](const Node* node) { return node->Is(native::kRoundToGrid); };
  if (std::ranges::none_of(block.nodes, rounds)) return grids;
  const StaticGrids wanted = WantedGrids(block);
  for (const Node* node : block.nodes) {
    if (!XnnpackObstacle(*node).empty()) continue;
    const int64_t id = node->outputs[0]->id;
    const std::optional<StaticGrid> grid = GridOfResult(
        *node, grids, wanted.contains(id) ? std::optional(wanted.at(id)) : std::nullopt);
    if (grid) grids[id] = *grid;
  }
  return grids;
}

Value BiasScales(Value weight_scales, StaticGrid input) {
  return View(weight_scales, {weight_scales.element_count()}) * input.scale;
}

}  // namespace pteron::converter
