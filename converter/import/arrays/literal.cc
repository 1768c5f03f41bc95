#include "converter/import/arrays/literal.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/cast.h"
#include "base/status.h"

namespace pteron::converter {
namespace {

using nlohmann::json;

json Parse(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  json value = json::parse(lower, nullptr, false);
  if (value.is_discarded() && lower.find(',') != std::string::npos)
    value = json::parse("[" + lower + "]", nullptr, false);
  return value;
}

bool IsTensor(const json& value) {
  return value.is_array() || value.is_number() || value.is_boolean();
}

template <typename T>
absl::Status AppendAs(T number, Array& array) {
  const auto bytes = CopyAs({kDTypeOf<T>, {}, &number}, array.dtype);
  PTERON_REQUIRE(bytes.ok(), number, " does not fit in ", array.dtype);
  array.bytes.insert(array.bytes.end(), bytes->begin(), bytes->end());
  return absl::OkStatus();
}

absl::Status AppendElement(const json& item, Array& array) {
  PTERON_REQUIRE(item.is_number() || item.is_boolean(), "it holds something that is not a number");
  const double real = item.is_boolean() ? (item.get<bool>() ? 1 : 0) : item.get<double>();
  if (IsFloating(array.dtype)) return AppendAs(real, array);
  if (array.dtype == DType::kBool) {
    PTERON_REQUIRE(real == 0 || real == 1, real, " is neither true nor false");
    array.bytes.push_back(std::byte{real != 0});
    return absl::OkStatus();
  }
  PTERON_REQUIRE(!item.is_number_float(), real, " is not written as an integer that fits in ",
                 array.dtype);
  if (item.is_number_unsigned()) return AppendAs(item.get<uint64_t>(), array);
  return AppendAs(item.is_boolean() ? static_cast<int64_t>(real) : item.get<int64_t>(), array);
}

absl::Status AppendElements(const json& value, size_t depth, Array& array) {
  const bool is_element = depth == array.shape.size();
  PTERON_REQUIRE(
      value.is_array() != is_element && (is_element || std::ssize(value) == array.shape[depth]),
      "its lists differ in length or depth");
  if (is_element) return AppendElement(value, array);
  for (const json& item : value) PTERON_RETURN_IF_ERROR(AppendElements(item, depth + 1, array));
  return absl::OkStatus();
}

}  // namespace

bool IsLiteral(std::string_view text) { return IsTensor(Parse(text)); }

absl::StatusOr<Array> ParseLiteral(std::string_view text, const TensorSpec& spec) {
  const json value = Parse(text);
  PTERON_REQUIRE(IsTensor(value), "it is not a number, true, false or a [list] of those");
  Array array{spec.dtype};
  for (const json* first = &value; first->is_array(); first = &first->front()) {
    array.shape.push_back(std::ssize(*first));
    PTERON_REQUIRE(array.shape.size() <= spec.shape.size(), "it has more dimensions than ",
                   Printable(spec.TypeText()));
    if (first->empty()) break;
  }
  PTERON_RETURN_IF_ERROR(AppendElements(value, 0, array));
  array.shape.insert(array.shape.begin(), spec.shape.size() - array.shape.size(), 1);
  return array;
}

}  // namespace pteron::converter
