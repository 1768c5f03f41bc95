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
  for (int64_t i = 0; i < out.shape[0]; ++i)
    StoreAs(out.dtype, out.data, i, start + static_cast<double>(i) * step);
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
