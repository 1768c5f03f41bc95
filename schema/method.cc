#include "schema/method.h"

#include <algorithm>

namespace pteron::schema {

std::string Operator::FullName() const { return overload.empty() ? name : name + "." + overload; }

int32_t Method::Add(Value value) {
  values.push_back(std::move(value));
  return static_cast<int32_t>(values.size() - 1);
}

int32_t Method::AddOperator(std::string_view full_name) {
  const auto index =
      std::ranges::find(operators, full_name, &Operator::FullName) - operators.begin();
  if (index == std::ssize(operators)) {
    const size_t dot = std::min(full_name.find('.'), full_name.size());
    operators.push_back({std::string(full_name.substr(0, dot)),
                         std::string(full_name.substr(std::min(dot + 1, full_name.size())))});
  }
  return static_cast<int32_t>(index);
}

}  // namespace pteron::schema
