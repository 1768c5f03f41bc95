#include "converter/graph/fold_sizes.h"

#include <numeric>

#include "converter/graph/emit.h"
#include "kernels/core/strided.h"

namespace pteron::converter {
namespace {

using kernels::Trait;
using shape::IsEqual;
using shape::IsLess;

constexpr int64_t kMostElements = 256;

Expr IsTrue(Expr x) { return x.range().min >= 0 ? Min(x, 1) : 1 - IsEqual(x, 0); }

// Undefined if the operator has no symbolic form.
Expr ApplyToSizes(const ops::Definition& op, const Arguments& arguments, const Dims& x,
                  DType result) {
  if (op == aten::kAdd || op == aten::kSub) {
    const Number alpha = ArgumentsOf(aten::kAdd, arguments).alpha;
    if (alpha.is_real() || alpha.integer != 1) return Expr::Undefined();
    const Expr sum = op == aten::kAdd ? x[0] + x[1] : x[0] - x[1];
    return result == DType::kBool ? IsTrue(sum) : sum;
  }
  if (op == aten::kMul) return x[0] * x[1];
  if (op == aten::kDivMode && ArgumentsOf(aten::kDivMode, arguments).rounding_mode == "trunc")
    return TruncDiv(x[0], x[1]);
  if (op == aten::kRemainder) return Mod(x[0], x[1]);
  if (op == aten::kFmod) return x[0] - x[1] * TruncDiv(x[0], x[1]);
  if (op == aten::kNeg) return -x[0];
  if (op == aten::kAbs) return Max(x[0], -x[0]);
  if (op == aten::kMaximum) return Max(x[0], x[1]);
  if (op == aten::kMinimum) return Min(x[0], x[1]);
  if (op == aten::kEq) return IsEqual(x[0], x[1]);
  if (op == aten::kLt) return IsLess(x[0], x[1]);
  if (op == aten::kLe) return 1 - IsLess(x[1], x[0]);
  if (op == aten::kLogicalNot) return 1 - IsTrue(x[0]);
  if (op == aten::kLogicalAnd) return Min(IsTrue(x[0]), IsTrue(x[1]));
  if (op == aten::kLogicalOr) return Max(IsTrue(x[0]), IsTrue(x[1]));
  if (op == aten::kWhere) return Select(IsTrue(x[0]), x[1], x[2]);
  if (op == aten::kToCopy) return result == DType::kBool ? IsTrue(x[0]) : x[0];
  return Expr::Undefined();
}

// A symbolic int32 is taken to fit, and a run checks that where its range leaves a doubt.
bool Fits(Expr value, DType dtype) {
  const IntegerLimits limits = LimitsOf(dtype);
  if (value.is_constant()) return value.offset() >= limits.min && value.offset() <= limits.max;
  return value.is_defined() &&
         (dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool);
}

void RequireInt32(Graph& graph, const Dims& sizes) {
  const IntegerLimits limits = LimitsOf(DType::kInt32);
  for (const Expr& size : sizes) {
    const Expr above = IsLess(limits.max, size);
    const Expr outside = Max(IsLess(size, limits.min), above);
    if (outside == 0) continue;
    Require(IntegerScalar(graph, 1 - outside),
            "the model computes a size in int32, which overflows at these input shapes");
  }
}

Dims FoldElementwise(const kernels::Kernel& kernel, const Arguments& arguments,
                     const std::vector<Dims>& operands, KernelCall& call) {
  const Tensor& out = call.outputs()[0];
  Dims results;
  for (int64_t i = 0; i < out.element_count(); ++i) {
    Dims x;
    for (size_t k = 0; k < operands.size(); ++k) {
      const kernels::Walk walk{out.shape,
                               kernels::BroadcastStrides(call.inputs()[k].shape, out.rank())};
      x.push_back(operands[k][walk.OffsetOf(i)]);
    }
    results.push_back(ApplyToSizes(kernel, arguments, x, out.dtype));
  }
  return results;
}

// Runs the kernel on the elements' numbers to learn where each goes. Empty if that is not known.
Dims FoldMovement(const Arguments& arguments, const std::vector<Dims>& operands, KernelCall& call) {
  Dims moved;
  std::vector<Ints> buffers;
  for (size_t k = 0; k < operands.size(); ++k) {
    Ints& buffer = buffers.emplace_back(operands[k].size());
    if (k < arguments[0].tensors.size()) {
      std::iota(buffer.begin(), buffer.end(), std::ssize(moved));
      moved.insert(moved.end(), operands[k].begin(), operands[k].end());
    } else if (const std::optional<Ints> indices = AsInts(operands[k])) {
      buffer = *indices;
    } else {
      return {};
    }
    call.inputs()[k].dtype = DType::kInt64;
    call.inputs()[k].data = buffer.data();
  }
  Ints numbers(call.outputs()[0].element_count());
  call.outputs()[0].dtype = DType::kInt64;
  call.outputs()[0].data = numbers.data();
  call.Run();
  Dims results;
  for (const int64_t number : numbers) results.push_back(moved[number]);
  return results;
}

}  // namespace

Value FoldSizes(Graph& graph, const kernels::Kernel& kernel, const Arguments& arguments,
                KernelCall call) {
  if (call.outputs().size() != 1) return {};
  const Tensor out = call.outputs()[0];
  if (IsFloating(out.dtype) || out.element_count() > kMostElements) return {};
  std::vector<Dims> operands;
  for (const Argument& argument : arguments) {
    for (const Value& tensor : argument.tensors) {
      std::optional<Dims> elements = KnownElements(tensor);
      if (!elements || tensor.dtype() == DType::kUInt64) return {};
      operands.push_back(*std::move(elements));
    }
  }
  Dims results;
  if (kernel.trait == Trait::kElementwise) {
    results = FoldElementwise(kernel, arguments, operands, call);
  } else if (kernel.trait == Trait::kMovesData || kernel.trait == Trait::kView) {
    results = FoldMovement(arguments, operands, call);
  } else if (kernel == aten::kProdDim && out.element_count() == 1 && out.dtype != DType::kBool) {
    results = {shape::ProductOf(operands[0])};
  } else if (kernel == aten::kSum && out.element_count() == 1 && out.dtype != DType::kBool) {
    results = {std::accumulate(operands[0].begin(), operands[0].end(), Expr(0))};
  }
  if (std::ssize(results) != out.element_count() ||
      !std::ranges::all_of(results, [&](Expr x) { return Fits(x, out.dtype); })) {
    return {};
  }
  if (out.dtype == DType::kInt32 && kernel.trait != Trait::kMovesData &&
      kernel.trait != Trait::kView)
    RequireInt32(graph, results);
  return IntegerTensor(graph, Ints(out.shape.begin(), out.shape.end()), results, out.dtype);
}

}  // namespace pteron::converter
