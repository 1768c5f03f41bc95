// Elementwise operators of two or three tensors.
#include <cmath>

#include "kernels/elementwise.h"
#include "kernels/simd/simd.h"
#include "kernels/table.h"

namespace pteron::kernels {
namespace {

template <simd::BinaryOp kOp>
bool FastRow(const Call& /*call*/, const float* const* in, float* out, int64_t count) {
  simd::Binary(kOp, in[0], in[1], out, count);
  return true;
}

// a + sign * alpha * b, with alpha as the third argument.
template <typename T, int kSign>
bool AddRow(const Call& call, const T* const* in, T* out, int64_t count) {
  const T alpha =
      std::is_integral_v<T> ? static_cast<T>(call.integer(2)) : static_cast<T>(call.real(2));
  if constexpr (std::is_same_v<T, float>) {
    constexpr simd::BinaryOp kOp = kSign > 0 ? simd::BinaryOp::kAdd : simd::BinaryOp::kSub;
    if (alpha == 1) return FastRow<kOp>(call, in, out, count);
  }
  const auto factor = Wrapping(alpha) * Wrapping(static_cast<T>(kSign));
  for (int64_t i = 0; i < count; ++i) {
    out[i] = static_cast<T>(Wrapping(in[0][i]) + factor * Wrapping(in[1][i]));
  }
  return true;
}

template <int kSign>
absl::Status Add(Call& call) {
  PTERON_REQUIRE(
      IsFloating(call.output().dtype) || call.argument(2).kind != Argument::Kind::kDouble,
      "alpha must be an integer for integer tensors");
  return RunElementwise(call, 2,
                        {AddRow<float, kSign>, AddRow<double, kSign>, AddRow<int64_t, kSign>,
                         AddRow<uint64_t, kSign>});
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
absl::Status WholeDivision(Call& call) {
  constexpr auto kRow = []<typename T>(const Call&, const T* const* in, T* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (std::is_integral_v<T> && in[1][i] == 0) return false;
      out[i] = Divide<kRounding, kWanted>(in[0][i], in[1][i]);
    }
    return true;
  };
  return RunElementwise(call, 2, {kRow, kRow, kRow, kRow});
}

absl::Status TrueDivision(Call& call) {
  return RunElementwise(call, 2,
                        RowsOf<2, Domain::kFloats>([](auto a, auto b) { return a / b; },
                                                   FastRow<simd::BinaryOp::kDiv>));
}

// (a, b, rounding_mode)
absl::Status RoundedDivision(Call& call) {
  if (!call.has(2)) return TrueDivision(call);
  if (call.text(2) == "floor") return WholeDivision<Rounding::kDown, Wanted::kQuotient>(call);
  PTERON_REQUIRE(call.text(2) == "trunc", "unknown rounding mode ", Quoted(call.text(2)));
  return WholeDivision<Rounding::kTowardZero, Wanted::kQuotient>(call);
}

template <typename T>
T Power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return exponent == 2 ? base * base : std::pow(base, exponent);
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
T ShiftRight(T a, T b) {
  return Wrapping(b) < 64 ? a >> b : (a >> 63) >> 1;
}

#define PTERON_BINARY(name, domain, expression) \
  PTERON_ELEMENTWISE("aten::" name, "AA>A", 2, domain, [](auto a, auto b) { return expression; })

constexpr Kernel kKernels[] = {
    {"aten::add.out", "AAs>A", Add<1>, Trait::kElementwise},
    {"aten::sub.out", "AAs>A", Add<-1>, Trait::kElementwise},
    PTERON_ELEMENTWISE(
        "aten::mul.out", "AA>A", 2, kAll, [](auto a, auto b) { return Wrapping(a) * Wrapping(b); },
        FastRow<simd::BinaryOp::kMul>),
    {"aten::div.out", "AA>A", TrueDivision, Trait::kElementwise},
    {"aten::div.out_mode", "AAS?>A", RoundedDivision, Trait::kElementwise},
    {"aten::fmod.Tensor_out", "AA>A", WholeDivision<Rounding::kTowardZero, Wanted::kRemainder>,
     Trait::kElementwise},
    {"aten::remainder.Tensor_out", "AA>A", WholeDivision<Rounding::kDown, Wanted::kRemainder>,
     Trait::kElementwise},
    PTERON_BINARY("pow.Tensor_Tensor_out", kAll, Power(a, b)),
    PTERON_BINARY("maximum.out", kAll, a > b || IsNan(a) ? a : b),
    PTERON_BINARY("minimum.out", kAll, a < b || IsNan(a) ? a : b),
    PTERON_BINARY("eq.Tensor_out", kAll, a == b),
    PTERON_BINARY("lt.Tensor_out", kAll, a < b),
    PTERON_BINARY("le.Tensor_out", kAll, a <= b),
    PTERON_BINARY("logical_and.out", kAll, a != 0 && b != 0),
    PTERON_BINARY("logical_or.out", kAll, a != 0 || b != 0),
    PTERON_BINARY("logical_xor.out", kAll, (a != 0) != (b != 0)),
    PTERON_BINARY("bitwise_and.Tensor_out", kIntegers, (a & b)),
    PTERON_BINARY("bitwise_or.Tensor_out", kIntegers, a | b),
    PTERON_BINARY("bitwise_xor.Tensor_out", kIntegers, a ^ b),
    PTERON_BINARY("bitwise_left_shift.Tensor_out", kIntegers,
                  Wrapping(b) < 64 ? Wrapping(a) << b : 0),
    PTERON_BINARY("bitwise_right_shift.Tensor_out", kIntegers, ShiftRight(a, b)),
    PTERON_ELEMENTWISE("aten::where.self_out", "AAA>A", 3, kAll,
                       [](auto condition, auto a, auto b) { return condition != 0 ? a : b; }),
};

}  // namespace

KernelList BinaryKernels() { return kKernels; }

}  // namespace pteron::kernels
