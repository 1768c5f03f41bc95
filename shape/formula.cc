#include "shape/formula.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/status.h"

namespace pteron::shape {
namespace {

class Printer {
 public:
  Printer(std::span<const Formula> formulas, std::span<const std::string> names)
      : formulas_(formulas), names_(names) {}

  // An operation that binds less tightly than `context` gets brackets.
  std::string Print(int64_t index, int context) {
    const Formula& formula = formulas_[index];
    if (--budget_ < 0) return "...";
    switch (formula.operation) {
      case Operation::kConstant:
        return Text(formula.left);
      case Operation::kSymbol:
        return names_[formula.left];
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
  std::span<const std::string> names_;
  int budget_ = 48;
};

}  // namespace

MaybeInt Apply(Operation operation, int64_t left, int64_t right) {
  switch (operation) {
    case Operation::kAdd:
      return CheckedAdd(left, right);
    case Operation::kMul:
      return CheckedMul(left, right);
    case Operation::kFloorDiv:
      return CheckedFloorDiv(left, right);
    case Operation::kMod:
      return CheckedFloorMod(left, right);
    case Operation::kMin:
      return std::min(left, right);
    case Operation::kMax:
      return std::max(left, right);
    case Operation::kBroadcast:
      if (left != right && left != 1 && right != 1) return std::nullopt;
      return left == 1 ? right : left;
    default:
      return std::nullopt;
  }
}

absl::Status CheckFormulas(std::span<const Formula> formulas, size_t symbol_count) {
  for (size_t i = 0; i < formulas.size(); ++i) {
    const auto [operation, left, right] = formulas[i];
    PTERON_REQUIRE(operation >= Operation::kConstant && operation <= Operation::kBroadcast,
                   "formula ", i, " has the unknown operation ", static_cast<int64_t>(operation));
    if (operation == Operation::kSymbol) {
      PTERON_REQUIRE(static_cast<uint64_t>(left) < symbol_count, "formula ", i, " uses symbol ",
                     left, " of ", symbol_count);
    } else if (operation != Operation::kConstant) {
      PTERON_REQUIRE(static_cast<uint64_t>(left) < i && static_cast<uint64_t>(right) < i,
                     "formula ", i, " uses a formula that does not come before it");
    }
  }
  return absl::OkStatus();
}

void EvaluateFormulas(std::span<const Formula> formulas, std::span<const MaybeInt> symbols,
                      std::span<MaybeInt> results) {
  for (size_t i = 0; i < formulas.size(); ++i) {
    const auto [operation, left, right] = formulas[i];
    if (operation == Operation::kConstant) {
      results[i] = left;
    } else if (operation == Operation::kSymbol) {
      results[i] = symbols[left];
    } else {
      const MaybeInt a = results[left];
      const MaybeInt b = results[right];
      results[i] = a && b ? Apply(operation, *a, *b) : std::nullopt;
    }
  }
}

std::string FormulaText(std::span<const Formula> formulas,
                        std::span<const std::string> symbol_names, int64_t index) {
  return Printer(formulas, symbol_names).Print(index, 0);
}

}  // namespace pteron::shape
