#include "converter/import/pt2/formula.h"

#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "converter/core/error.h"
#include "converter/import/pt2/arithmetic.h"

namespace pteron::converter::pt2 {
namespace {

constexpr size_t kLongestFormula = 1 << 16;
constexpr int kDeepestFormula = 100;
constexpr int64_t kLargestExpression = 1 << 16;

struct Infix {
  std::string_view sign;
  std::string_view function;
  int level;  // a higher one binds more tightly
};
constexpr int kComparison = 3;
constexpr int kPower = 7;
// A sign comes before those that it starts with.
constexpr Infix kInfixes[] = {
    {"or ", "or", 0}, {"and ", "and", 1},    {"==", "eq", 3}, {"!=", "ne", 3}, {"<=", "le", 3},
    {">=", "ge", 3},  {"<", "lt", 3},        {">", "gt", 3},  {"+", "add", 4}, {"-", "sub", 4},
    {"**", "pow", 7}, {"//", "floordiv", 5}, {"*", "mul", 5}, {"%", "mod", 5}, {"/", "truediv", 5}};

bool IsNamePart(char letter) { return absl::ascii_isalnum(letter) || letter == '_'; }

Ratio NumberOf(std::string_view text) {
  const absl::string_view digits(text.data(), text.size());
  if (int64_t integer = 0; absl::SimpleAtoi(digits, &integer)) return {integer};
  double real = 0;
  return absl::SimpleAtod(digits, &real) ? Ratio::Of(real) : Ratio::Unknown();
}

class Parser {
 public:
  Parser(std::string_view text, SymbolValues values, bool is_guard)
      : text_(text), rest_(text), values_(values), is_lenient_(is_guard) {}

  Expr Whole() {
    if (text_.size() > kLongestFormula)
      Refuse("a formula has ", text_.size(), " letters, above the limit of ", kLongestFormula);
    const Ratio result = Expression(0).value;
    if (!rest_.empty()) Malformed();
    return result.whole();
  }

 private:
  struct Term {
    Ratio value;
    bool is_phase = false;  // the remainder of a division by a constant
  };

  [[noreturn]] void Malformed() const {
    Fail("the formula ", Quoted(text_), " is malformed at its letter ",
         text_.size() - rest_.size());
  }

  bool Sees(std::string_view sign) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return rest_.starts_with(sign);
  }

  bool Skips(std::string_view sign) {
    if (!Sees(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  void Expect(std::string_view sign) {
    if (!Skips(sign)) Malformed();
  }

  std::string_view TakeWhile(bool (*belongs)(char)) {
    const std::string_view part =
        rest_.substr(0, std::ranges::find_if_not(rest_, belongs) - rest_.begin());
    rest_.remove_prefix(part.size());
    return part;
  }

  std::string_view String() {
    Expect("'");
    const std::string_view text = TakeWhile([](char letter) { return letter != '\''; });
    Expect("'");
    return text;
  }

  Term Apply(std::string_view function, std::span<const Ratio> operands) const {
    const Ratio result = Compute(function, operands);
    if (result.is_known() && result.top.size() + result.bottom.size() > kLargestExpression)
      Refuse("the formula ", Quoted(text_), " grows beyond the limit of ", kLargestExpression,
             " terms");
    return {result, function == "mod" && operands.back().top.is_constant()};
  }

  // As in x != 1, x > 1, and x < x * y.
  static bool OnlyRulesOutOne(std::string_view function, const Term& left, const Term& right) {
    if (function == "eq" || left.is_phase || right.is_phase) return false;
    const bool descends = function == "gt" || function == "ge";
    Expr less = (descends ? right : left).value.whole();
    Expr more = (descends ? left : right).value.whole();
    if (!less.is_defined() || !more.is_defined()) return false;
    if (function == "ne" && less.size() > more.size()) std::swap(less, more);
    if (function == "ne" && more.is_constant()) std::swap(less, more);
    if (!less.is_constant()) return !more.is_constant() && Mod(more, less) == 0;
    const int64_t most = function == "ge" || function == "le" ? 2 : 1;
    return !more.is_constant() && less.offset() >= 0 && less.offset() <= most;
  }

  Term Expression(int level) {
    if (++depth_ > kDeepestFormula)
      Refuse("a formula is nested deeper than the limit of ", kDeepestFormula);
    Term left = Prefixed();
    std::optional<Term> compared;  // in a chain such as a < b < c, the last b
    for (;;) {
      const Infix* const infix =
          std::ranges::find_if(kInfixes, [&](const Infix& each) { return Sees(each.sign); });
      if (infix == std::end(kInfixes) || infix->level < level) break;
      Expect(infix->sign);
      const Term right = Expression(std::min(infix->level + 1, kPower));
      if (infix->level != kComparison) {
        left = Apply(infix->function, {{left.value, right.value}});
        continue;
      }
      const Term first = compared.value_or(left);
      const Term truth = is_lenient_ && OnlyRulesOutOne(infix->function, first, right)
                             ? Term{{1}}
                             : Apply(infix->function, {{first.value, right.value}});
      left = compared ? Apply("and", {{left.value, truth.value}}) : truth;
      compared = right;
    }
    --depth_;
    return left;
  }

  Term Prefixed() {
    if (Skips("-")) return Apply("neg", {{Expression(kPower).value}});
    if (Skips("not ")) {
      const bool was_lenient = std::exchange(is_lenient_, false);
      const Ratio operand = Expression(kComparison).value;
      is_lenient_ = was_lenient;
      return Apply("not", {{operand}});
    }
    if (Skips("(")) {
      const Term inner = Expression(0);
      Expect(")");
      return inner;
    }
    if (Sees("'")) return {NumberOf(String())};
    if (Sees("L[")) return {{values_(Source())}};
    const std::string_view word =
        TakeWhile([](char letter) { return IsNamePart(letter) || letter == '.'; });
    if (word.empty()) Malformed();
    if (absl::ascii_isdigit(word[0])) return {NumberOf(word)};
    if (Skips("(")) return Call(word.substr(word.rfind('.') + 1));
    if (word == "True" || word == "False") return {{word == "True" ? 1 : 0}};
    return {{values_(std::string(word))}};
  }

  Term Call(std::string_view function) {
    std::vector<Ratio> operands;
    if (function == "Symbol") {
      operands.push_back({values_(std::string(String()))});
      function = "Identity";
      Skips(",");
    }
    for (; !Skips(")"); Skips(",")) {
      const std::string_view start = rest_;
      const bool is_keyword = !TakeWhile(IsNamePart).empty() && !Sees("==") && Skips("=");
      if (!is_keyword) rest_ = start;
      const Ratio operand = Expression(0).value;
      if (!is_keyword) operands.push_back(operand);
    }
    return Apply(function, operands);
  }

  // L['batch']['image'].size()[2] as "batch_image_dim2", which is how the graph names that input.
  std::string Source() {
    Expect("L");
    std::string name;
    while (Sees("[") || Sees(".")) {
      if (Skips(".size()[")) {
        name += Text("_dim", TakeWhile(IsNamePart));
        Expect("]");
      } else if (Skips(".")) {
        name += Text("_", TakeWhile(IsNamePart), Skips("()") ? "()" : "");
      } else {
        Expect("[");
        name += Text("_", Sees("'") ? String() : TakeWhile(IsNamePart));
        Expect("]");
      }
    }
    for (char& letter : name) letter = IsNamePart(letter) ? absl::ascii_tolower(letter) : '_';
    constexpr std::string_view kKeywords = "_kwargs_";
    return name.substr(name.starts_with(kKeywords) ? kKeywords.size() : 1);
  }

  std::string_view text_;
  std::string_view rest_;
  SymbolValues values_;
  bool is_lenient_;
  int depth_ = 0;
};

}  // namespace

Expr Evaluate(std::string_view formula, SymbolValues values) {
  return Parser(formula, values, false).Whole();
}

Expr EvaluateGuard(std::string_view guard, SymbolValues values) {
  return Parser(guard, values, true).Whole();
}

std::string_view SymbolOf(std::string_view formula) {
  constexpr std::string_view kStart = "Symbol('";
  if (!formula.starts_with(kStart)) return {};
  formula.remove_prefix(kStart.size());
  return formula.substr(0, formula.find('\''));
}

}  // namespace pteron::converter::pt2
