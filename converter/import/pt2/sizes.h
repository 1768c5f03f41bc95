// The values of an archive's symbols, as our expressions.
#pragma once

#include "converter/graph/graph.h"
#include "converter/import/pt2/program.h"

namespace pteron::converter::pt2 {

class Sizes {
 public:
  explicit Sizes(const Program& program) : program_(program) {}

  // Undefined if it is not known.
  Expr Find(const std::string& symbol) const;
  Expr Of(const Size& size);
  Dims Of(const std::vector<Size>& sizes);
  shape::Range RangeOf(std::string_view symbol) const;

  // Leaves a symbol that has a value as it is.
  void Define(std::string_view symbol, Expr value);
  // Defines the sizes that are just symbols.
  void Learn(const TensorMeta& meta, Value tensor);

  // Forgets what is learnt during `step`, since the sizes of a block end with it.
  void Temporarily(absl::FunctionRef<void()> step);

 private:
  const Program& program_;
  HashMap<std::string, Expr> known_;  // symbols and formulas
  std::vector<std::string> order_;
};

}  // namespace pteron::converter::pt2
