// Operators that make a tensor from their arguments.
#include <cmath>

#include "base/cast.h"
#include "kernels/aten/copy.h"
#include "kernels/core/steps.h"
#include "kernels/core/table.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/rearrange.h"

namespace pteron::kernels {
namespace {

absl::Status DeclareSizes(Call& call, Integers sizes) {
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(sizes));
  return call.Declare(call.output().dtype, shape);
}

absl::Status Fill(Call& call, Integers sizes, Scalar value) {
  if (call.planning()) return DeclareSizes(call, sizes);
  FillWith(call, value);
  return absl::OkStatus();
}

// The source, broadcast to the shape of the target.
absl::Status CopyInto(Call& call, const Tensor& target, const Tensor& source) {
  Steps steps(call);
  steps.Write(aten::kExpandCopy, {steps.Cast(source, call.output().dtype), target.shape});
  return steps.Finish();
}

absl::Status Arange(Call& call, double start, double end, double step) {
  const Tensor& out = call.output();
  const double count = std::ceil((end - start) / step);
  PTERON_REQUIRE(count >= 0 && count <= kMaxTensorBytes, "cannot count to ", count);
  if (call.planning()) return call.Declare(out.dtype, {static_cast<int64_t>(count)});
  const auto is_whole = [](double x) { return std::fabs(x) < 0x1p52 && x == std::trunc(x); };
  const bool in_integers =
      out.dtype == DType::kInt64 && is_whole(start) && is_whole(end) && is_whole(step);
  call.ForRanges(out.shape[0], 2, [&](int64_t begin, int64_t stop, int) {
    if (in_integers) {
      auto* const numbers = out.as<int64_t>();
      const auto origin = static_cast<int64_t>(start);
      const auto stride = static_cast<int64_t>(step);
      for (int64_t i = begin; i < stop; ++i) numbers[i] = origin + i * stride;
      return;
    }
    constexpr int kAtOnce = 256;
    double values[kAtOnce];
    for (int64_t first = begin; first < stop; first += kAtOnce) {
      const auto origin = static_cast<double>(first);
      for (int i = 0; i < kAtOnce; ++i) values[i] = start + (origin + i) * step;
      CastElements(DType::kFloat64, values, out.dtype, out.at(first),
                   std::min<int64_t>(kAtOnce, stop - first));
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kCreateKernels[] = {
    PTERON_KERNEL(aten::kFull, Fill(call, args.size, args.fill_value)),
    PTERON_KERNEL(aten::kFullLike, Fill(call, args.self.shape, args.fill_value)),
    PTERON_KERNEL(aten::kFillScalar, Fill(call, args.self.shape, args.value)),
    PTERON_KERNEL(aten::kScalarTensor, Fill(call, {}, args.s)),
    PTERON_KERNEL(aten::kOnes, Fill(call, args.size, 1)),
    PTERON_KERNEL(aten::kZeros, Fill(call, args.size, 0)),
    PTERON_KERNEL(aten::kEmpty, Fill(call, args.size, 0)),
    PTERON_KERNEL(aten::kEmptyDimOrder, Fill(call, args.size, 0)),
    PTERON_KERNEL(aten::kFillTensor, CopyInto(call, args.self, args.value)),
    PTERON_KERNEL(aten::kCopy, CopyInto(call, args.self, args.src)),
    PTERON_KERNEL(aten::kCopyInPlace, CopyInto(call, args.self, args.src)),
    PTERON_KERNEL(aten::kArange, Arange(call, 0, args.end.real(), 1)),
    PTERON_KERNEL(aten::kArangeStart,
                  Arange(call, args.start.real(), args.end.real(), args.step.real())),
};

constexpr auto kCreateParts = NamesOf(aten::kExpandCopy, aten::kPermuteCopy, aten::kToCopy);

}  // namespace

KernelList CreateKernels() { return {kLinked<kCreateKernels>, kCreateParts}; }

}  // namespace pteron::kernels
