// The parts of expressions, and the pool that owns and interns them.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "shape/expr.h"

namespace pteron::shape {

class Pool;

// What is known about any part.
struct Part {
  Pool* pool = nullptr;
  int64_t id = 0;
  Range range;
  int64_t size = 1;
  int depth = 1;
  int64_t newest_symbol = 0;  // the highest symbol_index within it
  uint64_t hash = 0;          // of its structure
};

// The order of factors, terms and operands, in which a part comes after those that it contains. It
// goes by structure: the ids follow the order in which a compiler evaluates a call's arguments.
bool Precedes(const Part* a, const Part* b);
// Constants come last.
bool OperandPrecedes(Expr a, Expr b);

// A symbol, or an operation that cannot be multiplied out. kMul holds a product that was too large
// to expand, and kAdd one long sum. kMin, kMax and kBroadcast have two or more operands, sorted.
struct Atom : Part {
  Operation operation = Operation::kSymbol;
  std::vector<Expr> operands;
  std::string name;          // of a symbol
  int64_t symbol_index = 0;  // in Pool::symbols()
};

using Factors = std::vector<const Atom*>;

struct Product : Part {
  Factors factors;  // at least one, sorted; a power repeats its atom
};

struct Term {
  int64_t coefficient = 1;
  const Product* product = nullptr;  // null only in passing, for the constant term

  bool operator==(const Term&) const = default;
};

struct Sum : Part {
  std::vector<Term> terms;  // at least one, sorted by their products, none zero
};

// Not thread-safe.
class Pool {
 public:
  struct Statistics {
    std::map<std::string_view, int64_t> rules;  // how often each rewrite was used
    std::chrono::nanoseconds time{0};           // spent in operations on symbolic expressions
  };

  // Adds the time of its scope to the statistics, unless it lies within another.
  class Timer {
   public:
    explicit Timer(Pool& pool);
    Timer(const Timer&) = delete;
    ~Timer();

   private:
    Pool& pool_;
    std::chrono::steady_clock::time_point start_;
  };

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // A new symbol. A name that is taken gets a suffix.
  Expr NewSymbol(std::string_view name, Range range);
  // Another symbol with the name and the range of `symbol`. FindSymbol does not find it.
  Expr NewNamesake(const Atom& symbol);
  // Undefined if there is none.
  Expr FindSymbol(std::string_view name);
  const std::vector<const Atom*>& symbols() const { return symbols_; }

  // These build without applying any rule. Terms may be unsorted, repeated, zero or constant.
  Expr MakeSum(std::vector<Term> terms);
  Expr MakeAtom(Operation operation, std::vector<Expr> operands, Range range);
  // Null for no factors.
  const Product* MakeProduct(Factors factors);

  // Counts a use of `rule`, which is a literal, and passes `result` on.
  Expr Fired(std::string_view rule, Expr result);
  const Statistics& statistics() const { return statistics_; }
  int64_t expression_count() const { return static_cast<int64_t>(sums_.size()); }

 private:
  Atom& AddSymbol(std::string_view name, Range range);
  Expr AsExpr(const Atom& atom);
  const Sum* InternSum(std::vector<Term> terms);
  void Register(Part& part);

  std::deque<Atom> atoms_;
  std::deque<Product> products_;
  std::deque<Sum> sums_;
  std::map<std::vector<int64_t>, const Atom*> atom_index_;
  std::map<std::vector<int64_t>, const Product*> product_index_;
  std::unordered_multimap<uint64_t, const Sum*> sum_index_;
  std::map<std::string, const Atom*, std::less<>> symbol_index_;
  std::vector<const Atom*> symbols_;
  int64_t next_id_ = 1;
  int open_timers_ = 0;
  Statistics statistics_;
};

// The pool of whichever is not constant. One must not be.
Pool& PoolOf(Expr a, Expr b = 0);

// All the terms, with the constant last unless it is zero.
std::vector<Term> TermsOf(Expr expr);
const Factors& FactorsOf(const Term& term);

// The atom, if the term is a multiple of exactly one.
const Atom* SoleAtom(const Term& term);
// The atom, if the expression is exactly one.
const Atom* SoleAtom(Expr expr);

}  // namespace pteron::shape
