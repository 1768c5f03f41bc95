// What the names of a graph stand for while it is imported.
#pragma once

#include "converter/import/pt2/alias.h"
#include "converter/import/pt2/arithmetic.h"

namespace pteron::converter::pt2 {

// One of Python's numbers.
struct Numeral {
  static Numeral Integer(Expr value) { return {DType::kInt64, {value}}; }
  static Numeral Truth(Expr value) { return {DType::kBool, {value}}; }

  DType dtype = DType::kInt64;  // or bool, or float64
  Ratio ratio;                  // which for a float64 may be unknown
  Value real;                   // of a float64: a tensor of rank 0
};

// A tensor, or else a number. A complex tensor is two real ones.
struct Binding {
  Alias* tensor = nullptr;
  Alias* imaginary = nullptr;
  Numeral number;
};
using Bindings = std::vector<Binding>;

class Scope {
 public:
  Scope(Graph& graph, const Function& function) : graph_(graph), function_(function) {}

  Graph& graph() const { return graph_; }
  const Function& function() const { return function_; }

  // These throw for a name that is unknown, or that is taken.
  const TensorMeta& MetaOf(const Operand& tensor) const;
  Binding Resolve(const Operand& operand) const;
  void Bind(const Operand& name, const Binding& binding);

  // A number as a tensor of rank 0.
  Value ValueOf(const Binding& binding) const;

 private:
  Graph& graph_;
  const Function& function_;
  HashMap<std::string_view, Binding> bindings_;
};

}  // namespace pteron::converter::pt2
