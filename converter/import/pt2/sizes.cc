#include "converter/import/pt2/sizes.h"

#include "converter/import/pt2/formula.h"

namespace pteron::converter::pt2 {

Expr Sizes::Find(const std::string& symbol) const {
  const auto found = known_.find(symbol);
  return found == known_.end() ? Expr::Undefined() : found->second;
}

Expr Sizes::Of(const Size& size) {
  if (size.formula.empty()) return size.example;
  if (const Expr known = Find(size.formula); known.is_defined()) return known;
  const Expr value = Evaluate(size.formula, [&](const std::string& name) { return Find(name); });
  Define(size.formula, value);
  return value;
}

Dims Sizes::Of(const std::vector<Size>& sizes) {
  Dims dims;
  for (const Size& size : sizes) dims.push_back(Of(size));
  return dims;
}

shape::Range Sizes::RangeOf(std::string_view symbol) const {
  const auto found = program_.ranges.find(symbol);
  return found == program_.ranges.end() ? shape::Range() : found->second;
}

void Sizes::Define(std::string_view symbol, Expr value) {
  if (!symbol.empty() && value.is_defined() &&
      known_.try_emplace(std::string(symbol), value).second)
    order_.emplace_back(symbol);
}

void Sizes::Learn(const TensorMeta& meta, Value tensor) {
  for (int axis = 0; axis < std::min<int64_t>(tensor.rank(), std::ssize(meta.sizes)); ++axis)
    Define(SymbolOf(meta.sizes[axis].formula), tensor.dim(axis));
}

void Sizes::Temporarily(absl::FunctionRef<void()> step) {
  const size_t count = order_.size();
  const absl::Status status = Catch(step);
  for (; order_.size() > count; order_.pop_back()) known_.erase(order_.back());
  Check(status);
}

}  // namespace pteron::converter::pt2
