#include "converter/import/pt2/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "converter/import/pt2/words.h"

namespace pteron::converter::pt2 {
namespace {

constexpr int64_t kLargestDenominator = 1 << 20;
constexpr double kLargestReal = 0x1p31;
constexpr int64_t kLargestPower = 62;

Expr Truth(Expr x) { return x.range().min >= 0 ? Min(x, 1) : 1 - IsEqual(x, 0); }

// Any other quotient is rounded in a double, so it may only be compared, or rounded to an integer.
bool IsExact(Ratio x) {
  return x.bottom.is_constant() && x.bottom.offset() <= kLargestDenominator &&
         std::has_single_bit(static_cast<uint64_t>(x.bottom.offset()));
}

Ratio Power(Ratio base, Expr exponent) {
  if (!exponent.is_constant() || exponent.offset() < 0 || exponent.offset() > kLargestPower)
    return Ratio::Unknown();
  Ratio product{1};
  for (int64_t i = 0; i < exponent.offset(); ++i)
    product = {product.top * base.top, product.bottom * base.bottom};
  return product;
}

Ratio OfOne(std::string_view function, Ratio x) {
  const auto is = [&](std::string_view names) { return HasWord(names, function); };
  if (is("pos sym_float float Integer Float ToFloat Identity")) return x;
  if (is("neg")) return {-x.top, x.bottom};
  if (is("floor FloorToInt")) return {FloorDiv(x.top, x.bottom)};
  if (is("ceil ceiling CeilToInt")) return {CeilDiv(x.top, x.bottom)};
  if (is("trunc int sym_int TruncToInt TruncToFloat")) return {TruncDiv(x.top, x.bottom)};
  if (is("not sym_not Not")) return {1 - Truth(x.top)};
  if (is("abs Abs") && IsExact(x)) return {Max(x.top, -x.top), x.bottom};
  return Ratio::Unknown();
}

Ratio OfTwo(std::string_view function, Ratio x, Ratio y) {
  const auto is = [&](std::string_view names) { return HasWord(names, function); };
  // Over one denominator.
  const bool is_alike = x.bottom == y.bottom;
  const Expr a = is_alike ? x.top : x.top * y.bottom;
  const Expr b = is_alike ? y.top : y.top * x.bottom;
  const Expr unit = is_alike ? x.bottom : x.bottom * y.bottom;
  if (unit.range().min >= 0) {
    if (is("eq Equality")) return {IsEqual(a, b)};
    if (is("ne Unequality")) return {1 - IsEqual(a, b)};
    if (is("lt StrictLessThan")) return {IsLess(a, b)};
    if (is("le LessThan")) return {1 - IsLess(b, a)};
    if (is("gt StrictGreaterThan")) return {IsLess(b, a)};
    if (is("ge GreaterThan")) return {1 - IsLess(a, b)};
  }
  if (!IsExact(x) || !IsExact(y)) return Ratio::Unknown();
  if (is("add Add")) return {a + b, unit};
  if (is("sub")) return {a - b, unit};
  if (is("mul Mul")) return {x.top * y.top, x.bottom * y.bottom};
  if (is("truediv Rational IntTrueDiv FloatTrueDiv")) return {a, b};
  if (is("floordiv FloorDiv CleanDiv")) return {FloorDiv(a, b)};
  if (is("CeilDiv")) return {CeilDiv(a, b)};
  if (is("mod Mod PythonMod")) return {Mod(a, b), unit};
  if (is("min sym_min Min")) return {Min(a, b), unit};
  if (is("max sym_max Max")) return {Max(a, b), unit};
  if (is("pow Pow PowByNatural FloatPow")) return Power(x, y.whole());
  if (is("lshift")) return {x.whole() * Power({2}, y.whole()).top};
  if (is("rshift")) return {FloorDiv(x.whole(), Power({2}, y.whole()).top)};
  if (is("and And")) return {Min(Truth(a), Truth(b))};
  if (is("or Or")) return {Max(Truth(a), Truth(b))};
  return Ratio::Unknown();
}

}  // namespace

Ratio Ratio::Of(double real) {
  for (int64_t bottom = 1; bottom <= kLargestDenominator; bottom *= 2) {
    const double top = real * static_cast<double>(bottom);
    if (std::fabs(top) <= kLargestReal && top == std::floor(top))
      return {static_cast<int64_t>(top), bottom};
  }
  return Unknown();
}

Ratio Compute(std::string_view function, std::span<const Ratio> operands) {
  if (operands.empty() || !std::ranges::all_of(operands, &Ratio::is_known)) return Ratio::Unknown();
  if (operands.size() == 1) return OfOne(function, operands[0]);
  if (operands.size() == 3 && HasWord("sym_ite Where", function))
    return {Select(Truth(operands[0].top), operands[1].whole(), operands[2].whole())};
  Ratio result = operands[0];
  for (const Ratio& next : operands.subspan(1))
    result = result.is_known() ? OfTwo(function, result, next) : result;
  return result;
}

}  // namespace pteron::converter::pt2
