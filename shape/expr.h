// Symbolic integers, kept in a canonical form.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "shape/formula.h"
#include "shape/range.h"

namespace pteron::shape {

struct Sum;

// A constant plus an interned sum of products (see pool.h). Cheap to copy and to compare; valid
// for as long as the Pool of its symbols. Operands must come from one pool.
//
// Every operation simplifies. The result has the same value as the operation wherever that is
// defined for the symbols' ranges; it may be defined in more places (x//x is 1). An overflow or a
// division by zero that shows while simplifying gives the undefined expression, which spreads.
class Expr {
 public:
  Expr(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  Expr(int64_t offset, const Sum* sum) : offset_(offset), sum_(sum) {}
  static Expr Undefined();
  static Expr From(MaybeInt value) { return value ? Expr(*value) : Undefined(); }

  bool is_defined() const { return defined_; }
  bool is_constant() const { return defined_ && sum_ == nullptr; }
  // The constant part, which for a constant is the value.
  int64_t offset() const { return offset_; }
  const Sum* sum() const { return sum_; }

  Range range() const;
  // Of the tree that the expression prints as. The size saturates.
  int64_t size() const;
  int depth() const;

  // Whether the two have the same canonical form. Unequal forms may still have equal values.
  bool operator==(const Expr&) const = default;

 private:
  int64_t offset_ = 0;
  const Sum* sum_ = nullptr;
  bool defined_ = true;
};

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
Expr ProductOf(std::span<const Expr> factors);

Expr FloorDiv(Expr a, Expr b);
Expr Mod(Expr a, Expr b);       // has the sign of b
Expr CeilDiv(Expr a, Expr b);   // rounds up
Expr TruncDiv(Expr a, Expr b);  // rounds towards zero, as ONNX's Div does

Expr Min(Expr a, Expr b);
Expr Max(Expr a, Expr b);
Expr Clamp(Expr value, Expr low, Expr high);
// The size that results from broadcasting two sizes, given that they can be broadcast.
Expr Broadcast(Expr a, Expr b);

// True only if it holds for every value of the symbols. False may mean "cannot tell".
bool ProvablyLessEqual(Expr a, Expr b);

// Conditions are expressions that are 0 or 1.
Expr IsLess(Expr a, Expr b);
Expr IsEqual(Expr a, Expr b);
Expr Select(Expr condition, Expr if_true, Expr if_false);

}  // namespace pteron::shape
