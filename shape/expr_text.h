// Expressions as text, in Python's syntax: `2*a + (b + 1)//2 - min(c, 4) % 3`.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shape/expr.h"

namespace pteron::shape {

class Pool;

// A name that is no identifier is put in backquotes. An expression too large to read is cut short
// with "..."; any other parses back to an expression with the same values.
std::string ToString(Expr expr);
// "[batch, 3, 224]"
std::string ToString(std::span<const Expr> exprs);

// Names that the pool does not know become symbols without bounds.
absl::StatusOr<Expr> ParseExpr(std::string_view text, Pool& pool);

}  // namespace pteron::shape
