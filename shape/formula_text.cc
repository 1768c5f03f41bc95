#include "shape/formula_text.h"

#include "base/text.h"

namespace pteron::shape {
namespace {

class FormulaPrinter {
 public:
  FormulaPrinter(std::span<const Formula> formulas, SymbolNames names)
      : formulas_(formulas), names_(names) {}

  // An operation that binds less tightly than `context` gets brackets.
  std::string Print(int64_t index, int context) {
    const Formula& formula = formulas_[index];
    if (--budget_ < 0) return "...";
    switch (formula.operation) {
      case Operation::kConstant:
        return Text(formula.left);
      case Operation::kSymbol:
        return std::string(names_(formula.left));
      case Operation::kAdd:
        return Infix(formula, " + ", 1, context);
      case Operation::kMul:
        return Infix(formula, "*", 2, context);
      case Operation::kFloorDiv:
        return Infix(formula, "//", 2, context);
      case Operation::kMod:
        return Infix(formula, "%", 2, context);
      case Operation::kMin:
        return "min(" + Infix(formula, ", ", 0, 0) + ")";
      case Operation::kMax:
        return "max(" + Infix(formula, ", ", 0, 0) + ")";
      case Operation::kBroadcast:
        break;
    }
    return "broadcast(" + Infix(formula, ", ", 0, 0) + ")";
  }

 private:
  std::string Infix(const Formula& formula, std::string_view sign, int binding, int context) {
    const std::string left = Print(formula.left, binding);
    const std::string right = Print(formula.right, binding + 1);
    const std::string text = sign == " + " && right.starts_with('-')
                                 ? Text(left, " - ", right.substr(right.starts_with("-1*") ? 3 : 1))
                                 : Text(left, sign, right);
    return binding < context ? Text("(", text, ")") : text;
  }

  std::span<const Formula> formulas_;
  SymbolNames names_;
  int budget_ = 48;
};

}  // namespace

std::string FormulaText(std::span<const Formula> formulas, SymbolNames names, int64_t index) {
  return FormulaPrinter(formulas, names).Print(index, 0);
}

}  // namespace pteron::shape
