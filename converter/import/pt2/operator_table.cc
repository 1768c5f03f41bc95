#include "converter/import/pt2/operator_table.h"

#include "converter/import/pt2/words.h"

namespace pteron::converter::pt2 {
namespace {

using Table = std::map<std::string_view, const Operator*, std::less<>>;

// Other names of an operator, and its own.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"absolute", "abs"},
    {"arccos", "acos"},
    {"arccosh", "acosh"},
    {"arcsin", "asin"},
    {"arcsinh", "asinh"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arctanh", "atanh"},
    {"__and__", "bitwise_and"},
    {"__or__", "bitwise_or"},
    {"__xor__", "bitwise_xor"},
    {"__lshift__", "bitwise_left_shift"},
    {"__rshift__", "bitwise_right_shift"},
    {"clip", "clamp"},
    {"divide true_divide", "div"},
    {"fix", "trunc"},
    {"greater", "gt"},
    {"greater_equal", "ge"},
    {"less", "lt"},
    {"less_equal", "le"},
    {"not_equal", "ne"},
    {"multiply", "mul"},
    {"negative", "neg"},
    {"sgn", "sign"},
    {"subtract", "sub"},
    {"special_expit", "sigmoid"},
    {"det", "linalg_det"},
    {"_unsafe_index", "index"},
    {"_index_put_impl _unsafe_index_put", "index_put"}};

constexpr Operator kByKernel{"", CallKernel};

Table TableOf(std::initializer_list<OperatorList> lists) {
  Table table;
  for (const OperatorList list : lists) {
    for (const Operator& row : list) {
      for (const std::string_view name : WordsOf(row.names)) table[name] = &row;
    }
  }
  return table;
}

const Operator* RowOf(const Table& table, std::string_view name) {
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

Target Named(std::string name) {
  static const Table kRows =
      TableOf({AttentionOperators(), ComplexOperators(), ControlOperators(), CreationOperators(),
               ElementwiseOperators(), IndexOperators(), LayerOperators(), NumberOperators(),
               ProductOperators(), QuantizedOperators(), RecurrentOperators(), ReductionOperators(),
               ResampleOperators(), ShapeOperators(), ViewOperators(), WindowOperators()});
  static const Table kComplexForms = TableOf({ComplexForms()});
  for (const auto& [others, own] : kSynonyms) {
    if (HasWord(others, name)) name = own;
  }
  if (constexpr std::string_view kSpecial = "special_"; name.starts_with(kSpecial))
    name.erase(0, kSpecial.size());
  const Operator* row = RowOf(kRows, name);
  if (row == nullptr && HasKernel(name)) row = &kByKernel;
  return {row, RowOf(kComplexForms, name), name};
}

}  // namespace

Target FindTarget(std::string_view target) {
  // The one overload that is another operator.
  if (target == "aten.view.dtype" || target == "aten.view_copy.dtype") return Named("view_dtype");
  // Python's own functions have no overload.
  if (std::ranges::count(target, '.') > 1) target = target.substr(0, target.rfind('.'));
  if (constexpr std::string_view kAten = "aten."; target.starts_with(kAten))
    target.remove_prefix(kAten.size());
  const auto without = [&](size_t letters) {
    return Named(std::string(target.substr(0, target.size() - letters)));
  };
  if (constexpr std::string_view kCopy = "_copy"; target.ends_with(kCopy)) {
    Target viewed = without(kCopy.size());
    viewed.is_copy = true;
    if (viewed.row != nullptr && viewed.row->use == Use::kViews) return viewed;
  }
  Target found = without(0);
  if (found.row != nullptr || !target.ends_with('_')) return found;
  found = target.starts_with("__i") ? Named(Text("__", target.substr(3))) : without(1);
  // A view in place only changes how the tensor is seen from then on, under its new name.
  found.is_in_place = found.row != nullptr && found.row->use < Use::kViews;
  return found;
}

}  // namespace pteron::converter::pt2
