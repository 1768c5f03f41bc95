#include "converter/graph/index_ops.h"

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"

namespace pteron::converter {
namespace {

// The elements of `x` that stand for `count` positions from `start` on, which lie outside it.
// Only those are looked up, since the file holds an index for each position that is.
Value Margin(Value x, int axis, Expr start, Expr count, Border mode) {
  Graph& graph = x.graph();
  const Expr size = x.dim(axis);
  const auto number = [&](Expr value) { return IntegerScalar(graph, value); };
  const Value position = Arange(graph, count) + number(start);
  if (mode == Border::kEdge)
    return Take(x, axis, Minimum(Maximum(position, number(0)), number(size - 1)));
  const Value phase = Binary(aten::kRemainder, position,
                             number(Max(mode == Border::kWrap ? size : 2 * size - 2, 1)));
  return Take(x, axis,
              mode == Border::kWrap ? phase : number(size - 1) - Abs(phase - number(size - 1)));
}

}  // namespace

Value PadFromSelf(Value x, int axis, Expr before, Expr after, Border mode) {
  if (before == 0 && after == 0) return x;
  const Expr end = x.dim(axis) + Min(after, 0);
  x = Slice(x, axis, Max(-before, 0), end);
  before = Max(before, 0);
  after = Max(after, 0);
  Values parts;
  if (before != 0) parts.push_back(Margin(x, axis, -before, before, mode));
  parts.push_back(x);
  if (after != 0) parts.push_back(Margin(x, axis, x.dim(axis), after, mode));
  return Concat(parts, axis);
}

Value Diagonals(Value matrices) {
  Graph& graph = matrices.graph();
  return Arange(graph, matrices.dim(-1)) - Unsqueeze(Arange(graph, matrices.dim(-2)), {1});
}

Value NonZeroPositions(Value x) {
  x = Cast(WithRank(x, 1), DType::kBool);
  const Value total = Emit(aten::kSum, {x}, {DType::kInt64, {}});
  const Expr count = ReadScalar(total, kSizeRange);
  return Emit(aten::kNonzeroStatic, {x, count}, {DType::kInt64, {count, x.rank()}});
}

Values NonZeroColumns(Value x) {
  const Value positions = NonZeroPositions(x);
  Values columns;
  for (int axis = 0; axis < std::max(x.rank(), 1); ++axis)
    columns.push_back(Pick(positions, 1, axis));
  return columns;
}

Values UniqueSlices(Value x, int axis, bool sorted) {
  const Value slices = MoveAxis(x, axis, 0);
  const Value rows =
      View(slices, {x.dim(axis), shape::ProductOf(Part(slices.dims(), 1, x.rank()))});
  const Type list{DType::kInt64, {x.dim(axis)}};
  const Values found = EmitMany(x.graph(), native::kUniqueRows, {.input = rows, .sorted = sorted},
                                {list, list, list, {DType::kInt64, {}}});
  const Expr count = ReadScalar(found[3], kSizeRange);
  const Value firsts = Slice(found[0], 0, 0, count);
  return {Take(x, axis, firsts), firsts, found[1], Slice(found[2], 0, 0, count)};
}

Values Extremes(Value x, int axis, Expr count, bool largest) {
  Dims dims = x.dims();
  dims[axis] = count;
  return EmitMany(x.graph(), aten::kTopk, {.self = x, .k = count, .dim = axis, .largest = largest},
                  {{x.dtype(), dims}, {DType::kInt64, dims}});
}

Value SuppressBoxes(const Args<native::NonMaxSuppression>& args) {
  const Expr most = args.scores.dim(0) * args.scores.dim(1) * args.most_per_class;
  const Values found = EmitMany(args.scores.graph(), native::kNonMaxSuppression, args,
                                {{DType::kInt64, {most, 3}}, {DType::kInt64, {}}});
  return Slice(found[0], 0, 0, ReadScalar(found[1], kSizeRange));
}

Value RepeatEach(Value x, int64_t axis, Expr times) {
  const int after = x.Axis(axis) + 1;
  Dims dims = x.dims();
  dims[after - 1] = dims[after - 1] * times;
  const Dims spread = Joined({Part(x.dims(), 0, after), {times}, Part(x.dims(), after, x.rank())});
  return times == 1 ? x : View(Expand(Unsqueeze(x, {after}), spread), dims);
}

}  // namespace pteron::converter
