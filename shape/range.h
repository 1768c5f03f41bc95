// Interval arithmetic.
#pragma once

#include <cstdint>
#include <limits>

namespace pteron::shape {

// The integers from `min` to `max`, where kInfinity or its negative means no bound. The operations
// below give a range that holds every possible result, and do not overflow.
struct Range {
  static constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();

  int64_t min = -kInfinity;
  int64_t max = kInfinity;

  // Widens bounds that are too large to compute with.
  static Range Between(int64_t min, int64_t max);
  static Range Of(int64_t value) { return Between(value, value); }

  bool is_point() const { return min == max; }
  bool Contains(int64_t value) const { return (min == -kInfinity || min <= value) && value <= max; }
  bool operator==(const Range&) const = default;
};

Range operator+(Range a, Range b);
Range operator*(Range a, Range b);
// These two leave out a divisor of zero.
Range FloorDiv(Range a, Range b);
Range Mod(Range a, Range b);

}  // namespace pteron::shape
