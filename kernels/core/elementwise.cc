#include "kernels/core/elementwise.h"

#include <atomic>

#include "kernels/core/chunk_reader.h"

namespace pteron::kernels {
namespace {

// An absent operand is null.
template <typename T>
absl::Status Compute(const Call& call, std::span<const Tensor* const> operands, Row<T> row) {
  const Tensor& out = call.output();
  std::atomic<bool> failed = false;
  call.ForRanges(out.element_count(), 1, [&](int64_t begin, int64_t end, int) {
    // Not optionals, which would clear their buffers.
    const auto reader_of = [&](size_t i) {
      return ChunkReader(i < operands.size() && operands[i] != nullptr ? *operands[i] : out,
                         out.shape, kDTypeOf<T>);
    };
    ChunkReader readers[kMaxOperands] = {reader_of(0), reader_of(1), reader_of(2)};
    alignas(64) T converted[kElementsPerChunk];
    const T* in[kMaxOperands] = {};
    for (int64_t first = begin; first < end; first += kElementsPerChunk) {
      const int64_t count = std::min(kElementsPerChunk, end - first);
      for (size_t i = 0; i < operands.size(); ++i) {
        if (operands[i] != nullptr) in[i] = static_cast<const T*>(readers[i].Read(first, count));
      }
      T* const result = out.dtype == kDTypeOf<T> ? out.as<T>() + first : converted;
      if (!row(in, result, count)) {
        failed = true;
        return;
      }
      if (result == converted) simd::Cast(kDTypeOf<T>, result, out.dtype, out.at(first), count);
    }
  });
  PTERON_REQUIRE(!failed, "integer division by zero");
  return absl::OkStatus();
}

DType ComputeType(const Call& call, std::span<const AnyArgument> operands,
                  const RowFunctions& rows) {
  const DType result = call.output().dtype;
  bool floating = !rows.int64;
  bool wide = result == DType::kFloat64 || IsInteger(result);
  bool unsigned64 = false;
  // As floats, truths take half the room.
  bool all_truths = result == DType::kBool && rows.float32;
  for (const Argument& argument : operands) {
    // A scalar decides between integers and floats, but not the precision.
    floating |= argument.kind == Argument::Kind::kDouble;
    all_truths &= argument.tensor != nullptr && argument.tensor->dtype == DType::kBool;
    if (argument.tensor == nullptr) continue;
    const DType dtype = argument.tensor->dtype;
    floating |= IsFloating(dtype);
    wide |= dtype == DType::kFloat64;
    unsigned64 |= dtype == DType::kUInt64;
  }
  if (floating || all_truths) return wide ? DType::kFloat64 : DType::kFloat32;
  return unsigned64 ? DType::kUInt64 : DType::kInt64;
}

}  // namespace

absl::Status RunElementwise(Call& call, std::initializer_list<AnyArgument> operands,
                            const RowFunctions& rows) {
  const DType compute = ComputeType(call, operands, rows);
  if (call.planning()) {
    PTERON_REQUIRE(!IsFloating(compute) || rows.float32, "it takes only integers");
    Shape shape;
    for (const Argument& argument : operands) {
      if (argument.tensor == nullptr) continue;
      PTERON_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, argument.tensor->shape));
    }
    return call.Declare(call.output().dtype, shape);
  }
  Tensor scalars[kMaxOperands];
  const Tensor* tensors[kMaxOperands] = {};
  const std::span<const Tensor*> all(tensors, operands.size());
  for (size_t i = 0; i < all.size(); ++i) {
    auto& argument = const_cast<AnyArgument&>(std::data(operands)[i]);
    if (argument.kind == Argument::Kind::kNone) continue;
    const bool is_real = argument.kind == Argument::Kind::kDouble;
    scalars[i].dtype = is_real ? DType::kFloat64 : DType::kInt64;
    scalars[i].data = is_real ? static_cast<void*>(&argument.real) : &argument.integer;
    all[i] = argument.tensor != nullptr ? argument.tensor : &scalars[i];
  }
  if (compute == DType::kFloat32) return Compute(call, all, *rows.float32);
  if (compute == DType::kFloat64) return Compute(call, all, *rows.float64);
  if (compute == DType::kInt64) return Compute(call, all, *rows.int64);
  return Compute(call, all, *rows.uint64);
}

}  // namespace pteron::kernels
