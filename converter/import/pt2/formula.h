// An archive's formulas, which are Python expressions of two styles:
//
//   FloorDiv(Add(Symbol('s7', positive=True), Integer(-1)), Integer(2))    a size
//   L['image'].size()[2] % 16 == 0                                         a guard
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "shape/expr.h"

namespace pteron::converter::pt2 {

// Is asked for a symbol's name, or for one such as "image_dim2". Gives undefined for "not known".
using SymbolValues = absl::FunctionRef<shape::Expr(const std::string&)>;

// Undefined if the formula needs what is not known, or what our sizes cannot express. Throws if it
// is malformed or too large.
shape::Expr Evaluate(std::string_view formula, SymbolValues values);

// The same for a guard, except that it holds where it only says that some size is not 0 or 1.
// PyTorch assumes that of every size, to learn the strides, and its graph does not depend on it.
shape::Expr EvaluateGuard(std::string_view guard, SymbolValues values);

// Empty unless the formula is just a symbol.
std::string_view SymbolOf(std::string_view formula);

}  // namespace pteron::converter::pt2
