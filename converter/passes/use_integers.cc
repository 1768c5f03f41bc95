// A quantised model arrives as float32 operators between Dequantize (DQ) and Quantize (Q). In one
// walk, each DQ moves forward as far as it can, and each Q merges with what it then meets:
//
//     move(DQ(b))                       DQ(move(b)), also for a max pool and a nearest resize
//     product(DQ(b), integer weights)   an integer product, with a float32 result
//     Q(integer product)                its output grid
//     Q(DQ(integer product) + DQ(r))    its inner grid and its residual
//     Q(elementwise(DQ(b)))             a table, or just b
//     Q(DQ(a) + DQ(b)), Q(pool(DQ(b)))  the integer operator
//     Q(move(x))                        move(Q(x)), if that Q merges
//     Q(cat(DQ(a), DQ(b)))              cat(Q(DQ(a)), Q(DQ(b)))
//
// Every rounding of the model's is kept.
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/graph/stored_format.h"
#include "converter/passes/byte_operands.h"
#include "converter/passes/filter_narrow_groups.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"
#include "kernels/core/weight_format.h"

namespace pteron::converter {
namespace {

using IntegerProduct = Matched<native::IntegerProduct>;

Type BytesLike(Value x) { return {DType::kUInt8, x.dims()}; }

bool SuitsIntegerProduct(Value weights, int fewest_bits) {
  const kernels::WeightFormat* const format = CompactFormatOf(weights);
  return format != nullptr && format->integers && format->integers->sums_elements() &&
         format->integers->bits >= fewest_bits &&
         weights.dim(-1).offset() <= native::kLargestIntegerDepth;
}

Value AsIntegerProduct(const Matched<native::Product>& product) {
  const Node& node = *product.node;
  const auto input = MadeBy(product.input, native::kDequantize);
  const auto dense = Match(node, native::kConvolution);
  const bool is_depthwise = node.Is(native::kDepthwiseConvolution);
  if (!input || EncodingOf(product.weights) == nullptr ||
      (dense && (dense->transposed || GoesByDepthwise(*dense))))
    return {};
  const int most_grid_rank = is_depthwise ? 1 : (dense ? 2 : product.input.rank());
  const Value weights = is_depthwise ? Transpose(product.weights) : product.weights;
  if (input->grid.rank() > most_grid_rank || !SuitsIntegerProduct(weights, is_depthwise ? 8 : 4))
    return {};
  const ByteOperand residual =
      DequantizedFrom(product.residual).value_or(ByteOperand{product.residual});
  Arguments arguments = ListOf(Args<native::IntegerProduct>{.input = input->input,
                                                            .input_grid = input->grid,
                                                            .weights = weights,
                                                            .bias = product.bias,
                                                            .residual = residual.bytes,
                                                            .residual_grid = residual.grid,
                                                            .activation = product.activation});
  const auto window = MatchPart<native::Window>(node);
  if (!window) return EmitList(native::kIntegerLinear, std::move(arguments), node.outputs[0]->type);
  std::ranges::copy(ListOf(*window), std::back_inserter(arguments));
  const ops::Definition& op = dense ? kernels::KernelOf(native::kIntegerConvolution)
                                    : kernels::KernelOf(native::kIntegerDepthwise);
  return EmitList(op, std::move(arguments), node.outputs[0]->type);
}

bool OnlyPicksElements(const Node& node) {
  if (const auto resize = Match(node, native::kResize))
    return resize->mode != "linear" && resize->mode != "cubic" && !resize->region;
  return node.Has(ops::Trait::kView) ||
         (node.Has(ops::Trait::kMovesData) && !node.Is(aten::kExpandCopy));
}

Value MovedAsBytes(const Node& node) {
  Arguments arguments = node.arguments;
  Value grid;
  for (Value& part : arguments[0].tensors) {
    const std::optional<ByteOperand> operand = DequantizedFrom(part);
    if (!operand || (grid && !IsSameGrid(grid, operand->grid))) return {};
    part = operand->bytes;
    grid = operand->grid;
  }
  const ops::Definition& op =
      node.Is(native::kMaxPool) ? kernels::KernelOf(native::kIntegerMaxPool) : node.op();
  return Dequantize(EmitList(op, std::move(arguments), BytesLike(node.outputs[0])), grid);
}

// Only a known zero point can stand for the zeros.
Value PaddedAsBytes(Matched<aten::ConstantPadNd> pad) {
  const std::optional<ByteOperand> operand = DequantizedFrom(pad.self);
  if (!operand || !operand->grid.is_literal() || !pad.value.is_fixed() || pad.value.AsReal() != 0)
    return {};
  pad.self = operand->bytes;
  pad.value = static_cast<int64_t>((*KnownReals(operand->grid))[1]);
  return Dequantize(Emit(aten::kConstantPadNd, pad, BytesLike(pad.node->outputs[0])),
                    operand->grid);
}

Value MeanOfBytes(const Matched<aten::Total>& mean) {
  const std::optional<ByteOperand> operand = DequantizedFrom(mean.self);
  if (!operand || !mean.dim || mean.dim->empty() ||
      mean.node->outputs[0].dtype() != DType::kFloat32)
    return {};
  Ints axes = Fixed(*mean.dim);
  for (int64_t& axis : axes) axis = mean.self.Axis(axis);
  std::ranges::sort(axes);
  if (axes != Iota(axes.front(), axes.back() + 1)) return {};
  const auto size = [&](int64_t first, int64_t last) {
    return shape::ProductOf(Part(mean.self.dims(), first, last));
  };
  const Expr outer = size(0, axes.front());
  const Expr inner = size(axes.back() + 1, mean.self.rank());
  const Value bytes = View(operand->bytes, {outer, size(axes.front(), axes.back() + 1), inner});
  return View(
      Emit(native::kIntegerMean, {bytes, operand->grid}, {DType::kFloat32, {outer, 1, inner}}),
      mean.node->outputs[0].dims());
}

std::optional<IntegerProduct> ProductOnlyFor(Value x) {
  if (x->producer == nullptr || x->uses > 1) return std::nullopt;
  return MatchPart<native::IntegerProduct>(*x->producer);
}

Value WithOutputGrid(IntegerProduct product, Value grid) {
  const Node& node = *product.node;
  product.output_grid = grid;
  grid.graph().origin = node.origin;
  return EmitList(node.op(), WithPart(node.op(), node.arguments, product),
                  BytesLike(node.outputs[0]));
}

// Q(activation(x + residual)), if x is a product's bytes, dequantised. The residual is optional.
Value WithSecondRounding(Value x, const ByteOperand& residual, Activation activation, Value grid) {
  const std::optional<ByteOperand> inner = x->uses <= 1 ? DequantizedFrom(x) : std::nullopt;
  std::optional<IntegerProduct> product = inner ? ProductOnlyFor(inner->bytes) : std::nullopt;
  if (!product || product->inner_grid || product->residual ||
      product->activation.kind != Activation::Kind::kNone ||
      !IsSameGrid(product->output_grid, inner->grid) ||
      (residual.bytes && residual.bytes.dims() != x.dims()))
    return {};
  product->inner_grid = product->output_grid;
  product->residual = residual.bytes;
  product->residual_grid = residual.grid;
  product->activation = activation;
  return WithOutputGrid(*product, grid);
}

// Q(activation(x)), for x that is arithmetic on two operands.
Value QuantizedArithmetic(Value x, Activation activation, Value grid) {
  const Node* const node = x->uses <= 1 ? x->producer : nullptr;
  if (node == nullptr || !IsPlainArithmetic(*node) || node->Is(aten::kDiv)) return {};
  const auto operands = *MatchPart<aten::Binary>(*node);
  const std::optional<ByteOperand> left = AsByteOperand(operands.self);
  const std::optional<ByteOperand> right = AsByteOperand(operands.other);
  if (!left || !right) return {};
  if (node->Is(aten::kAdd)) {
    if (const Value fused = WithSecondRounding(operands.self, *right, activation, grid))
      return fused;
    if (const Value fused = WithSecondRounding(operands.other, *left, activation, grid))
      return fused;
  }
  const std::string_view operation =
      node->Is(aten::kAdd) ? "add" : (node->Is(aten::kSub) ? "sub" : "mul");
  return Emit(native::kIntegerBinary,
              {left->bytes, left->grid, right->bytes, right->grid, operation, activation, grid},
              BytesLike(x));
}

Value QuantizedPool(Value x, Value grid) {
  if (auto mean = MadeOnlyFor(x, native::kIntegerMean)) {
    mean->output_grid = grid;
    return Emit(native::kIntegerMean, *mean, BytesLike(x));
  }
  const auto pool = MadeOnlyFor(x, native::kAveragePool);
  const std::optional<ByteOperand> input = pool ? DequantizedFrom(pool->input) : std::nullopt;
  if (!input) return {};
  return Emit(native::kIntegerAveragePool,
              {input->bytes, pool->kernel, pool->strides, pool->pads, pool->dilations,
               pool->ceil_mode, pool->count_pads, input->grid, grid},
              BytesLike(x));
}

Value Quantized(Value x, Value grid);

Value QuantizedParts(Value x, Value grid) {
  if (MadeOnlyFor(x, aten::kViewCopy) || MadeOnlyFor(x, aten::kPermuteCopy) ||
      MadeOnlyFor(x, aten::kSliceCopy)) {
    Arguments arguments = x->producer->arguments;
    Value& moved = arguments[0].tensors[0];
    moved = Quantized(moved, grid);
    return moved ? EmitList(x->producer->op(), std::move(arguments), BytesLike(x)) : Value();
  }
  auto join = MadeOnlyFor(x, aten::kCat);
  const auto is_bytes = [](Value part) { return DequantizedFrom(part).has_value(); };
  const auto is_float = [](Value part) { return part.dtype() == DType::kFloat32; };
  if (!join || !std::ranges::any_of(join->tensors, is_bytes) ||
      !std::ranges::all_of(join->tensors, is_float))
    return {};
  for (Value& part : join->tensors) {
    const Value bytes = Quantized(part, grid);
    part = bytes ? bytes : Quantize(part, grid);
  }
  return Emit(aten::kCat, *join, BytesLike(x));
}

// Quantize(x, grid) without x, or none.
Value Quantized(Value x, Value grid) {
  if (const auto operand = DequantizedFrom(x); operand && IsSameGrid(operand->grid, grid))
    return operand->bytes;
  if (const std::optional<IntegerProduct> product = ProductOnlyFor(x))
    return WithOutputGrid(*product, grid);
  const auto activate = MadeOnlyFor(x, native::kActivate);
  // A clamp costs a product nothing. Other functions are cheaper from a table.
  if (activate && activate->activation.kind == Activation::Kind::kClamp) {
    if (const Value fused = WithSecondRounding(activate->input, {}, activate->activation, grid))
      return fused;
  }
  if (const std::optional<Tabulated> function = grid.is_constant() ? Tabulate(x) : std::nullopt)
    return Lookup(function->bytes, Quantize(function->table, grid));
  if (activate) return QuantizedArithmetic(activate->input, activate->activation, grid);
  if (const Value bytes = QuantizedArithmetic(x, {}, grid)) return bytes;
  if (const Value bytes = QuantizedPool(x, grid)) return bytes;
  return QuantizedParts(x, grid);
}

Value InIntegers(const Node& node) {
  if (const auto quantize = Match(node, native::kQuantize)) {
    const bool is_plain = quantize->grid.rank() == 1 && quantize->low == 0 && quantize->high == 255;
    return is_plain ? Quantized(quantize->input, quantize->grid) : Value();
  }
  if (const auto product = MatchPart<native::Product>(node)) return AsIntegerProduct(*product);
  if (const auto pad = Match(node, aten::kConstantPadNd)) return PaddedAsBytes(*pad);
  if (const auto mean = Match(node, aten::kMean)) return MeanOfBytes(*mean);
  return node.Is(native::kMaxPool) || OnlyPicksElements(node) ? MovedAsBytes(node) : Value();
}

}  // namespace

void UseIntegers(Graph& graph) {
  if (graph.MayCall({native::kDequantize})) Rewrite(graph, InIntegers);
}

}  // namespace pteron::converter
