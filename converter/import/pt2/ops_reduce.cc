// Reductions, running totals and sorting.
#include <cmath>

#include "converter/graph/index_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

using enum Reduction;

// No dims means all of them.
Ints AxesOf(const Call& c) {
  const Ints axes = Fixed(c.IntList("dim"));
  const int rank = c.self().rank();
  return axes.empty() || rank == 0 ? Iota(0, rank) : axes;
}

Value Kept(const Call& c, Value reduced) {
  return c.Flag("keepdim") ? reduced : Squeeze(reduced, AxesOf(c));
}

Value Over(const Call& c, Reduction reduction, Value x) {
  return Kept(c, Reduce(reduction, x, AxesOf(c)));
}

Value CountOf(const Call& c, Value x) {
  Expr count = 1;
  for (const int64_t axis : AxesOf(c)) count = count * x.dim(axis);
  return Cast(IntegerScalar(c.graph(), count), x.dtype());
}

// Here an empty list of dims means none, and there may be no elements.
Value Any(const Call& c, Value x) {
  const Ints axes = c.Has("dim") && c.IntList("dim").empty() ? Ints() : AxesOf(c);
  const bool keeps = c.Flag("keepdim");
  x = Cast(x, DType::kBool);
  if (axes.empty()) return x;
  Dims dims = x.dims();
  for (const int64_t axis : axes) dims[x.Axis(axis)] = 1;
  const Value found = Emit(aten::kAnyDims, {x, axes, true}, {DType::kBool, dims});
  return keeps ? found : Squeeze(found, axes);
}

// A tensor of rank 0 has one element along any axis.
struct Line {
  Line(const Call& c, int64_t absent)
      : x(WithRank(c.self(), 1)), axis(x.Axis(c.Setting("dim", absent))), rank(c.self().rank()) {}

  Value Restored(Value result, bool keeps = true) const {
    return keeps && rank > 0 ? result : Squeeze(result, {axis});
  }

  Value x;
  int axis;
  int rank;
};

Value PositionOfExtreme(Value x, int axis, bool largest) {
  Dims dims = x.dims();
  dims[axis] = 1;
  return Emit(largest ? aten::kArgmax : aten::kArgmin, {x, axis, true}, {DType::kInt64, dims});
}

Results ArgExtreme(const Call& c) {
  const bool largest = c.name() == "argmax";
  const bool keeps = c.Flag("keepdim");
  const Line line(c, 0);
  if (c.Has("dim")) return line.Restored(PositionOfExtreme(line.x, line.axis, largest), keeps);
  return View(PositionOfExtreme(View(line.x, {line.x.element_count()}), 0, largest),
              Dims(keeps ? line.rank : 0, 1));
}

Results Extreme(const Call& c) {
  const bool largest = c.name() == "max";
  if (c.Has("other")) return (largest ? Maximum : Minimum)(c.x(), c.Term("other"));
  const Value values = Over(c, largest ? kMax : kMin, c.self());
  if (!c.Has("dim")) return values;
  const Line line(c, 0);
  return {values, line.Restored(PositionOfExtreme(line.x, line.axis, largest), c.Flag("keepdim"))};
}

Results Moments(const Call& c) {
  const Value x = c.x();
  const Value mean = Reduce(kMean, x, AxesOf(c));
  const Value deviation = x - mean;
  const double correction = c.Real("correction", c.Flag("unbiased", true) ? 1 : 0);
  Value spread = Reduce(correction == 0 ? kMean : kSum, deviation * deviation, AxesOf(c));
  if (correction != 0) spread = spread / Maximum(CountOf(c, x) - correction, ScalarLike(x, 0));
  return {Kept(c, c.name().starts_with("std") ? Sqrt(spread) : spread), Kept(c, mean)};
}

Value NormOf(Value x, const Ints& axes, double order) {
  if (order == 2) return Sqrt(Reduce(kSum, x * x, axes));
  if (std::isinf(order)) return Reduce(order > 0 ? kMax : kMin, Abs(x), axes);
  if (order == 0) return Reduce(kSum, Cast(Cast(x, DType::kBool), x.dtype()), axes);
  if (order == 1) return Reduce(kSum, Abs(x), axes);
  return Power(Reduce(kSum, Power(Abs(x), ScalarLike(x, order)), axes), ScalarLike(x, 1 / order));
}

Results Norm(const Call& c) {
  const bool is_named = c.Has("ord") && c.Get("ord").kind == Operand::Kind::kText;
  if (is_named) c.Choice("ord", {"fro"});
  const bool is_of_matrices = c.name() == "linalg_matrix_norm";
  const Ints axes = is_of_matrices && !c.Has("dim") ? Ints{-2, -1} : AxesOf(c);
  if ((is_of_matrices || c.name() == "linalg_norm") && c.Has("ord") && !is_named && axes.size() > 1)
    Refuse("of the norms of a matrix, only that of Frobenius is supported");
  const Value norm = NormOf(c.x(), axes, is_named ? 2 : c.Real("ord p", 2));
  return c.Flag("keepdim") ? norm : Squeeze(norm, axes);
}

Results CosineSimilarity(const Call& c) {
  const Dims dims = BroadcastDims(c["x1"].dims(), c["x2"].dims());
  const Ints axes = dims.empty() ? Ints() : Ints{c.Setting("dim", 1)};
  const auto unit = [&](std::string_view name) {
    const Value x = Expand(c.Term(name), dims);
    return x / Maximum(NormOf(x, axes, 2), c.Term("eps", 1e-8));
  };
  return Reduce(kSum, unit("x1") * unit("x2"), axes, false);
}

Results PairwiseDistance(const Call& c) {
  const Value distance =
      NormOf(c.Term("x1") - c.Term("x2") + c.Term("eps", 1e-6), {-1}, c.Real("p", 2));
  return c.Flag("keepdim") ? distance : Squeeze(distance, {-1});
}

Results Distances(const Call& c) {
  const Value a = c.Term("x1");
  const Value b = c.Term("x2");
  const Dims batch =
      BroadcastDims(Part(a.dims(), 0, a.rank() - 2), Part(b.dims(), 0, b.rank() - 2));
  return Emit(aten::kCdistForward, {a, b, c.Real("p", 2)},
              {a.dtype(), Joined({batch, {a.dim(-2), b.dim(-2)}})});
}

Results WeightNorm(const Call& c) {
  const Value v = c.Term("v");
  Ints axes = Iota(0, v.rank());
  if (const int64_t axis = c.Setting("dim", 0); axis != -1) axes.erase(axes.begin() + v.Axis(axis));
  const Value norm = NormOf(v, axes, 2);
  return {v * (c.Term("g") / norm), norm};
}

Results LogSumExp(const Call& c) {
  const Value x = c.x();
  const Value largest = Reduce(kMax, x, AxesOf(c));
  const Value shift = Where(Less(Abs(largest), ScalarLike(x, HUGE_VAL)), largest, ScalarLike(x, 0));
  return Kept(c, Log(Reduce(kSum, Exp(x - shift), AxesOf(c))) + shift);
}

Results Normalized(const Call& c) {
  const Line line(c, 0);
  const Value x = Cast(line.x, c.dtype());
  if (c.name().ends_with("log_softmax")) return line.Restored(LogSoftmax(x, line.axis));
  const Value weights = Softmax(x, line.axis);
  return line.Restored(c.name() == "_safe_softmax" ? NansAsZeros(weights) : weights);
}

Results Running(const Call& c) {
  const Line line(c, 0);
  const Value x = Cast(line.x, c.dtype());
  return line.Restored(
      Emit(c.name() == "cumsum" ? aten::kCumsum : aten::kCumprod, {x, line.axis}, x->type));
}

Results Difference(const Call& c) {
  constexpr int64_t kHighestOrder = 64;
  const int64_t axis = c.Setting("dim", -1);
  const int64_t order = c.Setting("n", 1);
  if (order > kHighestOrder) Refuse("its order is above the limit of ", kHighestOrder);
  Values parts = {c.OptionalTerm("prepend"), c.x(), c.OptionalTerm("append")};
  std::erase(parts, Value());
  Value x = order == 0 ? c.x() : Concat(parts, axis);
  for (int64_t i = 0; i < order; ++i) {
    const Expr rest = Max(x.dim(axis) - 1, 0);
    const Value later = Slice(x, axis, x.dim(axis) - rest, x.dim(axis));
    const Value earlier = Slice(x, axis, 0, rest);
    x = x.dtype() == DType::kBool ? Not(Equal(later, earlier)) : later - earlier;
  }
  return x;
}

Results Sorted(const Call& c) {
  const Line line(c, c.name() == "msort" ? 0 : -1);
  const bool largest = c.name() == "topk" ? c.Flag("largest", true) : c.Flag("descending");
  const Values found = Extremes(line.x, line.axis, c.Int("k", line.x.dim(line.axis)), largest);
  if (c.name() == "argsort") return line.Restored(found[1]);
  return {line.Restored(found[0]), line.Restored(found[1])};
}

// The median of an even number is the lower one, and of anything with a NaN is that.
Results Ranked(const Call& c) {
  Line line(c, -1);
  const bool is_median = c.name() == "median";
  const bool is_flat = is_median && !c.Has("dim");
  if (is_flat) line.x = View(line.x, {line.x.element_count()});
  if (is_flat) line.axis = 0;
  const Expr size = line.x.dim(line.axis);
  const Expr rank = is_median ? FloorDiv(size - 1, 2) : c.Int("k") - 1;
  Values found = Extremes(line.x, line.axis, size, false);
  const Value has_nan =
      Elementwise(aten::kIsnan, {Slice(found[0], line.axis, size - 1, size)}, DType::kBool);
  for (Value& each : found) {
    const Value last = Slice(each, line.axis, size - 1, size);
    each = Slice(each, line.axis, rank, rank + 1);
    each = line.Restored(is_median ? Where(has_nan, last, each) : each, c.Flag("keepdim"));
  }
  return found;
}

// Doubles the reach of each element's result, in as many steps as the longest line needs.
Values Accumulated(Values parts, int axis,
                   absl::FunctionRef<Values(const Values&, const Values&)> join) {
  const Value first = parts[0];
  const Expr size = first.dim(axis);
  const Value position = AlongAxis(Arange(first.graph(), size), axis, first.rank());
  for (int64_t reach = 1; reach < std::min(size.range().max, kLargestDim); reach *= 2) {
    const Value back = position - IntegerScalar(first.graph(), reach);
    Values earlier;
    for (const Value& part : parts)
      earlier.push_back(Take(part, axis, View(Maximum(back, ScalarLike(back, 0)), {size})));
    const Values joined = join(earlier, parts);
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = Where(IsNegative(back), parts[i], joined[i]);
  }
  return parts;
}

// The last of equal elements wins, and so does a NaN.
Results RunningExtreme(const Call& c) {
  const Line line(c, 0);
  const Value positions = Expand(
      AlongAxis(Arange(c.graph(), line.x.dim(line.axis)), line.axis, line.x.rank()), line.x.dims());
  const Values found =
      Accumulated({line.x, positions}, line.axis, [&](const Values& a, const Values& b) {
        const Value wins =
            Compare(aten::kLogicalOr, Not(Equal(b[0], b[0])),
                    c.name() == "cummax" ? LessEqual(a[0], b[0]) : LessEqual(b[0], a[0]));
        return Values{Where(wins, b[0], a[0]), Where(wins, b[1], a[1])};
      });
  return {line.Restored(found[0]), line.Restored(found[1])};
}

Results RunningLogSumExp(const Call& c) {
  const Line line(c, 0);
  return line.Restored(Accumulated({line.x}, line.axis, [](const Values& a, const Values& b) {
    return Values{LogAddExp(a[0], b[0])};
  })[0]);
}

Results Renorm(const Call& c) {
  constexpr double kEpsilon = 1e-7;
  const Value x = c.x();
  Ints axes = Iota(0, x.rank());
  std::erase(axes, x.Axis(c.Setting("dim")));
  const Value norm = NormOf(x, axes, c.Real("p"));
  const Value most = c.Term("maxnorm");
  return Where(Less(most, norm), x * (most / (norm + kEpsilon)), x);
}

Results Distance(const Call& c) {
  const Value gap = c.x() - c.Term("other");
  return View(NormOf(gap, Iota(0, gap.rank()), c.Real("p", 2)), {});
}

constexpr Operator kReductionOperators[] = {
    {"sum", PTERON_TORCH(Over(c, kSum, c.x())), Use::kLinear},
    {"mean", PTERON_TORCH(Over(c, kMean, c.x())), Use::kLinear},
    {"nansum", PTERON_TORCH(Over(c, kSum, Cast(NansAsZeros(c.self()), c.dtype())))},
    {"nanmean", PTERON_TORCH(Over(c, kSum, NansAsZeros(c.x())) /
                             Over(c, kSum, Cast(Equal(c.x(), c.x()), c.dtype())))},
    {"prod", PTERON_TORCH(Over(c, kProduct, c.x()))},
    {"amax", PTERON_TORCH(Over(c, kMax, c.x()))},
    {"amin", PTERON_TORCH(Over(c, kMin, c.x()))},
    {"aminmax", PTERON_TORCH({Over(c, kMin, c.x()), Over(c, kMax, c.x())})},
    {"any", PTERON_TORCH(Any(c, c.self()))},
    {"all", PTERON_TORCH(Not(Any(c, Not(c.self()))))},
    {"count_nonzero",
     PTERON_TORCH(Over(c, kSum, Cast(Cast(c.self(), DType::kBool), DType::kInt64)))},
    {"max min", Extreme},
    {"argmax argmin", ArgExtreme},
    {"var std var_mean std_mean", Moments},
    {"norm linalg_norm linalg_vector_norm linalg_matrix_norm frobenius_norm", Norm},
    {"cosine_similarity", CosineSimilarity, Use::kComputes, "dim"},
    {"pairwise_distance", PairwiseDistance},
    {"cdist _cdist_forward", Distances, Use::kComputes, "compute_mode"},
    {"pdist", PTERON_TORCH(Emit(aten::kPdistForward, {c.x(), c.Real("p", 2)},
                                {c.dtype(), c.declared_dims()}))},
    {"_weight_norm _weight_norm_interface", WeightNorm},
    {"logsumexp", LogSumExp},
    {"softmax _softmax _safe_softmax log_softmax _log_softmax", Normalized, Use::kComputes,
     "half_to_float"},
    {"cumsum cumprod", Running},
    {"diff", Difference},
    {"sort argsort msort topk", Sorted, Use::kComputes, "stable sorted"},
    {"median kthvalue", Ranked},
    {"cummax cummin", RunningExtreme},
    {"logcumsumexp", RunningLogSumExp},
    {"renorm", Renorm},
    {"dist", Distance},
};

}  // namespace

OperatorList ReductionOperators() { return kReductionOperators; }

}  // namespace pteron::converter::pt2
