#include "schema/method.h"

#include <numeric>

namespace pteron::schema {

std::string Operator::FullName() const { return overload.empty() ? name : name + "." + overload; }

std::vector<uint8_t> ContiguousDimOrder(size_t rank) {
  std::vector<uint8_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace pteron::schema
