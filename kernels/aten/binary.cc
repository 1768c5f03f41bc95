// Elementwise operators of two or three tensors.
#include <cmath>
#include <functional>

#include "base/cast.h"
#include "kernels/core/elementwise.h"
#include "kernels/core/table.h"
#include "ops/elementwise.h"

namespace pteron::kernels {
namespace {

// Each is a tensor or a scalar.
using Operands = std::initializer_list<AnyArgument>;
using simd::ElementOp;

// a + sign * alpha * b
template <int kSign>
absl::Status Add(Call& call, Operands operands, Scalar scale) {
  PTERON_REQUIRE(IsFloating(call.output().dtype) || !scale.is_real(),
                 "alpha must be an integer for integer tensors");
  const auto row = [&]<typename T>(const T* const* in, T* out, int64_t count) {
    const T alpha =
        std::is_integral_v<T> ? static_cast<T>(scale.integer()) : static_cast<T>(scale.real());
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, int64_t>) {
      constexpr ElementOp kOp = kSign > 0 ? ElementOp::kAdd : ElementOp::kSub;
      if (alpha == 1) return VectorRow<kOp>(in, out, count);
    }
    const auto factor = Wrapping(alpha) * Wrapping(static_cast<T>(kSign));
    for (int64_t i = 0; i < count; ++i) {
      out[i] = static_cast<T>(Wrapping(in[0][i]) + factor * Wrapping(in[1][i]));
    }
    return true;
  };
  return RunElementwise(call, operands, {row, row, row, row});
}

enum class Rounding { kTowardZero, kDown };
enum class Wanted { kQuotient, kRemainder };

template <Rounding kRounding, Wanted kWanted, typename T>
T Divide(T a, T b) {
  T rest = 0;
  T quotient = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
    quotient = b == 0 ? a / b : std::nearbyint((a - rest) / b);
    if (kRounding == Rounding::kDown && rest == 0) rest = std::copysign(rest, b);
  } else if (std::is_signed_v<T> && b == static_cast<T>(-1)) {
    quotient = static_cast<T>(-Wrapping(a));
  } else {
    rest = a % b;
    quotient = a / b;
  }
  if constexpr (kRounding == Rounding::kDown && std::is_signed_v<T>) {
    if (rest != 0 && (rest < 0) != (b < 0))
      return kWanted == Wanted::kQuotient ? quotient - 1 : rest + b;
  }
  return kWanted == Wanted::kQuotient ? quotient : rest;
}

template <Rounding kRounding, Wanted kWanted>
absl::Status WholeDivision(Call& call, Operands operands) {
  constexpr auto kRow = []<typename T>(const T* const* in, T* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (std::is_integral_v<T> && in[1][i] == 0) return false;
      out[i] = Divide<kRounding, kWanted>(in[0][i], in[1][i]);
    }
    return true;
  };
  return RunElementwise(call, operands, {kRow, kRow, kRow, kRow});
}

absl::Status TrueDivision(Call& call, Operands operands) {
  return RunElementwise(
      call, operands,
      RowsOf<ElementOp::kDiv, Domain::kFloats>([](auto a, auto b) { return a / b; }));
}

absl::Status RoundedDivision(Call& call, Operands operands, std::optional<std::string_view> mode) {
  if (!mode) return TrueDivision(call, operands);
  if (mode == "floor") return WholeDivision<Rounding::kDown, Wanted::kQuotient>(call, operands);
  PTERON_REQUIRE(mode == "trunc", "unknown rounding mode ", Quoted(*mode));
  return WholeDivision<Rounding::kTowardZero, Wanted::kQuotient>(call, operands);
}

template <typename T>
T Power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    if (exponent == 2 || exponent == 3) return exponent == 2 ? base * base : base * base * base;
    return std::pow(base, exponent);
  } else {
    // A negative power truncates to 0 unless the base is 1 or -1, where only its parity counts.
    if (std::is_signed_v<T> && exponent < T{1} && exponent != 0 && Wrapping(base) + 1 != 0 &&
        base != 1) {
      return 0;
    }
    uint64_t result = 1;
    uint64_t square = Wrapping(base);
    for (uint64_t bits = Wrapping(exponent); bits != 0; bits >>= 1, square *= square) {
      if ((bits & 1) != 0) result *= square;
    }
    return static_cast<T>(result);
  }
}

template <typename T>
bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <typename T>
T Larger(T a, T b) {
  return a > b || IsNan(a) ? a : b;
}

template <typename T>
T Smaller(T a, T b) {
  return a < b || IsNan(a) ? a : b;
}

template <typename T>
T ShiftRight(T a, T b) {
  return Wrapping(b) < 64 ? a >> b : (a >> 63) >> 1;
}

// Either bound may be absent.
absl::Status Clamp(Call& call, const Tensor& x, const AnyArgument& low, const AnyArgument& high) {
  constexpr auto kRow = []<typename T>(const T* const* in, T* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const T raised = in[1] == nullptr ? in[0][i] : Larger(in[0][i], in[1][i]);
      out[i] = in[2] == nullptr ? raised : Smaller(raised, in[2][i]);
    }
    return true;
  };
  constexpr auto kFast = [](const float* const* in, float* out, int64_t count) {
    const float* raised = in[0];
    if (in[1] != nullptr) {
      simd::Binary(ElementOp::kMaximum, in[1], raised, out, count);
      raised = out;
    }
    if (in[2] != nullptr) simd::Binary(ElementOp::kMinimum, in[2], raised, out, count);
    if (in[1] == nullptr && in[2] == nullptr) simd::Unary(ElementOp::kCopy, raised, out, count);
    return true;
  };
  return RunElementwise(call, {x, low, high}, {kFast, kRow, kRow, kRow});
}

// `kHow` is the vector operation that does the same, or else the number of operands.
template <auto kHow, Domain kDomain, auto kFunction>
absl::Status Apply(Call& call, Operands operands) {
  return RunElementwise(call, operands, RowsOf<kHow, kDomain>(kFunction));
}

bool IsTwo(const Argument& operand) {
  const Tensor* const tensor = operand.tensor;
  if (tensor == nullptr) return operand.real == 2;
  return tensor->element_count() == 1 && LoadAs<double>(tensor->dtype, tensor->data, 0) == 2;
}

absl::Status Raise(Call& call, Operands operands) {
  RowFunctions rows =
      RowsOf<ElementOp::kPow, Domain::kAll>([](auto a, auto b) { return Power(a, b); });
  const auto square = [](const float* const* in, float* out, int64_t count) {
    simd::Binary(ElementOp::kMul, in[0], in[0], out, count);
    return true;
  };
  if (!call.planning() && IsTwo(std::data(operands)[1])) rows.float32.emplace(square);
  return RunElementwise(call, operands, rows);
}

constexpr auto kMultiply =
    Apply<ElementOp::kMul, Domain::kAll, [](auto a, auto b) { return Wrapping(a) * Wrapping(b); }>;
constexpr auto kEqual = Apply<ElementOp::kEqual, Domain::kAll, std::equal_to<>{}>;
constexpr auto kUnequal = Apply<ElementOp::kUnequal, Domain::kAll, std::not_equal_to<>{}>;
constexpr auto kLess = Apply<ElementOp::kLess, Domain::kAll, std::less<>{}>;
constexpr auto kAtMost = Apply<ElementOp::kAtMost, Domain::kAll, std::less_equal<>{}>;
constexpr auto kGreater = Apply<ElementOp::kGreater, Domain::kAll, std::greater<>{}>;
constexpr auto kAtLeast = Apply<ElementOp::kAtLeast, Domain::kAll, std::greater_equal<>{}>;
constexpr auto kAnd = Apply<2, Domain::kIntegers, std::bit_and<>{}>;
constexpr auto kOr = Apply<2, Domain::kIntegers, std::bit_or<>{}>;
constexpr auto kXor = Apply<2, Domain::kIntegers, std::bit_xor<>{}>;
constexpr auto kShiftLeft = Apply<2, Domain::kIntegers, [](auto a, auto b) {
  return Wrapping(b) < 64 ? Wrapping(a) << b : 0;
}>;
constexpr auto kShiftRight =
    Apply<2, Domain::kIntegers, [](auto a, auto b) { return ShiftRight(a, b); }>;
constexpr auto kFmod = WholeDivision<Rounding::kTowardZero, Wanted::kRemainder>;
constexpr auto kRemainder = WholeDivision<Rounding::kDown, Wanted::kRemainder>;

constexpr auto kSubtractFrom = [](auto x, auto other, auto alpha) {
  return Wrapping(other) - Wrapping(alpha) * Wrapping(x);
};
constexpr auto kChoose =
    Apply<ElementOp::kChoose, Domain::kAll,
          [](auto condition, auto a, auto b) { return condition != 0 ? a : b; }>;

#define PTERON_BINARY(op, how, domain, expression)      \
  PTERON_KERNEL(                                        \
      op, RunElementwise(call, {args.self, args.other}, \
                         RowsOf<how, Domain::domain>([](auto a, auto b) { return expression; })))
// The overloads whose second operand is a tensor and a scalar.
#define PTERON_PAIR(of_tensor, of_scalar, function)                  \
  PTERON_KERNEL(of_tensor, function(call, {args.self, args.other})), \
      PTERON_KERNEL(of_scalar, function(call, {args.self, args.other}))

constexpr Kernel kBinaryKernels[] = {
    PTERON_KERNEL(aten::kAdd, Add<1>(call, {args.self, args.other}, args.alpha)),
    PTERON_KERNEL(aten::kAddScalar, Add<1>(call, {args.self, args.other}, args.alpha)),
    PTERON_KERNEL(aten::kSub, Add<-1>(call, {args.self, args.other}, args.alpha)),
    PTERON_KERNEL(aten::kSubScalar, Add<-1>(call, {args.self, args.other}, args.alpha)),
    PTERON_KERNEL(aten::kDivMode,
                  RoundedDivision(call, {args.self, args.other}, args.rounding_mode)),
    PTERON_KERNEL(aten::kDivScalarMode,
                  RoundedDivision(call, {args.self, args.other}, args.rounding_mode)),
    PTERON_KERNEL(aten::kPow, Raise(call, {args.self, args.exponent})),
    PTERON_KERNEL(aten::kPowScalar, Raise(call, {args.self, args.exponent})),
    PTERON_KERNEL(aten::kPowOfScalar, Raise(call, {args.self, args.exponent})),
    PTERON_PAIR(aten::kMul, aten::kMulScalar, kMultiply),
    PTERON_PAIR(aten::kDiv, aten::kDivScalar, TrueDivision),
    PTERON_PAIR(aten::kBitwiseLeftShift, aten::kBitwiseLeftShiftScalar, kShiftLeft),
    PTERON_PAIR(aten::kBitwiseRightShift, aten::kBitwiseRightShiftScalar, kShiftRight),
    PTERON_PAIR(aten::kFmod, aten::kFmodScalar, kFmod),
    PTERON_PAIR(aten::kRemainder, aten::kRemainderScalar, kRemainder),
    PTERON_PAIR(aten::kEq, aten::kEqScalar, kEqual),
    PTERON_PAIR(aten::kNe, aten::kNeScalar, kUnequal),
    PTERON_PAIR(aten::kLt, aten::kLtScalar, kLess),
    PTERON_PAIR(aten::kLe, aten::kLeScalar, kAtMost),
    PTERON_PAIR(aten::kGt, aten::kGtScalar, kGreater),
    PTERON_PAIR(aten::kGe, aten::kGeScalar, kAtLeast),
    PTERON_PAIR(aten::kBitwiseAnd, aten::kBitwiseAndScalar, kAnd),
    PTERON_PAIR(aten::kBitwiseOr, aten::kBitwiseOrScalar, kOr),
    PTERON_PAIR(aten::kBitwiseXor, aten::kBitwiseXorScalar, kXor),
    PTERON_KERNEL(aten::kFloorDivide,
                  WholeDivision<Rounding::kDown, Wanted::kQuotient>(call, {args.self, args.other})),
    PTERON_KERNEL(aten::kClamp, Clamp(call, args.self, args.min, args.max)),
    PTERON_KERNEL(aten::kClampTensor, Clamp(call, args.self, args.min, args.max)),
    PTERON_KERNEL(aten::kHardtanh, Clamp(call, args.self, args.min_val, args.max_val)),
    PTERON_BINARY(aten::kAtan2, 2, kFloats, std::atan2(a, b)),
    PTERON_BINARY(aten::kMaximum, ElementOp::kMaximum, kAll, Larger(a, b)),
    PTERON_BINARY(aten::kMinimum, ElementOp::kMinimum, kAll, Smaller(a, b)),
    PTERON_BINARY(aten::kLogicalAnd, ElementOp::kAnd, kAll, a != 0 && b != 0),
    PTERON_BINARY(aten::kLogicalOr, ElementOp::kOr, kAll, a != 0 || b != 0),
    PTERON_BINARY(aten::kLogicalXor, 2, kAll, (a != 0) != (b != 0)),
    PTERON_KERNEL(aten::kRsubScalar, RunElementwise(call, {args.self, args.other, args.alpha},
                                                    RowsOf<3, Domain::kAll>(kSubtractFrom))),
    PTERON_KERNEL(aten::kMaskedFillScalar, kChoose(call, {args.mask, args.value, args.self})),
    PTERON_KERNEL(aten::kWhere, kChoose(call, {args.condition, args.self, args.other})),
};

}  // namespace

KernelList BinaryKernels() { return {kLinked<kBinaryKernels>}; }

}  // namespace pteron::kernels
