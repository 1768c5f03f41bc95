// Sums and products.
#include "shape/expr.h"

#include "base/arithmetic.h"
#include "shape/pool.h"

namespace pteron::shape {
namespace {

// A product of two sums with more terms than this stays unexpanded, so that repeated
// multiplication cannot take exponential space.
constexpr size_t kMostExpandedTerms = 64;
constexpr size_t kHighestDegree = 32;
// A sum that grows beyond this is bracketed, and counts as one term from then on. Otherwise adding
// one symbol after another would take quadratic time and space.
constexpr size_t kMostTerms = 64;

size_t Degree(const std::vector<Term>& terms) {
  size_t degree = 0;
  for (const Term& term : terms) degree = std::max(degree, FactorsOf(term).size());
  return degree;
}

}  // namespace

Expr Expr::Undefined() {
  Expr expr;
  expr.defined_ = false;
  return expr;
}

Range Expr::range() const {
  if (!defined_) return {};
  return sum_ == nullptr ? Range::Of(offset_) : sum_->range + Range::Of(offset_);
}

int64_t Expr::size() const { return sum_ == nullptr ? 1 : sum_->size + (offset_ != 0 ? 2 : 0); }
int Expr::depth() const { return sum_ == nullptr ? 1 : sum_->depth + (offset_ != 0 ? 1 : 0); }

Expr operator+(Expr a, Expr b) {
  const MaybeInt offset = CheckedAdd(a.offset(), b.offset());
  if (!a.is_defined() || !b.is_defined() || !offset) return Expr::Undefined();
  if (a.is_constant() || b.is_constant()) return {*offset, a.is_constant() ? b.sum() : a.sum()};
  Pool& pool = PoolOf(a);
  const Pool::Timer timer(pool);
  std::vector<Term> terms;
  terms.reserve(a.sum()->terms.size() + b.sum()->terms.size());
  for (const Sum* sum : {a.sum(), b.sum()}) {
    terms.insert(terms.end(), sum->terms.begin(), sum->terms.end());
  }
  const Expr sum = pool.MakeSum(std::move(terms));
  const size_t most = std::max({kMostTerms, a.sum()->terms.size(), b.sum()->terms.size()});
  const bool too_long = sum.sum() != nullptr && sum.sum()->terms.size() > most;
  return (too_long ? pool.MakeAtom(Operation::kAdd, {sum}, sum.range()) : sum) + *offset;
}

Expr operator-(Expr a) { return a * -1; }

Expr operator-(Expr a, Expr b) {
  if (!b.is_defined() || !a.is_defined()) return Expr::Undefined();
  int64_t offset = 0;
  if (__builtin_sub_overflow(a.offset(), b.offset(), &offset)) return Expr::Undefined();
  return a.sum() == b.sum() ? Expr(offset) : Expr(offset, a.sum()) + -Expr(0, b.sum());
}

Expr operator*(Expr a, Expr b) {
  if (!a.is_defined() || !b.is_defined()) return Expr::Undefined();
  if (a.is_constant() && b.is_constant()) return Expr::From(CheckedMul(a.offset(), b.offset()));
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Pool& pool = PoolOf(a, b);
  const Pool::Timer timer(pool);
  const std::vector<Term> left = TermsOf(a);
  const std::vector<Term> right = TermsOf(b);
  const bool too_many =
      left.size() > 1 && right.size() > 1 && left.size() * right.size() > kMostExpandedTerms;
  if (!a.is_constant() && !b.is_constant() &&
      (too_many || Degree(left) + Degree(right) > kHighestDegree)) {
    if (OperandPrecedes(b, a)) std::swap(a, b);
    return pool.MakeAtom(Operation::kMul, {a, b}, a.range() * b.range());
  }
  std::vector<Term> terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      const MaybeInt coefficient = CheckedMul(x.coefficient, y.coefficient);
      if (!coefficient) return Expr::Undefined();
      const Product* product = x.product == nullptr ? y.product : x.product;
      if (x.product != nullptr && y.product != nullptr) {
        Factors factors = FactorsOf(x);
        factors.insert(factors.end(), FactorsOf(y).begin(), FactorsOf(y).end());
        product = pool.MakeProduct(std::move(factors));
      }
      terms.push_back({*coefficient, product});
    }
  }
  return pool.MakeSum(std::move(terms));
}

Expr ProductOf(std::span<const Expr> factors) {
  Expr product = 1;
  for (const Expr& factor : factors) product = product * factor;
  return product;
}

}  // namespace pteron::shape
