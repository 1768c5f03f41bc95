#include "converter/graph/einsum.h"

#include <cctype>

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"

namespace pteron::converter {
namespace {

// A tensor with a letter for each axis. The axes of an ellipsis get the codes 1, 2, ... from its
// end.
struct Labelled {
  Value value;
  std::string labels;

  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  Expr SizeOf(char label) const { return value.dim(static_cast<int64_t>(labels.find(label))); }
  Dims SizesOf(const std::string& chosen) const {
    Dims dims;
    for (const char label : chosen) dims.push_back(SizeOf(label));
    return dims;
  }
  Value InOrder(const std::string& order) const {
    Ints dims;
    for (const char label : order) dims.push_back(static_cast<int64_t>(labels.find(label)));
    return Permute(value, dims);
  }
};

std::string ExpandEllipsis(std::string term, int64_t axes) {
  if (const size_t at = term.find("..."); at != std::string::npos) {
    PTERON_EXPECT(axes >= 0, "the term ", Quoted(term), " has too many letters");
    std::string codes;
    for (int64_t code = axes; code > 0; --code) codes += static_cast<char>(code);
    term.replace(at, 3, codes);
  }
  PTERON_EXPECT(term.find_first_of(".,->") == std::string::npos, "its equation is malformed");
  return term;
}

void TakeDiagonals(Labelled& x) {
  for (size_t i = 0; i < x.labels.size();) {
    const char label = x.labels[i];
    const size_t twin = x.labels.find(label, i + 1);
    if (twin == std::string::npos) {
      ++i;
      continue;
    }
    const Expr size = x.SizeOf(label);
    const Value moved =
        MoveAxis(MoveAxis(x.value, static_cast<int64_t>(twin), -1), static_cast<int64_t>(i), -1);
    const Value flat =
        View(moved, Joined({Part(moved.dims(), 0, moved.rank() - 2), {size * size}}));
    x.value = Take(flat, -1, Arange(flat.graph(), size) * IntegerScalar(flat.graph(), size + 1));
    x.labels = x.labels.erase(twin, 1).erase(i, 1) + label;
  }
}

void SumUnless(Labelled& x, const std::string& needed) {
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(x.labels); ++axis) {
    if (needed.find(x.labels[axis]) == std::string::npos) axes.push_back(axis);
  }
  x.value = Reduce(Reduction::kSum, x.value, axes, false);
  std::erase_if(x.labels, [&](char label) { return needed.find(label) == std::string::npos; });
}

Labelled Contract(Labelled a, Labelled b, const std::string& needed) {
  SumUnless(a, needed + b.labels);
  SumUnless(b, needed + a.labels);
  std::string batch;
  std::string summed;
  std::string rows;
  std::string columns;
  for (const char label : a.labels) {
    // A label that may broadcast is multiplied out, and summed by the caller.
    const bool contracts = b.Has(label) && needed.find(label) == std::string::npos &&
                           (a.SizeOf(label) == 1) == (b.SizeOf(label) == 1);
    (contracts ? summed : (b.Has(label) ? batch : rows)) += label;
  }
  for (const char label : b.labels) {
    if (!a.Has(label)) columns += label;
  }
  const auto matrices = [&](const Labelled& x, const std::string& first,
                            const std::string& second) {
    return View(
        x.InOrder(batch + first + second),
        Joined({x.SizesOf(batch),
                {shape::ProductOf(x.SizesOf(first)), shape::ProductOf(x.SizesOf(second))}}));
  };
  const Value left = matrices(a, rows, summed);
  const Value product = Matmul(left, matrices(b, summed, columns));
  return {View(product, Joined({Part(product.dims(), 0, std::ssize(batch)), a.SizesOf(rows),
                                b.SizesOf(columns)})),
          batch + rows + columns};
}

}  // namespace

Value Einsum(std::string equation, const Values& inputs) {
  std::erase(equation, ' ');
  PTERON_EXPECT(std::ranges::all_of(equation, [](unsigned char x) { return std::isgraph(x) != 0; }),
                "its equation is malformed");
  const size_t arrow = equation.find("->");
  std::vector<Labelled> operands;
  std::string all;
  int64_t ellipsis = 0;
  for (size_t start = 0, end = std::min(arrow, equation.size()); start <= end;) {
    const std::string term =
        equation.substr(start, std::min(equation.find(',', start), end) - start);
    start += term.size() + 1;
    PTERON_EXPECT(operands.size() < inputs.size(), "a required input is missing");
    const Value x = inputs[operands.size()];
    const int64_t spare = x.rank() - (std::ssize(term) - 3);
    if (term.find("...") != std::string::npos) ellipsis = std::max(ellipsis, spare);
    Labelled& operand = operands.emplace_back(Labelled{x, ExpandEllipsis(term, spare)});
    PTERON_EXPECT(std::ssize(operand.labels) == x.rank(), "the term ", Quoted(term),
                  " does not fit ", x.TypeText());
    all += operand.labels;
    TakeDiagonals(operand);
  }
  PTERON_EXPECT(operands.size() == inputs.size(),
                "its equation has fewer terms than it has inputs");
  std::string result =
      ExpandEllipsis(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), ellipsis);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) result += label;
  }
  Labelled product = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    product = Contract(product, operands[i], needed);
  }
  SumUnless(product, result);
  PTERON_EXPECT(std::ranges::is_permutation(product.labels, result),
                "its result names an axis twice, or one that no input has");
  return product.InOrder(result);
}

}  // namespace pteron::converter
