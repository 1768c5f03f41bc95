// The loop that all elementwise operators share: broadcasting, promotion and threads.
//
// Operands are converted, a short chunk at a time, to one of four compute types. An operator is
// therefore a loop over dense arrays of those, not one for each combination of dtypes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <type_traits>

#include "kernels/core/kernel.h"
#include "kernels/simd/elements.h"

namespace pteron::kernels {

inline constexpr int kMaxOperands = 3;

// Computes `count` elements from those of each operand, which is null if that is absent. Returns
// false for an integer division by zero.
template <typename T>
using Row = absl::FunctionRef<bool(const T* const* in, T* out, int64_t count)>;

// Without integer rows, integers are computed as floats. Without float rows, floats are refused.
// It borrows the functions, so make it in the call that takes it.
struct RowFunctions {
  std::optional<Row<float>> float32;
  std::optional<Row<double>> float64;
  std::optional<Row<int64_t>> int64;
  std::optional<Row<uint64_t>> uint64;
};

// The operands are tensors, scalars, or none. The result is cast to the output's dtype.
absl::Status RunElementwise(Call& call, std::initializer_list<AnyArgument> operands,
                            const RowFunctions& rows);

// A row made of a function of one, two or three elements.
template <int kOperands, typename Function>
struct RowOf {
  template <typename T>
  bool operator()(const T* const* in, T* out, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kOperands == 1) out[i] = static_cast<T>(Function()(in[0][i]));
      if constexpr (kOperands == 2) out[i] = static_cast<T>(Function()(in[0][i], in[1][i]));
      if constexpr (kOperands == 3)
        out[i] = static_cast<T>(Function()(in[0][i], in[1][i], in[2][i]));
    }
    return true;
  }
};

enum class Domain : uint8_t { kFloats, kIntegers, kAll };

// The rows of a function without state. For float32, `fast` may take its place.
template <int kOperands, Domain kDomain, typename Function>
RowFunctions RowsOf(Function /*function*/,
                    bool (*fast)(const float* const*, float*, int64_t) = nullptr) {
  static constexpr RowOf<kOperands, Function> kRow;
  RowFunctions rows;
  if constexpr (kDomain != Domain::kIntegers) {
    rows.float32.emplace(fast != nullptr ? Row<float>(fast) : Row<float>(kRow));
    rows.float64.emplace(kRow);
  }
  if constexpr (kDomain != Domain::kFloats) {
    rows.int64.emplace(kRow);
    rows.uint64.emplace(kRow);
  }
  return rows;
}

template <simd::ElementOp kOp, typename T>
bool VectorRow(const T* const* in, T* out, int64_t count) {
  if constexpr (std::is_same_v<T, float>) simd::MapFloats(kOp, in, out, count);
  if constexpr (std::is_same_v<T, int64_t>) simd::MapIntegers(kOp, in, out, count);
  return true;
}

// The same for a function that kOp computes with vectors.
template <simd::ElementOp kOp, Domain kDomain, typename Function>
RowFunctions RowsOf(Function function) {
  RowFunctions rows = RowsOf<OperandCount(kOp), kDomain>(function, VectorRow<kOp, float>);
  if constexpr (TakesIntegers(kOp)) rows.int64.emplace(VectorRow<kOp, int64_t>);
  return rows;
}

// Integers as unsigned, whose arithmetic wraps where that of int64_t would be undefined.
template <typename T>
auto Wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value);
  } else {
    return value;
  }
}

}  // namespace pteron::kernels
