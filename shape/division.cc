// Floor division and modulo. Each rule holds for all integers unless it checks a sign.
#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>
#include <optional>

#include "base/arithmetic.h"
#include "shape/expr.h"
#include "shape/pool.h"

namespace pteron::shape {
namespace {

// Such a coefficient has no absolute value, so the rules leave it alone.
bool HasExtremeCoefficient(Expr expr) {
  return std::ranges::any_of(TermsOf(expr), [](const Term& term) {
    return term.coefficient == std::numeric_limits<int64_t>::min();
  });
}

std::optional<Term> DivideTerm(const Term& term, const Term& divisor, Pool& pool) {
  const Factors& have = FactorsOf(term);
  const Factors& need = FactorsOf(divisor);
  const MaybeInt coefficient = CheckedFloorDiv(term.coefficient, divisor.coefficient);
  if (!coefficient || term.coefficient % divisor.coefficient != 0 ||
      !std::ranges::includes(have, need, Precedes)) {
    return std::nullopt;
  }
  if (need.empty()) return Term{*coefficient, term.product};
  Factors rest;
  std::ranges::set_difference(have, need, std::back_inserter(rest), Precedes);
  return Term{*coefficient, pool.MakeProduct(std::move(rest))};
}

// The largest positive term that divides all of `terms`, of which there is at least one.
Term CommonFactor(const std::vector<Term>& terms, Pool& pool) {
  int64_t coefficient = 0;
  Factors shared = FactorsOf(terms[0]);
  for (const Term& term : terms) {
    coefficient = std::gcd(coefficient, term.coefficient);
    Factors kept;
    std::ranges::set_intersection(shared, FactorsOf(term), std::back_inserter(kept), Precedes);
    shared = std::move(kept);
  }
  return {coefficient, pool.MakeProduct(std::move(shared))};
}

// dividend = divisor * quotient + rest
struct Split {
  Expr quotient;
  Expr rest;
};

Split SplitByTerm(Expr dividend, const Term& divisor, Pool& pool) {
  std::vector<Term> quotient;
  std::vector<Term> rest;
  for (const Term& term : TermsOf(dividend)) {
    if (const std::optional<Term> part = DivideTerm(term, divisor, pool)) {
      quotient.push_back(*part);
    } else if (term.product == nullptr && divisor.product == nullptr) {
      quotient.push_back({CheckedFloorDiv(term.coefficient, divisor.coefficient).value_or(0)});
      rest.push_back({CheckedFloorMod(term.coefficient, divisor.coefficient).value_or(0)});
    } else {
      rest.push_back(term);
    }
  }
  return {pool.MakeSum(std::move(quotient)), pool.MakeSum(std::move(rest))};
}

// In an order that multiplication preserves: by degree, then by factors.
Term LeadingTerm(Expr expr) {
  return std::ranges::max(TermsOf(expr), [](const Term& a, const Term& b) {
    const Factors& x = FactorsOf(a);
    const Factors& y = FactorsOf(b);
    return x.size() != y.size() ? x.size() < y.size()
                                : std::ranges::lexicographical_compare(y, x, Precedes);
  });
}

// Long division of polynomials. Empty unless it leaves nothing over within a few steps.
std::optional<Expr> DivideExactly(Expr dividend, Expr divisor, Pool& pool) {
  const Term lead = LeadingTerm(divisor);
  Expr quotient = 0;
  for (int step = 0; step < 64 && dividend.is_defined() && dividend != 0; ++step) {
    const std::optional<Term> term = DivideTerm(LeadingTerm(dividend), lead, pool);
    if (!term) return std::nullopt;
    const Expr part = pool.MakeSum({*term});
    quotient = quotient + part;
    dividend = dividend - part * divisor;
  }
  return dividend == 0 ? std::optional(quotient) : std::nullopt;
}

std::optional<Expr> MoveOutExactTerms(Expr a, Expr b, Pool& pool) {
  const std::vector<Term> divisor = TermsOf(b);
  if (divisor.size() != 1) return std::nullopt;
  const Split split = SplitByTerm(a, divisor[0], pool);
  if (split.quotient == 0) return std::nullopt;
  return pool.Fired("exact terms move out", split.quotient + FloorDiv(split.rest, b));
}

// A factor of the divisor is not zero wherever the division is defined.
std::optional<Expr> CancelCommonFactor(Expr a, Expr b, Pool& pool) {
  // (g*x + k) // (g*m) is (x + k//g) // m for positive g and m, so the constant need not share it.
  std::vector<Term> terms = TermsOf(b.is_constant() ? a - a.offset() : a);
  for (const Term& term : TermsOf(b)) terms.push_back(term);
  const Term common = CommonFactor(terms, pool);
  if (common == Term{}) return std::nullopt;
  return pool.Fired("common factor cancels", FloorDiv(SplitByTerm(a, common, pool).quotient,
                                                      SplitByTerm(b, common, pool).quotient));
}

std::optional<Expr> CancelCommonSum(Expr a, Expr b, Pool& pool) {
  const std::vector<Term> divisor = TermsOf(b);
  if (divisor.size() == 1) return std::nullopt;
  const Term content = CommonFactor(divisor, pool);
  const std::optional<Expr> part = DivideExactly(a, SplitByTerm(b, content, pool).quotient, pool);
  if (!part) return std::nullopt;
  return pool.Fired("common sum cancels", FloorDiv(*part, pool.MakeSum({content})));
}

// (x//c + k) // d is (x + k*c) // (c*d) if d is positive. The inner division must stand alone: a
// multiple of it would carry its rounding along.
std::optional<Expr> MergeNestedDivision(Expr a, Expr b, Pool& pool) {
  if (b.range().min < 0) return std::nullopt;
  std::optional<Term> inner;
  for (const Term& term : TermsOf(a)) {
    const auto divides = [](const Atom* atom) { return atom->operation == Operation::kFloorDiv; };
    if (std::ranges::none_of(FactorsOf(term), divides)) continue;
    if (inner || term.coefficient != 1 || SoleAtom(term) == nullptr) return std::nullopt;
    inner = term;
  }
  if (!inner) return std::nullopt;
  const std::vector<Expr>& operands = SoleAtom(*inner)->operands;
  const Expr rest = a - pool.MakeSum({*inner});
  if (!rest.is_constant() && !operands[1].is_constant()) return std::nullopt;
  const Expr merged = FloorDiv(operands[0] + rest * operands[1], operands[1] * b);
  if (!merged.is_defined()) return std::nullopt;
  return pool.Fired("nested divisions merge", merged);
}

Expr Sign(Expr value) { return Clamp(value, -1, 1); }

}  // namespace

Expr FloorDiv(Expr a, Expr b) {
  if (!a.is_defined() || !b.is_defined() || b == 0) return Expr::Undefined();
  if (a.is_constant() && b.is_constant()) {
    return Expr::From(CheckedFloorDiv(a.offset(), b.offset()));
  }
  if (a == 0 || b == 1) return a;
  Pool& pool = PoolOf(a, b);
  const Pool::Timer timer(pool);
  const Range range = FloorDiv(a.range(), b.range());
  if (!range.is_point() && !HasExtremeCoefficient(a) && !HasExtremeCoefficient(b)) {
    if (TermsOf(b)[0].coefficient < 0) return FloorDiv(-a, -b);
    for (const auto rule :
         {MoveOutExactTerms, CancelCommonFactor, CancelCommonSum, MergeNestedDivision}) {
      if (const std::optional<Expr> simpler = rule(a, b, pool)) return *simpler;
    }
  }
  return pool.MakeAtom(Operation::kFloorDiv, {a, b}, range);
}

Expr Mod(Expr a, Expr b) {
  if (!a.is_defined() || !b.is_defined() || b == 0) return Expr::Undefined();
  if (a.is_constant() && b.is_constant()) {
    return Expr::From(CheckedFloorMod(a.offset(), b.offset()));
  }
  Pool& pool = PoolOf(a, b);
  const Pool::Timer timer(pool);
  if (const Range times = FloorDiv(a.range(), b.range()); times.is_point()) {
    return pool.Fired("modulo stays in one period", a - b * times.min);
  }
  if (!HasExtremeCoefficient(a) && !HasExtremeCoefficient(b)) {
    if (const std::vector<Term> divisor = TermsOf(b); divisor.size() == 1) {
      const Split split = SplitByTerm(a, divisor[0], pool);
      if (split.quotient != 0) return pool.Fired("multiples drop out", Mod(split.rest, b));
    } else if (DivideExactly(a, b, pool)) {
      return pool.Fired("multiples drop out", 0);
    }
  }
  return pool.MakeAtom(Operation::kMod, {a, b}, Mod(a.range(), b.range()));
}

Expr CeilDiv(Expr a, Expr b) {
  return b.range().min >= 0 ? FloorDiv(a + b - 1, b) : -FloorDiv(-a, b);
}

Expr TruncDiv(Expr a, Expr b) {
  const auto by = [&](Expr size) { return FloorDiv(Max(a, 0), size) - FloorDiv(Max(-a, 0), size); };
  return b.range().min >= 0 ? by(b) : Sign(b) * by(Max(Max(b, -b), 0));
}

}  // namespace pteron::shape
