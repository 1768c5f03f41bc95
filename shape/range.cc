#include "shape/range.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace pteron::shape {
namespace {

constexpr int64_t kInfinity = Range::kInfinity;
// Small enough that infinity plus or times any finite bound is still beyond it.
constexpr int64_t kLargest = int64_t{1} << 61;

int64_t SaturatingAdd(int64_t a, int64_t b) {
  return CheckedAdd(a, b).value_or(a < 0 ? -kInfinity : kInfinity);
}

int64_t SaturatingMul(int64_t a, int64_t b) {
  return CheckedMul(a, b).value_or((a < 0) != (b < 0) ? -kInfinity : kInfinity);
}

Range Negated(Range range) { return {-range.max, -range.min}; }

// For b >= 1.
int64_t Quotient(int64_t a, int64_t b) {
  return a == kInfinity || a == -kInfinity ? a : CheckedFloorDiv(a, b).value_or(0);
}

Range DivideByPositive(Range a, Range b) {
  return Range::Between(std::min(Quotient(a.min, b.min), Quotient(a.min, b.max)),
                        std::max(Quotient(a.max, b.min), Quotient(a.max, b.max)));
}

}  // namespace

Range Range::Between(int64_t min, int64_t max) {
  return {min < -kLargest ? -kInfinity : std::min(min, kLargest),
          max > kLargest ? kInfinity : std::max(max, -kLargest)};
}

Range operator+(Range a, Range b) {
  return Range::Between(SaturatingAdd(a.min, b.min), SaturatingAdd(a.max, b.max));
}

Range operator*(Range a, Range b) {
  const auto [min, max] = std::minmax({SaturatingMul(a.min, b.min), SaturatingMul(a.min, b.max),
                                       SaturatingMul(a.max, b.min), SaturatingMul(a.max, b.max)});
  return Range::Between(min, max);
}

Range FloorDiv(Range a, Range b) {
  if (b.min == 0 && b.max == 0) return {};
  if (b.min >= 0) return DivideByPositive(a, {std::max<int64_t>(b.min, 1), b.max});
  if (b.max <= 0) return FloorDiv(Negated(a), Negated(b));
  const int64_t magnitude = std::max(-a.min, a.max);
  return Range::Between(-magnitude, magnitude);
}

Range Mod(Range a, Range b) {
  Range result{std::min<int64_t>(b.min + 1, 0), std::max<int64_t>(b.max - 1, 0)};
  if (a.min >= 0 && b.min >= 0) result.max = std::min(result.max, a.max);
  return Range::Between(result.min, result.max);
}

}  // namespace pteron::shape
