#include "kernels/native/mask_steps.h"

#include <algorithm>
#include <functional>

#include "kernels/core/strided.h"
#include "ops/elementwise.h"

namespace pteron::kernels {
namespace {

// Loops of a fixed length get vectorised.
constexpr int64_t kMaskChunk = 64;

// One row of an operand, which broadcasts to the result.
template <typename T>
class Chunks {
 public:
  Chunks(const Tensor& operand, const Shape& result, int64_t row) : size_(operand.shape[3]) {
    const Shape& shape = operand.shape;
    const int64_t head = row / result[2];
    const int64_t outer = head / result[1] % shape[0] * shape[1] + head % shape[1];
    row_ = operand.as<T>() + (outer * shape[2] + row % shape[2]) * size_;
    if (size_ == 1) {
      std::fill_n(last_, kMaskChunk, *row_);
    } else if (const int64_t rest = size_ % kMaskChunk; rest > 0) {
      std::fill(std::copy_n(row_ + size_ - rest, rest, last_), last_ + kMaskChunk, T{});
    }
  }

  // kChunk elements. Those past the row's end mean nothing.
  const T* From(int64_t first) const { return first + kMaskChunk <= size_ ? row_ + first : last_; }

 private:
  int64_t size_;
  const T* row_;
  T last_[kMaskChunk];
};

template <typename Out, typename... In>
void MapRow(auto function, Out* out, int64_t count, const Chunks<In>&... operands) {
  const auto map = [&](int64_t first, const In*... in) {
    Out results[kMaskChunk];
    for (int64_t i = 0; i < kMaskChunk; ++i) results[i] = static_cast<Out>(function(in[i]...));
    if (first + kMaskChunk <= count) {
      std::copy_n(results, kMaskChunk, out + first);
    } else {
      std::copy_n(results, count - first, out + first);
    }
  };
  for (int64_t first = 0; first < count; first += kMaskChunk) map(first, operands.From(first)...);
}

template <typename Out, typename... In>
const Tensor* Map(const Call& call, Steps& steps, DType dtype, auto function,
                  const std::conditional_t<true, Tensor, In>&... operands) {
  Shape shape;
  for (const Tensor* operand : {&operands...}) {
    const absl::StatusOr<Shape> both = BroadcastShapes(shape, operand->shape);
    if (!both.ok() || operand->rank() != 4) return nullptr;
    shape = *both;
  }
  const Tensor& result = steps.Temporary(dtype, shape);
  if (call.planning() || result.element_count() == 0) return &result;
  call.ForRanges(shape.Product(0, 3), shape[3], [&](int64_t row, int64_t end, int) {
    for (; row < end; ++row)
      MapRow(function, result.as<Out>() + row * shape[3], shape[3],
             Chunks<In>(operands, shape, row)...);
  });
  return &result;
}

template <typename T>
const Tensor* Compare(const Call& call, Steps& steps, const ops::Definition& op, const Tensor& a,
                      const Tensor& b) {
  const auto map = [&](auto test, const Tensor& left, const Tensor& right) {
    return Map<uint8_t, T, T>(call, steps, DType::kBool, test, left, right);
  };
  if (op == aten::kLt) return map(std::less(), a, b);
  if (op == aten::kGt) return map(std::less(), b, a);
  if (op == aten::kLe) return map(std::less_equal(), a, b);
  if (op == aten::kGe) return map(std::less_equal(), b, a);
  return op == aten::kEq ? map(std::equal_to(), a, b) : nullptr;
}

// Any byte but 0 is true. With no branch, the loops get vectorised.
uint8_t Truth(uint8_t x) { return std::min<uint8_t>(x, 1); }

const Tensor* Combine(const Call& call, Steps& steps, const ops::Definition& op, const Tensor& a,
                      const Tensor& b) {
  const auto map = [&](auto logic) {
    return Map<uint8_t, uint8_t, uint8_t>(call, steps, DType::kBool, logic, a, b);
  };
  if (op == aten::kLogicalAnd || op == aten::kBitwiseAnd)
    return map([](uint8_t x, uint8_t y) { return Truth(x) & Truth(y); });
  if (op == aten::kLogicalOr || op == aten::kBitwiseOr)
    return map([](uint8_t x, uint8_t y) { return Truth(x) | Truth(y); });
  if (op == aten::kLogicalNot || op == aten::kBitwiseNot)
    return map([](uint8_t x, uint8_t) { return Truth(x) ^ 1; });
  return nullptr;
}

}  // namespace

const Tensor* MakeCommonStep(const Call& call, Steps& steps, const ops::Definition& op,
                             std::span<const Argument> operands, DType dtype) {
  const Tensor& a = *operands[0].tensor;
  const Tensor& b = operands.size() > 1 && operands[1].tensor != nullptr ? *operands[1].tensor : a;
  if (op == aten::kWhere) {
    const Tensor& c = *operands[2].tensor;
    const bool is_common =
        a.dtype == DType::kBool && dtype == DType::kFloat32 && b.dtype == dtype && c.dtype == dtype;
    const auto choose = [](uint8_t condition, float x, float y) { return condition != 0 ? x : y; };
    return is_common ? Map<float, uint8_t, float, float>(call, steps, dtype, choose, a, b, c)
                     : nullptr;
  }
  if (dtype != DType::kBool || a.dtype != b.dtype) return nullptr;
  if (a.dtype == DType::kBool) return Combine(call, steps, op, a, b);
  if (a.dtype == DType::kInt64) return Compare<int64_t>(call, steps, op, a, b);
  return a.dtype == DType::kFloat32 ? Compare<float>(call, steps, op, a, b) : nullptr;
}

}  // namespace pteron::kernels
