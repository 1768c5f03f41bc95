// From expressions to formulas.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "shape/expr.h"
#include "shape/formula.h"

namespace pteron::shape {

struct Atom;

// Collects expressions into one table of formulas, sharing what they have in common.
class FormulaCompiler {
 public:
  // The index of the formula for `expr`. An undefined expression evaluates to nothing.
  int64_t Add(Expr expr);

  const std::vector<Formula>& formulas() const { return formulas_; }
  // The symbols in use, in the order of the indices that the formulas give them.
  const std::vector<const Atom*>& symbols() const { return symbols_; }

 private:
  int64_t AddAtom(const Atom& atom);
  int64_t Emit(Operation operation, int64_t left, int64_t right = 0);

  std::vector<Formula> formulas_;
  std::vector<const Atom*> symbols_;
  std::map<std::tuple<Operation, int64_t, int64_t>, int64_t> formula_index_;
  std::unordered_map<const Atom*, int64_t> atom_index_;
};

// The value of `expr`, given one for each symbol of its pool.
MaybeInt Evaluate(Expr expr, std::span<const int64_t> symbol_values);

}  // namespace pteron::shape
