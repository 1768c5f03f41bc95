// Each round rewrites every node that stock ExecuTorch lacks, or computes otherwise, by one step.
// What a step emits may need another, so a rule must leave its own final form alone.
#include "converter/backends/stock/decompose.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "converter/backends/stock/small_weights.h"
#include "converter/backends/stock/xnnpack_grids.h"
#include "converter/backends/stock/xnnpack_nodes.h"
#include "converter/core/error.h"
#include "converter/graph/emit.h"
#include "converter/graph/fourier.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"
#include "schema/stock_operators.h"

namespace pteron::converter {
namespace {

using Kind = Activation::Kind;

constexpr std::string_view kChecked = "checked by indexing";

Value PortableActivation(Value x, Activation activation) {
  const auto bound = [](double value) {
    return std::isinf(value) ? std::nullopt : std::optional<Number>(value);
  };
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Kind::kNone:
      break;
    case Kind::kClamp:
      if (std::isinf(alpha) && std::isinf(beta)) break;
      return alpha == 0 && std::isinf(beta)
                 ? Unary(aten::kRelu, x)
                 : Elementwise(aten::kClamp, {.self = x, .min = bound(alpha), .max = bound(beta)},
                               x.dtype());
    case Kind::kGelu:
      return Elementwise(aten::kGelu, {x}, x.dtype());
    case Kind::kGeluTanh:
      return Elementwise(aten::kGelu, {x, "tanh"}, x.dtype());
    case Kind::kSilu:
      return x * Activate(x, {Kind::kSigmoid});
    case Kind::kHardSwish:
      return x * Clamp(x * alpha + beta, 0, 1);
    case Kind::kHardSigmoid:
      return Clamp(x * alpha + beta, 0, 1);
    case Kind::kLeakyRelu:
      return Elementwise(aten::kLeakyRelu, {x, alpha}, x.dtype());
    case Kind::kSigmoid:
      return Unary(aten::kSigmoid, x);
    case Kind::kTanh:
      return Unary(aten::kTanh, x);
  }
  return x;
}

// A product without its residual and activation, and then those. Empty if it has neither.
Value SplitEpilogue(Matched<native::Product> product) {
  const Activation activation = std::exchange(product.activation, {});
  const Value residual = std::exchange(product.residual, {});
  if (!residual && activation.kind == Kind::kNone) return {};
  Value result = Reissue(product);
  if (residual) result = result + residual;
  return activation.kind == Kind::kNone ? result : Activate(result, activation);
}

Value LinearLayer(const Matched<native::Linear>& args) {
  const Value x = args.input;
  const Value rows = View(x, {shape::ProductOf(Part(x.dims(), 0, x.rank() - 1)), x.dim(-1)});
  const Value weights = Transpose(args.weights);
  const Type type{x.dtype(), {rows.dim(0), weights.dim(1)}};
  return View(args.bias
                  ? Emit(aten::kAddmm, {.self = args.bias, .mat1 = rows, .mat2 = weights}, type)
                  : Emit(aten::kMm, {rows, weights}, type),
              args.node->outputs[0].dims());
}

Value MatrixProduct(const Matched<native::Matmul>& args, bool for_xnnpack) {
  const Dims& dims = args.node->outputs[0].dims();
  const int rank = static_cast<int>(dims.size());
  const Value a = args.left;
  const Value b = args.transposed ? Transpose(args.right) : args.right;
  const bool is_plain = b == args.right && a.rank() == b.rank() && rank > 2;
  if (for_xnnpack && !is_plain)
    return View(Matmul(WithRank(a, std::max(rank, 3)), WithRank(b, std::max(rank, 3))), dims);
  const Dims batch = Part(dims, 0, rank - 2);
  const auto flat = [&](Value x) {
    return View(Expand(x, Joined({batch, {x.dim(-2), x.dim(-1)}})),
                {shape::ProductOf(batch), x.dim(-2), x.dim(-1)});
  };
  return View(Emit(aten::kBmm, {flat(a), flat(b)},
                   {a.dtype(), {shape::ProductOf(batch), a.dim(-2), b.dim(-1)}}),
              dims);
}

Value LayerNormalization(const Matched<native::LayerNorm>& args) {
  const Value x = args.input;
  if (args.centre) {
    const Type statistics{x.dtype(), Joined({Part(x.dims(), 0, x.rank() - 1), {1}})};
    // Stock takes the variance as mean(x^2) - mean(x)^2, which is accurate only near zero.
    return EmitMany(x.graph(), aten::kNativeLayerNorm,
                    {.input = x - Reduce(Reduction::kMean, x, {-1}),
                     .normalized_shape = Dims{x.dim(-1)},
                     .weight = args.weight,
                     .bias = args.bias,
                     .eps = args.epsilon},
                    {x->type, statistics, statistics})[0];
  }
  Value result =
      x * Unary(aten::kRsqrt, Reduce(Reduction::kMean, x * x, {-1}) + args.epsilon.AsReal());
  if (args.weight) result = result * args.weight;
  return args.bias ? result + args.bias : result;
}

Value SizeTensor(Graph& graph, Expr size, DType dtype = DType::kInt64) {
  return EmitMany(graph, aten::kFull, {Dims{1}, size}, {{dtype, {1}}})[0];
}

// A coordinate out of range is made to stay so, for the operator that takes the result to refuse.
Value FlatPositions(const Matched<native::FlatIndex>& args) {
  const Value coordinates = Cast(args.coordinates, DType::kInt64);
  const Dims& sizes = args.sizes;
  Value position;
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    const Value size = SizeTensor(coordinates.graph(), sizes[i]);
    const Value given = Slice(coordinates, -1, i, i + 1);
    const Value own = Where(IsNegative(given), given + size, given);
    position = Where(And(LessEqual(ScalarLike(own, 0), own), Less(own, size)),
                     position ? position * size + own : own, ScalarLike(own, -0x1p31));
  }
  return position ? View(position, args.node->outputs[0].dims())
                  : Expand(IntegerScalar(coordinates.graph(), 0), args.node->outputs[0].dims());
}

Value FromSizes(const Matched<native::FromIntegers>& args) {
  const Value result = args.node->outputs[0];
  Values parts;
  for (const Expr& size : args.values)
    parts.push_back(SizeTensor(result.graph(), size, result.dtype()));
  return View(Concat(parts, 0), result.dims());
}

Value Scatter(const Matched<native::Scatter>& args) {
  const std::string_view reduction = args.reduction;
  if (reduction != "none" && reduction != "add")
    Refuse("no portable operator scatters with the reduction ", reduction);
  const Value updates = args.updates;
  const Value indices = Expand(
      Unsqueeze(Cast(args.indices, DType::kInt64), Iota(args.indices.rank(), updates.rank())),
      updates.dims());
  return Emit(reduction == "add" ? aten::kScatterAdd : aten::kScatterSrc,
              {.self = args.input, .dim = args.dim, .index = indices, .src = updates},
              args.node->outputs[0]->type);
}

// Moves each position of a grid to the centre of its nearest pixel, inside the image or not.
Value SnappedGrid(const Matched<native::GridSample>& args) {
  const Value grid = args.grid;
  const Value sizes =
      Cast(IntegerTensor(grid.graph(), {2}, {args.input.dim(2), args.input.dim(1)}), grid.dtype());
  if (!args.align_corners) return (Round(((grid + 1) * sizes - 1) / 2) * 2 + 1) / sizes - 1;
  const Value spans = Maximum(sizes - 1, ScalarLike(grid, 1));
  return Round((grid + 1) / 2 * spans) * 2 / spans - 1;
}

Value GridSample(const Matched<native::GridSample>& args) {
  const Value result = args.node->outputs[0];
  if (result.rank() != 4) Refuse("the portable operator samples only images");
  const int64_t mode = Fixed(args.mode);
  // ONNX rounds a position and then reflects it, and stock the other way round. Ties differ.
  const bool reflects_nearest = mode == 0 && args.padding == 2;
  return MoveAxis(
      Emit(aten::kGridSampler2d,
           {.input = MoveAxis(args.input, -1, 1),
            .grid = reflects_nearest ? SnappedGrid(args) : args.grid,
            .interpolation_mode = mode == 2 ? 2 : 1 - mode,
            .padding_mode = args.padding,
            .align_corners = args.align_corners},
           {result.dtype(), {result.dim(0), result.dim(3), result.dim(1), result.dim(2)}}),
      1, -1);
}

Value Noise(const Matched<native::Noise>& args) {
  const Value result = args.node->outputs[0];
  if (!args.seed) {
    return EmitMany(result.graph(), args.normal ? aten::kRandn : aten::kRand, {args.size},
                    {result->type})[0];
  }
  constexpr std::string_view kNoSeed = "no portable operator takes a seed";
  if (!args.needed) Refuse(kNoSeed);
  Require(Not(args.needed), kNoSeed);
  return Expand(ScalarLike(result, 0), result.dims());
}

// Empty if the node is fine as it is.
Value Simplify(const Node& node, bool for_xnnpack) {
  const auto product = MatchPart<native::Product>(node);
  if (const Value split = product ? SplitEpilogue(*product) : Value()) return split;
  const bool is_delegated = for_xnnpack && XnnpackObstacle(node).empty();
  if (node.Is(aten::kSum) || node.Is(aten::kMean))
    return AccurateTotal(*MatchPart<aten::Total>(node), is_delegated);
  if (is_delegated) return {};
  if (const auto args = Match(node, native::kLinear)) return LinearLayer(*args);
  if (product || node.Is(native::kMaxPool) || node.Is(native::kAveragePool) ||
      node.Is(native::kSumPool))
    return DecomposeWindow(node);
  if (const auto args = Match(node, native::kActivate))
    return PortableActivation(args->input, args->activation);
  if (const auto args = Match(node, native::kMatmul)) return MatrixProduct(*args, for_xnnpack);
  if (const Value spelled_out = DecomposeAttention(node)) return spelled_out;
  if (const auto args = Match(node, native::kLayerNorm)) return LayerNormalization(*args);
  if (const auto args = Match(node, native::kSpectrum)) return SpectrumByMatrix(*args);
  if (const auto args = Match(node, native::kComplexTransform))
    return ComplexTransformByMatrix(*args);
  if (const auto args = Match(node, native::kResize)) return DecomposeResize(*args);
  if (const auto args = Match(node, native::kFlatIndex)) return FlatPositions(*args);
  if (const auto args = Match(node, native::kFromIntegers)) return FromSizes(*args);
  if (const auto args = Match(node, native::kScatter)) return Scatter(*args);
  if (const auto args = Match(node, native::kGridSample)) return GridSample(*args);
  if (const Value arithmetic = DecomposeGrids(node)) return arithmetic;
  if (const auto args = Match(node, native::kNoise)) return Noise(*args);
  if (const auto args = Match(node, aten::kIndexSelect)) return SmallEmbedding(*args, for_xnnpack);
  if (for_xnnpack && node.kernel->name.starts_with("quantized_decomposed::embedding")) return {};
  if (!schema::PortableOperators().contains(node.kernel->name))
    Refuse("no portable operator does this");
  return AvoidQuirks(node);
}

std::optional<Values> SimplifyAny(const Node& node, bool for_xnnpack) {
  if (const auto layer = Match(node, native::kRecurrent)) return UnrollRecurrent(*layer);
  if (const auto check = Match(node, native::kRequire)) {
    if (check->message == kChecked) return std::nullopt;
    const Value index = Cast(Not(View(check->condition, {1})), DType::kInt64);
    Require(Emit(aten::kIndexSelect, {.self = index, .dim = 0, .index = index}, index->type),
            kChecked);
    return Values();
  }
  const Value simpler = Simplify(node, for_xnnpack);
  return simpler ? std::optional(Values{View(simpler, node.outputs[0].dims())}) : std::nullopt;
}

}  // namespace

void Decompose(Graph& graph, bool for_xnnpack) {
  constexpr int kMostRounds = 16;
  std::set<std::string> problems;
  StabilizeTopk(graph);
  if (for_xnnpack) MarkRoundings(graph);
  bool changed = true;
  for (int round = 0; changed; ++round) {
    if (round == kMostRounds)
      Throw(absl::StatusCode::kInternal, {"the decomposition does not end"});
    changed = false;
    RewriteMany(graph, [&](const Node& node) {
      std::optional<Values> results;
      const absl::Status status = Catch([&] { results = SimplifyAny(node, for_xnnpack); });
      if (!status.ok())
        problems.insert(Text("\n  node ", Quoted(node.origin), " (", node.kernel->name,
                             "): ", MessageOf(status)));
      changed = changed || results.has_value();
      return results;
    });
    // What a round leaves is tidied, and then checked by the next.
    if (!changed) break;
    SinkPermutations(graph);
    RemoveIdlePermutations(graph);
    MergeEqualNodes(graph);
  }
  if (problems.empty()) return;
  std::string list;
  for (const std::string& problem : problems) list += problem;
  Refuse("stock ExecuTorch cannot run this model; the native backend can:", list);
}

}  // namespace pteron::converter
