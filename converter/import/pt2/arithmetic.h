// Python's arithmetic on sizes.
#pragma once

#include <span>
#include <string_view>

#include "shape/expr.h"

namespace pteron::converter::pt2 {

using shape::Expr;

// A number as top / bottom. A truth is 0 or 1.
struct Ratio {
  static Ratio Unknown() { return {Expr::Undefined()}; }
  // Unknown unless it is a short binary fraction, with which a double computes exactly.
  static Ratio Of(double real);

  bool is_known() const { return top.is_defined() && bottom.is_defined(); }
  // Undefined unless it is certainly whole.
  Expr whole() const { return bottom == 1 ? top : Expr::Undefined(); }

  Expr top;
  Expr bottom = 1;
};

// `function` has its name in Python's `operator` or `math`, in `torch`, or in SymPy. The result is
// unknown for any other, and wherever it might differ from what doubles would give.
Ratio Compute(std::string_view function, std::span<const Ratio> operands);

}  // namespace pteron::converter::pt2
