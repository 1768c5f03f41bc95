// The forms that operators take when a stock program gives them complex tensors. Those that only
// move elements need none.
#include "kernels/aten/complex_steps.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/layers.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"

namespace pteron::kernels {
namespace {

absl::Status ConvertComplex(Call& call, const Tensor& x) {
  ComplexSteps steps(call);
  steps.StorePairs(steps.Pairs(x));
  return steps.Finish();
}

absl::Status Map(Call& call, const Tensor& x, Complex (*function)(Complex)) {
  ComplexSteps steps(call);
  const Tensor& pairs = steps.WidePairs(x);
  auto* const values = pairs.as<Complex>();
  if (steps.running()) std::transform(values, values + x.element_count(), values, function);
  steps.StorePairs(pairs);
  return steps.Finish();
}

const Tensor& AsTensor(Steps& /*steps*/, const Tensor& tensor) { return tensor; }
const Tensor& AsTensor(Steps& steps, Scalar scalar) {
  return steps.Make(aten::kScalarTensor, {scalar}, DType::kFloat64, 0);
}

using Combiner = absl::FunctionRef<Complex(Complex, Complex)>;

absl::Status CombineTensors(ComplexSteps& steps, const Tensor& a, const Tensor& b,
                            Combiner combine) {
  const Tensor& left = steps.WidePairs(a);
  const Tensor& right = steps.WidePairs(b);
  PTERON_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(left.shape, right.shape));
  const Tensor& result = steps.Make(aten::kExpandCopy, {left, shape}, left.dtype, shape.rank());
  const Tensor& other = steps.Make(aten::kExpandCopy, {right, shape}, left.dtype, shape.rank());
  auto* const values = result.as<Complex>();
  if (steps.running())
    std::transform(values, values + result.element_count() / 2, other.as<Complex>(), values,
                   combine);
  steps.StorePairs(result);
  return steps.Finish();
}

absl::Status Combine(Call& call, const auto& args, Combiner combine) {
  ComplexSteps steps(call);
  return CombineTensors(steps, args.self, AsTensor(steps, args.other), combine);
}

absl::Status Add(Call& call, const auto& args, double sign) {
  return Combine(call, args,
                 [&](Complex a, Complex b) { return a + sign * args.alpha.real() * b; });
}

absl::Status Sum(Call& call, const Args<aten::Total>& args) {
  PTERON_ASSIGN_OR_RETURN(const uint32_t chosen,
                          ResolveDims(args.dim.value_or(Integers()), args.self.rank()));
  Shape dims;
  for (int dim = 0; dim < args.self.rank(); ++dim) {
    if (chosen == 0 || (chosen >> dim & 1) != 0) dims.push_back(dim);
  }
  ComplexSteps steps(call);
  const Tensor& pairs = steps.Pairs(args.self);
  const int rank = pairs.rank() - (args.keepdim ? 0 : dims.rank());
  steps.StorePairs(dims.rank() == 0 || rank < 1
                       ? pairs
                       : steps.Make(aten::kSum,
                                    {.self = pairs, .dim = dims, .keepdim = args.keepdim},
                                    DType::kFloat64, rank));
  return steps.Finish();
}

absl::Status MultiplyComplex(Call& call, const Args<aten::MatrixProduct>& args) {
  const Shape& a = args.self.shape;
  const Shape& b = args.mat2.shape;
  const int rank = a.rank();
  PTERON_REQUIRE((rank == 2 || rank == 3) && b.rank() == rank && a.back() == b[rank - 2] &&
                     (rank == 2 || a[0] == b[0]),
                 "cannot multiply ", a, " by ", b);
  Shape shape = a;
  shape.back() = b.back();
  shape.push_back(2);
  ComplexSteps steps(call);
  const auto* const left = steps.WidePairs(args.self).as<Complex>();
  const auto* const right = steps.WidePairs(args.mat2).as<Complex>();
  const Tensor& result = steps.Make(aten::kZeros, {shape}, DType::kFloat64, rank + 1);
  for (int64_t row = 0; steps.running() && row < a.Product(0, rank - 1); ++row) {
    for (int64_t k = 0; k < a.back(); ++k) {
      const Complex* const terms = right + (row / a[rank - 2] * a.back() + k) * b.back();
      for (int64_t n = 0; n < b.back(); ++n)
        result.as<Complex>()[row * b.back() + n] += left[row * a.back() + k] * terms[n];
    }
  }
  steps.StorePairs(result);
  return steps.Finish();
}

// `op` takes (tensor, pads), which run from the last dimension backwards.
absl::Status Pad(Call& call, const auto& op, const Tensor& x, Integers pads) {
  std::array<int64_t, 2 * kMaxRank + 2> shifted{};
  PTERON_REQUIRE(std::ssize(pads) <= 2 * x.rank(), "the pads ", pads, " do not fit rank ",
                 x.rank());
  std::ranges::copy(pads, shifted.begin() + 2);
  ComplexSteps steps(call);
  const Tensor& pairs = steps.Pairs(x);
  steps.StorePairs(
      steps.Make(op, {pairs, Integers(shifted).first(pads.size() + 2)}, pairs.dtype, pairs.rank()));
  return steps.Finish();
}

absl::Status PadWithZeros(Call& call, const Args<aten::ConstantPadNd>& args) {
  if (args.value.real() != 0) return Unsupported("a complex tensor can be padded only with 0");
  return Pad(call, aten::kConstantPadNd, args.self, args.pad);
}

absl::Status FillComplex(Call& call, Integers sizes, Scalar value) {
  ComplexSteps steps(call);
  steps.StorePairs(
      steps.Pairs(steps.Make(aten::kFull, {sizes, value}, DType::kFloat64, call.output().rank())));
  return steps.Finish();
}

absl::Status SliceScatter(Call& call, const Args<aten::SliceScatter>& args) {
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, args.self.rank()));
  ComplexSteps steps(call);
  const Tensor& pairs = steps.Pairs(args.self);
  steps.StorePairs(steps.Make(aten::kSliceScatter,
                              {pairs, steps.Pairs(args.src), dim, args.start, args.end, args.step},
                              pairs.dtype, pairs.rank()));
  return steps.Finish();
}

absl::Status ViewAsReal(Call& call, const Tensor& x) {
  PTERON_REQUIRE(IsComplex(x.dtype), "it takes complex numbers, not ", x.dtype);
  ComplexSteps steps(call);
  steps.Store(steps.Pairs(x));
  return steps.Finish();
}

constexpr Kernel kComplexKernels[] = {
    PTERON_KERNEL(aten::kToCopy, ConvertComplex(call, args.self)),
    PTERON_KERNEL(aten::kToDimOrderCopy, ConvertComplex(call, args.self)),
    PTERON_KERNEL(aten::kViewAsRealCopy, ViewAsReal(call, args.self)),
    PTERON_KERNEL(aten::kConjPhysical, Map(call, args.self, [](Complex x) { return conj(x); })),
    PTERON_KERNEL(aten::kAbs, Map(call, args.self, [](Complex x) { return Complex(abs(x)); })),
    PTERON_KERNEL(aten::kNeg, Map(call, args.self, [](Complex x) { return -x; })),
    PTERON_KERNEL(aten::kAdd, Add(call, args, 1)),
    PTERON_KERNEL(aten::kAddScalar, Add(call, args, 1)),
    PTERON_KERNEL(aten::kSub, Add(call, args, -1)),
    PTERON_KERNEL(aten::kSubScalar, Add(call, args, -1)),
    PTERON_KERNEL(aten::kMul, Combine(call, args, std::multiplies<>())),
    PTERON_KERNEL(aten::kMulScalar, Combine(call, args, std::multiplies<>())),
    PTERON_KERNEL(aten::kDiv, Combine(call, args, std::divides<>())),
    PTERON_KERNEL(aten::kDivScalar, Combine(call, args, std::divides<>())),
    PTERON_KERNEL(aten::kSum, Sum(call, args)),
    PTERON_KERNEL(aten::kMm, MultiplyComplex(call, args)),
    PTERON_KERNEL(aten::kBmm, MultiplyComplex(call, args)),
    PTERON_KERNEL(aten::kFull, FillComplex(call, args.size, args.fill_value)),
    PTERON_KERNEL(aten::kFullLike, FillComplex(call, args.self.shape, args.fill_value)),
    PTERON_KERNEL(aten::kSliceScatter, SliceScatter(call, args)),
    PTERON_KERNEL(aten::kConstantPadNd, PadWithZeros(call, args)),
    PTERON_KERNEL(aten::kReflectionPad1d,
                  Pad(call, aten::kReflectionPad1d, args.self, args.padding)),
    PTERON_KERNEL(aten::kReflectionPad2d,
                  Pad(call, aten::kReflectionPad2d, args.self, args.padding)),
    PTERON_KERNEL(aten::kReflectionPad3d,
                  Pad(call, aten::kReflectionPad3d, args.self, args.padding)),
    PTERON_KERNEL(aten::kReplicationPad1d,
                  Pad(call, aten::kReplicationPad1d, args.self, args.padding)),
    PTERON_KERNEL(aten::kReplicationPad2d,
                  Pad(call, aten::kReplicationPad2d, args.self, args.padding)),
    PTERON_KERNEL(aten::kReplicationPad3d,
                  Pad(call, aten::kReplicationPad3d, args.self, args.padding)),
};

constexpr auto kComplexParts = NamesOf(
    aten::kConstantPadNd, aten::kExpandCopy, aten::kFull, aten::kPermuteCopy, aten::kScalarTensor,
    aten::kSelectCopy, aten::kSliceScatter, aten::kSum, aten::kToCopy, aten::kZeros);

}  // namespace

KernelList ComplexForms() { return {kLinked<kComplexKernels>, kComplexParts}; }

}  // namespace pteron::kernels
