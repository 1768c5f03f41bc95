#include "shape/pool.h"

#include <algorithm>
#include <tuple>

#include "base/arithmetic.h"
#include "base/text.h"

namespace pteron::shape {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 40;

uint64_t Mixed(uint64_t hash, uint64_t more) {
  hash = (hash ^ more) * 0x9e3779b97f4a7c15U + 1;
  return hash ^ (hash >> 29);
}

// `child` is null for a constant. `number` is its coefficient or its offset.
void Contain(Part& parent, const Part* child, int64_t number) {
  parent.hash = Mixed(parent.hash, number);
  if (child == nullptr) return;
  parent.hash = Mixed(parent.hash, child->hash);
  parent.newest_symbol = std::max(parent.newest_symbol, child->newest_symbol);
}

void CountChild(Part& parent, int64_t size, int depth) {
  parent.size = std::min(parent.size + size, kLargestSize);
  parent.depth = std::max(parent.depth, depth + 1);
}

// A part with one child and nothing of its own is no node of the printed tree.
void Collapse(Part& part, const Part& child) {
  part.size = child.size;
  part.depth = child.depth;
}

// The constant comes first.
bool TermPrecedes(const Term& a, const Term& b) {
  return b.product != nullptr && (a.product == nullptr || Precedes(a.product, b.product));
}

}  // namespace

bool Precedes(const Part* a, const Part* b) {
  return std::tie(a->newest_symbol, a->depth, a->hash, a->id) <
         std::tie(b->newest_symbol, b->depth, b->hash, b->id);
}

bool OperandPrecedes(Expr a, Expr b) {
  if (a.sum() == b.sum()) return a.offset() < b.offset();
  return a.sum() != nullptr && (b.sum() == nullptr || Precedes(a.sum(), b.sum()));
}

Pool::Timer::Timer(Pool& pool) : pool_(pool) {
  if (pool_.open_timers_++ == 0) start_ = std::chrono::steady_clock::now();
}

Pool::Timer::~Timer() {
  if (--pool_.open_timers_ == 0)
    pool_.statistics_.time += std::chrono::steady_clock::now() - start_;
}

void Pool::Register(Part& part) {
  part.pool = this;
  part.id = next_id_++;
}

Expr Pool::AsExpr(const Atom& atom) { return {0, InternSum({{1, MakeProduct({&atom})}})}; }

Atom& Pool::AddSymbol(std::string_view name, Range range) {
  Atom& atom = atoms_.emplace_back();
  Register(atom);
  atom.range = Range::Between(range.min, range.max);
  atom.symbol_index = static_cast<int64_t>(symbols_.size());
  atom.newest_symbol = atom.symbol_index;
  atom.hash = Mixed(0, atom.symbol_index);
  atom.name = name;
  symbols_.push_back(&atom);
  return atom;
}

Expr Pool::NewSymbol(std::string_view name, Range range) {
  Atom& atom = AddSymbol(name, range);
  while (!symbol_index_.emplace(atom.name, &atom).second) atom.name += Text("_", atom.symbol_index);
  return AsExpr(atom);
}

Expr Pool::NewNamesake(const Atom& symbol) { return AsExpr(AddSymbol(symbol.name, symbol.range)); }

Expr Pool::FindSymbol(std::string_view name) {
  const auto found = symbol_index_.find(name);
  return found == symbol_index_.end() ? Expr::Undefined() : AsExpr(*found->second);
}

Expr Pool::MakeAtom(Operation operation, std::vector<Expr> operands, Range range) {
  if (range.is_point()) return Fired("range is one value", range.min);
  std::vector<int64_t> key = {static_cast<int64_t>(operation)};
  for (const Expr& operand : operands) {
    if (!operand.is_defined()) return operand;
    key.push_back(operand.offset());
    key.push_back(operand.sum() == nullptr ? 0 : operand.sum()->id);
  }
  const Atom*& slot = atom_index_[key];
  if (slot == nullptr) {
    Atom& atom = atoms_.emplace_back();
    Register(atom);
    atom.operation = operation;
    atom.range = range;
    atom.hash = ~static_cast<uint64_t>(operation);
    for (const Expr& operand : operands) {
      Contain(atom, operand.sum(), operand.offset());
      CountChild(atom, operand.size(), operand.depth());
    }
    atom.operands = std::move(operands);
    slot = &atom;
  }
  return AsExpr(*slot);
}

const Product* Pool::MakeProduct(Factors factors) {
  if (factors.empty()) return nullptr;
  std::ranges::sort(factors, Precedes);
  std::vector<int64_t> key;
  for (const Atom* factor : factors) key.push_back(factor->id);
  const Product*& slot = product_index_[key];
  if (slot == nullptr) {
    Product& product = products_.emplace_back();
    Register(product);
    product.range = Range::Of(1);
    for (const Atom* factor : factors) {
      product.range = product.range * factor->range;
      Contain(product, factor, 1);
      CountChild(product, factor->size, factor->depth);
    }
    if (factors.size() == 1) Collapse(product, *factors[0]);
    product.factors = std::move(factors);
    slot = &product;
  }
  return slot;
}

const Sum* Pool::InternSum(std::vector<Term> terms) {
  uint64_t hash = 0;
  for (const Term& term : terms) hash = Mixed(Mixed(hash, term.coefficient), term.product->id);
  for (auto [match, end] = sum_index_.equal_range(hash); match != end; ++match) {
    if (match->second->terms == terms) return match->second;
  }
  Sum& sum = sums_.emplace_back();
  Register(sum);
  sum.range = Range::Of(0);
  for (const auto& [coefficient, product] : terms) {
    const bool scaled = coefficient != 1;
    sum.range = sum.range + (scaled ? Range::Of(coefficient) * product->range : product->range);
    Contain(sum, product, coefficient);
    CountChild(sum, product->size + (scaled ? 1 : 0), product->depth);
  }
  if (terms.size() == 1 && terms[0].coefficient == 1) Collapse(sum, *terms[0].product);
  sum.terms = std::move(terms);
  sum_index_.emplace(hash, &sum);
  return &sum;
}

Expr Pool::MakeSum(std::vector<Term> terms) {
  // Usually two sorted runs, from the two sides of an addition.
  const auto middle = std::is_sorted_until(terms.begin(), terms.end(), TermPrecedes);
  std::sort(middle, terms.end(), TermPrecedes);
  std::inplace_merge(terms.begin(), middle, terms.end(), TermPrecedes);

  int64_t offset = 0;
  size_t kept = 0;
  for (size_t i = 0; i < terms.size();) {
    Term merged = terms[i];
    while (++i < terms.size() && terms[i].product == merged.product) {
      const MaybeInt total = CheckedAdd(merged.coefficient, terms[i].coefficient);
      if (!total) return Expr::Undefined();
      merged.coefficient = *total;
    }
    if (merged.product == nullptr) {
      offset = merged.coefficient;
    } else if (merged.coefficient != 0) {
      terms[kept++] = merged;
    }
  }
  terms.resize(kept);
  return {offset, terms.empty() ? nullptr : InternSum(std::move(terms))};
}

Expr Pool::Fired(std::string_view rule, Expr result) {
  ++statistics_.rules[rule];
  return result;
}

Pool& PoolOf(Expr a, Expr b) { return *(a.sum() != nullptr ? a : b).sum()->pool; }

std::vector<Term> TermsOf(Expr expr) {
  std::vector<Term> terms;
  if (expr.sum() != nullptr) terms = expr.sum()->terms;
  if (expr.offset() != 0) terms.push_back({expr.offset(), nullptr});
  return terms;
}

const Factors& FactorsOf(const Term& term) {
  static const Factors kNone;
  return term.product == nullptr ? kNone : term.product->factors;
}

const Atom* SoleAtom(const Term& term) {
  return FactorsOf(term).size() == 1 ? FactorsOf(term)[0] : nullptr;
}

const Atom* SoleAtom(Expr expr) {
  if (expr.offset() != 0 || expr.sum() == nullptr || expr.sum()->terms.size() != 1) return nullptr;
  const Term& term = expr.sum()->terms[0];
  return term.coefficient == 1 ? SoleAtom(term) : nullptr;
}

}  // namespace pteron::shape
