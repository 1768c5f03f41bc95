// Comparisons, and the operations that choose among their operands.
#include <algorithm>

#include "shape/expr.h"
#include "shape/pool.h"

namespace pteron::shape {
namespace {

// Each step of a proof replaces one atom by a bound. This many are enough for slices of slices.
constexpr int kProofSteps = 24;
// A choice among this many is nested in the next instead of being extended, so that a long chain of
// choices takes linear time.
constexpr size_t kMostOperands = 16;

bool ProveNonNegative(Expr value, int& steps);

// For value = rest + term, where the term is a multiple of one atom.
bool ProveByBounding(Expr rest, int64_t times, const Atom& atom, int& steps) {
  const auto holds_with = [&](Expr operand) {
    return ProveNonNegative(rest + operand * times, steps);
  };
  if (atom.operation == Operation::kFloorDiv) {
    const Expr divisor = atom.operands[1];
    if (!divisor.is_constant() || divisor.offset() <= 0) return false;
    // d * (x//d) lies in [x - d + 1, x], and value >= 0 follows from d * value > -d.
    const Expr bound = times < 0 ? atom.operands[0] : atom.operands[0] - divisor + 1;
    return ProveNonNegative(rest * divisor + bound * times + divisor - 1, steps);
  }
  const bool any_operand_bounds = atom.operation == (times > 0 ? Operation::kMax : Operation::kMin);
  return any_operand_bounds ? std::ranges::any_of(atom.operands, holds_with)
                            : std::ranges::all_of(atom.operands, holds_with);
}

bool ProveNonNegative(Expr value, int& steps) {
  if (value.range().min >= 0) return true;
  if (value.sum() == nullptr || value.range().max < 0) return false;
  // The last atom first: its operands may cancel against earlier ones.
  const std::vector<Term>& terms = value.sum()->terms;
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    const Atom* atom = SoleAtom(*term);
    if (atom == nullptr || atom->operation == Operation::kSymbol ||
        atom->operation == Operation::kAdd || atom->operation == Operation::kMul ||
        atom->operation == Operation::kMod) {
      continue;
    }
    if (--steps < 0) return false;
    const Expr rest = value - PoolOf(value).MakeSum({*term});
    if (ProveByBounding(rest, term->coefficient, *atom, steps)) return true;
  }
  return false;
}

// The operands of `expr` if it is an atom of `operation`; otherwise `expr` itself.
void Flatten(Operation operation, Expr expr, std::vector<Expr>& operands) {
  const int64_t shift = operation == Operation::kBroadcast ? 0 : expr.offset();
  const Atom* atom = SoleAtom(expr - shift);
  if (atom == nullptr || atom->operation != operation || atom->operands.size() >= kMostOperands)
    return operands.push_back(expr);
  for (const Expr& operand : atom->operands) operands.push_back(operand + shift);
}

bool Lists(Expr choice, Operation operation, Expr operand) {
  const Atom* atom = SoleAtom(choice);
  return atom != nullptr && atom->operation == operation &&
         std::ranges::count(atom->operands, operand) > 0;
}

// Builds `operation` over a and b, without the operands that another one makes redundant.
template <typename Absorbs>
Expr Choose(Operation operation, Expr a, Expr b, Range range, Absorbs absorbs) {
  if (!a.is_defined() || !b.is_defined()) return Expr::Undefined();
  if (a.is_constant() && b.is_constant()) {
    return Expr::From(Apply(operation, a.offset(), b.offset()));
  }
  Pool& pool = PoolOf(a, b);
  const Pool::Timer timer(pool);
  if (a == b || absorbs(a, b) || Lists(a, operation, b))
    return pool.Fired("operand is redundant", a);
  if (absorbs(b, a) || Lists(b, operation, a)) return pool.Fired("operand is redundant", b);
  std::vector<Expr> candidates;
  Flatten(operation, a, candidates);
  const size_t from_a = candidates.size();
  Flatten(operation, b, candidates);
  std::vector<Expr> kept(candidates.begin(), candidates.begin() + static_cast<ptrdiff_t>(from_a));
  for (const Expr& next : std::span(candidates).subspan(from_a)) {
    if (std::ranges::any_of(kept, [&](Expr x) { return x == next || absorbs(x, next); })) continue;
    std::erase_if(kept, [&](Expr x) { return absorbs(next, x); });
    kept.push_back(next);
  }
  if (kept.size() == 1) return kept[0];
  std::ranges::sort(kept, OperandPrecedes);
  return pool.MakeAtom(operation, std::move(kept), range);
}

// Whether `cut` is min(size, c) with c > 1, as a slice of a position table is. It is then 1 only
// if `size` is, and if the two can be broadcast they are equal.
bool IsCutOf(Expr cut, Expr size) {
  const Atom* atom = SoleAtom(cut);
  return atom != nullptr && atom->operation == Operation::kMin && atom->operands.size() == 2 &&
         atom->operands[0] == size && atom->operands[1].range().min > 1;
}

}  // namespace

bool ProvablyLessEqual(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return a.offset() <= b.offset();
  if (!a.is_defined() || !b.is_defined()) return false;
  if (a.range().max <= b.range().min) return true;
  int steps = kProofSteps;
  return ProveNonNegative(b - a, steps);
}

Expr Min(Expr a, Expr b) {
  const Range range{std::min(a.range().min, b.range().min), std::min(a.range().max, b.range().max)};
  return Choose(Operation::kMin, a, b, range, ProvablyLessEqual);
}

Expr Max(Expr a, Expr b) {
  const Range range{std::max(a.range().min, b.range().min), std::max(a.range().max, b.range().max)};
  return Choose(Operation::kMax, a, b, range,
                [](Expr x, Expr y) { return ProvablyLessEqual(y, x); });
}

Expr Clamp(Expr value, Expr low, Expr high) { return Min(Max(value, low), high); }

Expr Broadcast(Expr a, Expr b) {
  // Sizes are never negative, even where their ranges cannot show that.
  const Range range{std::max<int64_t>(std::min(a.range().min, b.range().min), 0),
                    std::max({a.range().max, b.range().max, int64_t{0}})};
  return Choose(Operation::kBroadcast, a, b, range, [](Expr x, Expr y) {
    return y == 1 || (!x.range().Contains(1) && !y.is_constant()) || IsCutOf(y, x);
  });
}

Expr IsLess(Expr a, Expr b) {
  if (ProvablyLessEqual(b, a)) return 0;
  if (a.is_constant() && b.is_constant()) return 1;
  return ProvablyLessEqual(a + 1, b) ? 1 : Clamp(b - a, 0, 1);
}

Expr IsEqual(Expr a, Expr b) {
  const Expr less = IsLess(a, b);
  const Expr greater = IsLess(b, a);
  return less == 1 || greater == 1 ? 0 : Max(1 - less - greater, 0);
}

Expr Select(Expr condition, Expr if_true, Expr if_false) {
  if (condition.is_constant()) return condition != 0 ? if_true : if_false;
  // The clamp changes no value. It keeps the range, which the product alone would lose.
  const Range a = if_true.range();
  const Range b = if_false.range();
  const Expr chosen = if_false + condition * (if_true - if_false);
  return std::min(a.min, b.min) >= 0 ? Max(chosen, std::min(a.min, b.min)) : chosen;
}

}  // namespace pteron::shape
