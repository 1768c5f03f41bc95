#include "kernels/simd/targets.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "kernels/simd/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/element_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

using Mask = hn::Mask<Floats>;

// For any x. From 2^23 on every float is whole, so a sum there rounds away the fraction.
HWY_INLINE Vec RoundToEven(Vec x) {
  const Vec whole = Splat(0x1p23F);
  const Vec rounded = hn::CopySign(hn::Sub(hn::Add(hn::Abs(x), whole), whole), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), whole), rounded, x);
}

HWY_INLINE Vec RoundDown(Vec x) {
  const Vec nearest = RoundToEven(x);
  return hn::IfThenElse(hn::Gt(nearest, x), hn::Sub(nearest, Splat(1)), nearest);
}

HWY_INLINE Vec OneIf(Mask holds) { return hn::IfThenElseZero(holds, Splat(1)); }
HWY_INLINE Vec OneUnless(Mask holds) { return hn::IfThenZeroElse(holds, Splat(1)); }
HWY_INLINE Mask IsZero(Vec x) { return hn::Eq(x, Splat(0)); }

HWY_NOINLINE Vec EachLane(Vec x, float (*function)(float)) {
  float lanes[kLanes];
  hn::StoreU(x, kFloats, lanes);
  for (float& lane : lanes) lane = function(lane);
  return hn::LoadU(kFloats, lanes);
}

// Highway's functions hold only within a range, and are undefined for NaN.
HWY_INLINE Vec Within(Vec x, float low, float high) {
  return hn::IfThenElse(hn::Ge(x, Splat(low)), hn::Min(x, Splat(high)), Splat(low));
}

// The C library takes the rare lanes outside the range.
HWY_INLINE Vec Mended(Vec result, Vec x, int64_t lanes, float low, float high,
                      float (*exact)(float)) {
  const Mask inside = hn::And(hn::Ge(x, Splat(low)), hn::Le(x, Splat(high)));
  if (HWY_LIKELY(hn::AllFalse(kFloats, hn::AndNot(inside, hn::FirstN(kFloats, lanes)))))
    return result;
  return hn::IfThenElse(inside, result, EachLane(x, exact));
}

// The coefficients start with the highest power.
template <typename... Rest>
HWY_INLINE double PolynomialOf(double x, double sum, Rest... rest) {
  ((sum = sum * x + rest), ...);
  return sum;
}

// These two series have an error under 1e-9, so a power that a float can hold comes out exactly.
// For a normal x above zero.
HWY_INLINE double FineLog2(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t scale = (bits - std::bit_cast<uint32_t>(0.70710678F)) & 0xff800000U;
  const double near_one = std::bit_cast<float>(bits - scale);
  const double s = (near_one - 1) / (near_one + 1);
  const double atanh =
      s * PolynomialOf(s * s, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0);
  return (static_cast<int32_t>(scale) >> 23) + atanh * (2 / std::numbers::ln2);
}

// NaN if it is near the ends of the range, or unless `is_wanted`.
HWY_INLINE float FineExp2(double t, bool is_wanted) {
  const double whole = t + 0x1.8p52 - 0x1.8p52;
  const auto fraction = static_cast<float>(
      PolynomialOf((t - whole) * std::numbers::ln2, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
                   1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1.0, 1.0));
  const auto n = static_cast<float>(whole);
  const auto power = std::bit_cast<uint32_t>(n + (0x1p23F + 127));
  // In integers, which the compiler will compare without a branch.
  const bool is_unusual = !is_wanted | (power - 0x4b000002U > 250);
  return fraction * std::bit_cast<float>(power << 23 | (0U - static_cast<uint32_t>(is_unusual)));
}

// The compiler vectorises the two series. Squares and cubes are products, as in PyTorch.
void PowerRow(const float* bases, const float* exponents, float* out, int64_t count) {
  constexpr int64_t kAtOnce = 64;
  for (int64_t first = 0; first < count; first += kAtOnce) {
    const float* const x = bases + first;
    const float* const y = exponents + first;
    const int64_t size = std::min(kAtOnce, count - first);
    double logs[kAtOnce];
    float usual[kAtOnce] = {};
    if (std::count(y, y + size, 3.0F) < size) {
      for (int64_t i = 0; i < size; ++i) logs[i] = FineLog2(x[i]);
      for (int64_t i = 0; i < size; ++i) {
        const bool is_normal = std::bit_cast<uint32_t>(x[i]) - 0x00800000U < 0x7f000000U;
        usual[i] = FineExp2(y[i] * logs[i], is_normal);
      }
    }
    ForVectors(size, [&](int64_t i, int64_t lanes) PTERON_INLINED {
      const Vec base = LoadUpTo(x + i, lanes);
      const Vec exponent = LoadUpTo(y + i, lanes);
      const Vec square = hn::Mul(base, base);
      Vec power = hn::IfThenElse(hn::Eq(exponent, Splat(2)), square, LoadUpTo(usual + i, lanes));
      power = hn::IfThenElse(hn::Eq(exponent, Splat(3)), hn::Mul(square, base), power);
      StoreUpTo(power, usual + i, lanes);
      if (HWY_LIKELY(hn::AllFalse(kFloats, hn::IsNaN(power)))) return;
      for (int64_t j = i; j < i + lanes; ++j) {
        if (std::isnan(usual[j])) usual[j] = std::pow(x[j], y[j]);
      }
    });
    std::copy_n(usual, size, out + first);
  }
}

// Each stores `expression`, a function of the operands' vectors x, y and z.
#define PTERON_MAP(expression)                                     \
  ForVectors(count, [=](int64_t i, int64_t lanes) PTERON_INLINED { \
    const Vec x = LoadUpTo(first + i, lanes);                      \
    [[maybe_unused]] const Vec y = LoadUpTo(second + i, lanes);    \
    [[maybe_unused]] const Vec z = LoadUpTo(third + i, lanes);     \
    StoreUpTo(expression, out + i, lanes);                         \
  })
#define PTERON_MAP_WITHIN(low, high, function, exact)                                 \
  PTERON_MAP(Mended(hn::function(kFloats, Within(x, low, high)), x, lanes, low, high, \
                    [](float lane) { return std::exact(lane); }))

void MapFloatRow(ElementOp op, const float* const* in, float* out, int64_t count) {
  constexpr float kLargestAngle = 39000;
  const float* const first = in[0];
  const float* const second = in[OperandCount(op) / 2];
  const float* const third = in[OperandCount(op) - 1];
  switch (op) {
    case ElementOp::kAdd:
      return PTERON_MAP(hn::Add(x, y));
    case ElementOp::kSub:
      return PTERON_MAP(hn::Sub(x, y));
    case ElementOp::kMul:
      return PTERON_MAP(hn::Mul(x, y));
    case ElementOp::kMaximum:
      return PTERON_MAP(hn::IfThenElse(hn::Or(hn::Gt(x, y), hn::IsNaN(x)), x, y));
    case ElementOp::kMinimum:
      return PTERON_MAP(hn::IfThenElse(hn::Or(hn::Lt(x, y), hn::IsNaN(x)), x, y));
    case ElementOp::kEqual:
      return PTERON_MAP(OneIf(hn::Eq(x, y)));
    case ElementOp::kUnequal:
      return PTERON_MAP(OneUnless(hn::Eq(x, y)));
    case ElementOp::kLess:
      return PTERON_MAP(OneIf(hn::Lt(x, y)));
    case ElementOp::kAtMost:
      return PTERON_MAP(OneIf(hn::Le(x, y)));
    case ElementOp::kGreater:
      return PTERON_MAP(OneIf(hn::Gt(x, y)));
    case ElementOp::kAtLeast:
      return PTERON_MAP(OneIf(hn::Ge(x, y)));
    case ElementOp::kAnd:
      return PTERON_MAP(OneUnless(hn::Or(IsZero(x), IsZero(y))));
    case ElementOp::kOr:
      return PTERON_MAP(OneUnless(hn::And(IsZero(x), IsZero(y))));
    case ElementOp::kChoose:
      return PTERON_MAP(hn::IfThenElse(IsZero(x), z, y));
    case ElementOp::kDiv:
      return PTERON_MAP(hn::Div(x, y));
    case ElementOp::kCopy:
      return PTERON_MAP(x);
    case ElementOp::kNot:
      return PTERON_MAP(OneIf(IsZero(x)));
    case ElementOp::kNeg:
      return PTERON_MAP(hn::Neg(x));
    case ElementOp::kAbs:
      return PTERON_MAP(hn::CopySign(x, Splat(1)));
    case ElementOp::kReciprocal:
      return PTERON_MAP(hn::Div(Splat(1), x));
    case ElementOp::kSqrt:
      return PTERON_MAP(hn::Sqrt(x));
    case ElementOp::kRsqrt:
      return PTERON_MAP(hn::Div(Splat(1), hn::Sqrt(x)));
    case ElementOp::kRound:
      return PTERON_MAP(RoundToEven(x));
    case ElementOp::kFloor:
      return PTERON_MAP(RoundDown(x));
    case ElementOp::kCeil:
      return PTERON_MAP(hn::Neg(RoundDown(hn::Neg(x))));
    case ElementOp::kTrunc:
      return PTERON_MAP(hn::CopySign(RoundDown(hn::Abs(x)), x));
    case ElementOp::kExp:
      return PTERON_MAP(Exp(x));
    case ElementOp::kExpm1:
      return PTERON_MAP_WITHIN(-80.0F, 80.0F, Expm1, expm1);
    case ElementOp::kErf:
      return PTERON_MAP(Erf(x));
    case ElementOp::kLog:
      return PTERON_MAP_WITHIN(FLT_MIN, FLT_MAX, Log, log);
    case ElementOp::kLog1p:
      return PTERON_MAP_WITHIN(0.0F, 1e37F, Log1p, log1p);
    case ElementOp::kLog2:
      return PTERON_MAP_WITHIN(FLT_MIN, FLT_MAX, Log2, log2);
    case ElementOp::kLog10:
      return PTERON_MAP_WITHIN(FLT_MIN, FLT_MAX, Log10, log10);
    case ElementOp::kSin:
      return PTERON_MAP_WITHIN(-kLargestAngle, kLargestAngle, Sin, sin);
    case ElementOp::kCos:
      return PTERON_MAP_WITHIN(-kLargestAngle, kLargestAngle, Cos, cos);
    case ElementOp::kAtan:
      return PTERON_MAP_WITHIN(-FLT_MAX, FLT_MAX, Atan, atan);
    case ElementOp::kAsin:
      return PTERON_MAP_WITHIN(-1.0F, 1.0F, Asin, asin);
    case ElementOp::kAcos:
      return PTERON_MAP_WITHIN(-1.0F, 1.0F, Acos, acos);
    case ElementOp::kLeak:
      return PTERON_MAP(hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, y), x));
    case ElementOp::kPow:
      return PowerRow(first, second, out, count);
  }
}

#undef PTERON_MAP_WITHIN
#undef PTERON_MAP

// The compiler vectorises these.
#define PTERON_MAP(expression)                   \
  for (int64_t i = 0; i < count; ++i) {          \
    const int64_t x = first[i];                  \
    const int64_t y = second[i];                 \
    [[maybe_unused]] const int64_t z = third[i]; \
    out[i] = static_cast<int64_t>(expression);   \
  }                                              \
  return

void MapIntegerRow(ElementOp op, const int64_t* const* in, int64_t* out, int64_t count) {
  const int64_t* const first = in[0];
  const int64_t* const second = in[1];
  const int64_t* const third = in[OperandCount(op) - 1];
  switch (op) {
    case ElementOp::kAdd:
      PTERON_MAP(static_cast<uint64_t>(x) + static_cast<uint64_t>(y));
    case ElementOp::kSub:
      PTERON_MAP(static_cast<uint64_t>(x) - static_cast<uint64_t>(y));
    case ElementOp::kMul:
      PTERON_MAP(static_cast<uint64_t>(x) * static_cast<uint64_t>(y));
    case ElementOp::kMaximum:
      PTERON_MAP(x > y ? x : y);
    case ElementOp::kMinimum:
      PTERON_MAP(x < y ? x : y);
    case ElementOp::kEqual:
      PTERON_MAP(x == y);
    case ElementOp::kUnequal:
      PTERON_MAP(x != y);
    case ElementOp::kLess:
      PTERON_MAP(x < y);
    case ElementOp::kAtMost:
      PTERON_MAP(x <= y);
    case ElementOp::kGreater:
      PTERON_MAP(x > y);
    case ElementOp::kAtLeast:
      PTERON_MAP(x >= y);
    case ElementOp::kAnd:
      PTERON_MAP((x != 0) & (y != 0));
    case ElementOp::kOr:
      PTERON_MAP((x | y) != 0);
    default:
      PTERON_MAP(x != 0 ? y : z);
  }
}

#undef PTERON_MAP

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(MapFloatRow);
HWY_EXPORT(MapIntegerRow);

void MapFloats(ElementOp op, const float* const* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(MapFloatRow)(op, in, out, count);
}

void MapIntegers(ElementOp op, const int64_t* const* in, int64_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(MapIntegerRow)(op, in, out, count);
}

}  // namespace pteron::kernels::simd
#endif
