// Reductions, normalisations, distances and determinants that are made of simpler operators.
#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "kernels/core/steps.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/simd/simd.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/layers.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"

namespace pteron::kernels {
namespace {

DType WorkingType(const Tensor& x) {
  return x.dtype == DType::kFloat64 ? x.dtype : DType::kFloat32;
}

// Applies `op`, which takes (self, dim), to all the elements.
absl::Status ReduceAll(Call& call, const auto& op, const Tensor& x, const auto& first_dim) {
  Steps steps(call);
  steps.Write(op, {steps.View(x, {x.element_count()}), first_dim});
  return steps.Finish();
}

// An empty list reduces nothing, and none reduces all.
absl::Status Any(Call& call, const Args<aten::AnyDims>& args) {
  Steps steps(call);
  const Tensor& set = steps.Cast(args.self, DType::kBool);
  if (args.dim && args.dim->empty()) {
    steps.Store(set);
  } else {
    steps.Write(aten::kAmax,
                {.self = set, .dim = args.dim.value_or(Integers()), .keepdim = args.keepdim});
  }
  return steps.Finish();
}

template <bool kLargest>
absl::Status Extreme(Call& call, const Args<aten::ExtremeWithIndices>& args) {
  Steps steps(call);
  steps.Write(kLargest ? aten::kAmax : aten::kAmin,
              {.self = args.self, .dim = Shape{args.dim}, .keepdim = args.keepdim});
  steps.Write(kLargest ? aten::kArgmax : aten::kArgmin,
              {.self = args.self, .dim = args.dim, .keepdim = args.keepdim}, 1);
  return steps.Finish();
}

struct Moments {
  // Over `dims`, which are kept.
  Moments(Steps& steps, const Tensor& x, std::optional<Integers> dims)
      : mean(steps.Make(aten::kMean, {.self = x, .dim = dims, .keepdim = true}, x.dtype, x.rank())),
        centred(steps.Map(aten::kSub, {x, mean})),
        squares(steps.Map(aten::kMul, {centred, centred})),
        variance(steps.Make(aten::kMean, {.self = squares, .dim = dims, .keepdim = true}, x.dtype,
                            x.rank())) {}

  const Tensor& mean;
  const Tensor& centred;
  const Tensor& squares;
  const Tensor& variance;
};

// Gives the variance, and perhaps the mean.
absl::Status Variance(Call& call, const auto& args, std::optional<Scalar> correction) {
  Steps steps(call);
  const Tensor& x = steps.Cast(args.self, DType::kFloat64);
  const Moments moments(steps, x, args.dim);
  const int rank = call.output().rank();
  const Tensor& total =
      steps.Make(aten::kSum, {.self = moments.squares, .dim = args.dim, .keepdim = args.keepdim},
                 x.dtype, rank);
  const int64_t count = x.element_count() / std::max<int64_t>(total.element_count(), 1);
  const double freedom = static_cast<double>(count) - correction.value_or(1).real();
  steps.Write(aten::kDivScalar, {total, std::max(freedom, 0.0)});
  if (call.output_count() > 1) steps.Store(steps.View(moments.mean, total.shape), 1);
  return steps.Finish();
}

const Tensor& InverseDeviation(Steps& steps, const Tensor& variance, double epsilon) {
  return steps.Map(aten::kRsqrt, {steps.Map(aten::kAddScalar, {variance, epsilon})});
}

// The input as [N, C, rest].
absl::StatusOr<Shape> ByChannel(const Shape& shape) {
  PTERON_REQUIRE(shape.rank() >= 2, "the input has the shape ", shape, ", and so no channels");
  return Shape{shape[0], shape[1], shape.Product(2, shape.rank())};
}

// The second and the third output are empty.
absl::Status BatchNorm(Call& call, const auto& args, bool training) {
  if (training) return Unsupported("it cannot update running statistics");
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ByChannel(args.input.shape));
  Steps steps(call);
  const DType dtype = WorkingType(args.input);
  const Shape along = {shape[1], 1};
  const auto vector = [&](const Tensor& parameter) -> const Tensor& {
    return steps.View(steps.Cast(parameter, dtype), along);
  };
  const Tensor* scale = &InverseDeviation(steps, vector(args.running_var), args.eps.real());
  if (args.weight) scale = &steps.Map(aten::kMul, {*scale, vector(*args.weight)});
  const Tensor& x = steps.View(steps.Cast(args.input, dtype), shape);
  const Tensor* result =
      &steps.Map(aten::kMul, {steps.Map(aten::kSub, {x, vector(args.running_mean)}), *scale});
  if (args.bias) result = &steps.Map(aten::kAdd, {*result, vector(*args.bias)});
  steps.Store(steps.View(*result, args.input.shape));
  for (const size_t i : {1, 2}) steps.Declare(call.output(i).dtype, {0}, i);
  return steps.Finish();
}

// The input, seen as `grouped`, is normalised over `dims`; seen as `shape`, it gets the weight and
// the bias, seen as `along`. Outputs 1 and 2 are the mean and the inverse deviation.
struct Normalization {
  Shape grouped;
  Shape dims;
  Shape shape;
  Shape along;
  Shape statistics;

  absl::Status Run(Call& call, const Tensor& x, const Tensor* weight, const Tensor* bias,
                   Scalar epsilon) const {
    Steps steps(call);
    const Moments moments(steps, steps.View(steps.Cast(x, WorkingType(x)), grouped), dims);
    const Tensor& scale = InverseDeviation(steps, moments.variance, epsilon.real());
    const Tensor* result = &steps.View(steps.Map(aten::kMul, {moments.centred, scale}), shape);
    if (weight != nullptr) result = &steps.Map(aten::kMul, {*result, steps.View(*weight, along)});
    if (bias != nullptr) result = &steps.Map(aten::kAdd, {*result, steps.View(*bias, along)});
    steps.Store(steps.View(*result, x.shape));
    steps.Store(steps.View(moments.mean, statistics), 1);
    steps.Store(steps.View(scale, statistics), 2);
    return steps.Finish();
  }
};

absl::Status BatchNormFromInput(Call& call, const Args<aten::BatchNormNoStats>& args) {
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ByChannel(args.input.shape));
  return Normalization{shape, {0, 2}, shape, {shape[1], 1}, {shape[1]}}.Run(
      call, args.input, args.weight, args.bias, args.eps);
}

absl::Status GroupNorm(Call& call, const Args<aten::NativeGroupNorm>& args) {
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ByChannel(args.input.shape));
  const int64_t groups = args.group;
  PTERON_REQUIRE(groups > 0 && shape[1] % groups == 0, shape[1], " channels do not make ",
                 Counted(groups, "group"));
  return Normalization{{shape[0], groups, shape[1] / groups * shape[2]},
                       {2},
                       shape,
                       {shape[1], 1},
                       {shape[0], groups}}
      .Run(call, args.input, args.weight, args.bias, args.eps);
}

absl::Status LayerNorm(Call& call, const Args<aten::NativeLayerNorm>& args) {
  const Tensor& x = args.input;
  const int64_t first = x.rank() - std::ssize(args.normalized_shape);
  PTERON_REQUIRE(
      first >= 0 && std::ranges::equal(x.shape.span().subspan(first), args.normalized_shape),
      "the shape ", x.shape, " does not end in ", args.normalized_shape);
  const Shape rows = {x.shape.Product(0, static_cast<int>(first)),
                      x.shape.Product(static_cast<int>(first), x.rank())};
  Shape statistics = x.shape;
  for (auto dim = static_cast<int>(first); dim < x.rank(); ++dim) statistics[dim] = 1;
  bool is_plain = x.dtype == DType::kFloat32;
  for (const Tensor* parameter : {args.weight, args.bias})
    is_plain &= parameter == nullptr ||
                (parameter->dtype == x.dtype && parameter->element_count() == rows[1]);
  if (!is_plain)
    return Normalization{rows, {1}, rows, {rows[1]}, statistics}.Run(call, args.input, args.weight,
                                                                     args.bias, args.eps);

  if (call.planning()) {
    for (const size_t i : {1, 2})
      PTERON_RETURN_IF_ERROR(call.DeclareOutput(i, x.dtype, statistics));
    return call.Declare(x.dtype, x.shape);
  }
  call.ForRanges(rows[0], 2 * rows[1] + 32, [&](int64_t begin, int64_t end, int) {
    simd::Normalize({.weight = FloatsOf(args.weight),
                     .bias = FloatsOf(args.bias),
                     .epsilon = static_cast<float>(args.eps.real()),
                     .means = call.output(1).as<float>() + begin,
                     .scales = call.output(2).as<float>() + begin},
                    x.as<float>() + begin * rows[1], call.output().as<float>() + begin * rows[1],
                    end - begin, rows[1]);
  });
  return absl::OkStatus();
}

double Distance(const double* a, const double* b, int64_t count, double p) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double gap = std::abs(a[i] - b[i]);
    if (std::isinf(p)) {
      total = std::max(total, gap);
    } else {
      total += p == 0 ? (gap != 0 ? 1 : 0) : (p == 2 ? gap * gap : std::pow(gap, p));
    }
  }
  return p == 0 || std::isinf(p) ? total : std::pow(total, 1 / p);
}

// [..., P, M] and [..., R, M] give [..., P, R].
absl::Status CrossDistances(Call& call, const Args<aten::CdistForward>& args) {
  Steps steps(call);
  const Tensor& a = steps.Cast(args.x1, DType::kFloat64);
  const Tensor& b = steps.Cast(args.x2, DType::kFloat64);
  PTERON_REQUIRE(a.rank() >= 2 && b.rank() >= 2 && a.shape.back() == b.shape.back(),
                 "points of shape ", a.shape, " and ", b.shape, " do not go together");
  const Shape a_batch = a.shape.Slice(0, a.rank() - 2);
  const Shape b_batch = b.shape.Slice(0, b.rank() - 2);
  PTERON_ASSIGN_OR_RETURN(Shape shape, BroadcastShapes(a_batch, b_batch));
  const Walk a_walk = {shape, BroadcastStrides(a_batch, shape.rank())};
  const Walk b_walk = {shape, BroadcastStrides(b_batch, shape.rank())};
  const int64_t rows = a.shape[a.rank() - 2];
  const int64_t columns = b.shape[b.rank() - 2];
  const int64_t depth = a.shape.back();
  shape.push_back(rows);
  shape.push_back(columns);
  const Tensor& result = steps.Temporary(DType::kFloat64, shape);
  for (int64_t i = 0; steps.running() && i < result.element_count(); ++i) {
    const int64_t batch = i / columns / rows;
    result.as<double>()[i] =
        Distance(a.as<double>() + (a_walk.OffsetOf(batch) * rows + i / columns % rows) * depth,
                 b.as<double>() + (b_walk.OffsetOf(batch) * columns + i % columns) * depth, depth,
                 args.p.real());
  }
  steps.Store(result);
  return steps.Finish();
}

// The distance of each pair of rows.
absl::Status PairDistances(Call& call, const Args<aten::PdistForward>& args) {
  Steps steps(call);
  const Tensor& x = steps.Cast(args.self, DType::kFloat64);
  PTERON_REQUIRE(x.rank() == 2 && x.shape[0] < (1 << 30), "it takes a matrix, not ", x.shape);
  const Tensor& result = steps.Temporary(DType::kFloat64, {x.shape[0] * (x.shape[0] - 1) / 2});
  for (int64_t i = 0, next = 0; steps.running() && i < x.shape[0]; ++i) {
    for (int64_t j = i + 1; j < x.shape[0]; ++j) {
      result.as<double>()[next++] =
          Distance(x.as<double>() + i * x.shape[1], x.as<double>() + j * x.shape[1], x.shape[1],
                   args.p.real());
    }
  }
  steps.Store(result);
  return steps.Finish();
}

// By elimination with partial pivoting, which overwrites the matrix.
double DeterminantOf(double* matrix, int64_t size) {
  double product = 1;
  for (int64_t k = 0; k < size; ++k) {
    double* const top = matrix + k * size;
    double* pivot = top;
    for (double* row = top; row != matrix + size * size; row += size) {
      if (std::abs(row[k]) > std::abs(pivot[k]) || std::isnan(row[k])) pivot = row;
    }
    product *= pivot == top ? pivot[k] : -pivot[k];
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    for (double* row = top + size; top[k] != 0 && row != matrix + size * size; row += size) {
      const double factor = row[k] / top[k];
      for (int64_t i = k + 1; i < size; ++i) row[i] -= factor * top[i];
    }
  }
  return product;
}

absl::Status Determinant(Call& call, const Args<aten::LinalgDet>& args) {
  const Shape& shape = args.A.shape;
  PTERON_REQUIRE(
      IsFloating(args.A.dtype) && shape.rank() >= 2 && shape.back() == shape[shape.rank() - 2],
      "it takes square matrices of floats, not ", args.A.dtype, shape);
  Steps steps(call);
  const Tensor& matrices = steps.Make(aten::kToCopy, {args.A}, DType::kFloat64, shape.rank());
  const Tensor& result = steps.Temporary(DType::kFloat64, shape.Slice(0, shape.rank() - 2));
  const int64_t size = shape.back();
  for (int64_t i = 0; steps.running() && i < result.element_count(); ++i)
    result.as<double>()[i] = DeterminantOf(matrices.as<double>() + i * size * size, size);
  steps.Store(result);
  return steps.Finish();
}

constexpr Kernel kStatisticsKernels[] = {
    PTERON_KERNEL(aten::kMax, ReduceAll(call, aten::kAmax, args.self, Shape{0})),
    PTERON_KERNEL(aten::kMin, ReduceAll(call, aten::kAmin, args.self, Shape{0})),
    PTERON_KERNEL(aten::kMeanAll, ReduceAll(call, aten::kMean, args.self, Shape{0})),
    PTERON_KERNEL(aten::kProd, ReduceAll(call, aten::kProdDim, args.self, int64_t{0})),
    PTERON_KERNEL(aten::kAnyAll, Any(call, {args.self})),
    PTERON_KERNEL(aten::kAnyDims, Any(call, args)),
    PTERON_KERNEL(aten::kAny, Any(call, {args.self, Shape{args.dim}, args.keepdim})),
    PTERON_KERNEL(aten::kMaxDim, Extreme<true>(call, args)),
    PTERON_KERNEL(aten::kMinDim, Extreme<false>(call, args)),
    PTERON_KERNEL(aten::kVar, Variance(call, args, args.unbiased ? 1 : 0)),
    PTERON_KERNEL(aten::kVarCorrection, Variance(call, args, args.correction)),
    PTERON_KERNEL(aten::kVarMean, Variance(call, args, args.correction)),
    PTERON_KERNEL(aten::kBatchNormNoTraining, BatchNorm(call, args, false)),
    PTERON_KERNEL(aten::kBatchNormLegit, BatchNorm(call, args, args.training)),
    PTERON_KERNEL(aten::kBatchNormNoStats, BatchNormFromInput(call, args)),
    PTERON_KERNEL(aten::kNativeGroupNorm, GroupNorm(call, args)),
    PTERON_KERNEL(aten::kNativeLayerNorm, LayerNorm(call, args)),
    PTERON_KERNEL(aten::kLinalgDet, Determinant(call, args)),
    PTERON_KERNEL(aten::kCdistForward, CrossDistances(call, args)),
    PTERON_KERNEL(aten::kPdistForward, PairDistances(call, args)),
};

constexpr auto kStatisticsParts =
    NamesOf(aten::kAdd, aten::kAddScalar, aten::kAmax, aten::kAmin, aten::kArgmax, aten::kArgmin,
            aten::kDivScalar, aten::kMean, aten::kMul, aten::kPermuteCopy, aten::kProdDim,
            aten::kRsqrt, aten::kSub, aten::kSum, aten::kToCopy);

}  // namespace

KernelList StatisticsKernels() { return {kLinked<kStatisticsKernels>, kStatisticsParts}; }

}  // namespace pteron::kernels
