// Finding the distinct rows of a matrix, by sorting their positions.
#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>

#include "base/cast.h"
#include "kernels/core/table.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// NaNs are equal, and come last.
template <typename T>
std::weak_ordering CompareElements(T a, T b) {
  if (a < b) return std::weak_ordering::less;
  if (b < a) return std::weak_ordering::greater;
  return std::isnan(a) <=> std::isnan(b);
}

// T has 8 bytes, and holds every value of the input's dtype.
template <typename T>
void FindDistinct(Call& call, const Args<native::UniqueRows>& args) {
  const int64_t rows = args.input.shape[0];
  const int64_t width = args.input.shape[1];
  const std::span order(call.shared_scratch<int64_t>(), rows);
  T* const values = reinterpret_cast<T*>(order.data() + rows);
  CastElements(args.input.dtype, args.input.data, kDTypeOf<T>, values, rows * width);
  const auto compare = [&](int64_t a, int64_t b) {
    return std::lexicographical_compare_three_way(values + a * width, values + (a + 1) * width,
                                                  values + b * width, values + (b + 1) * width,
                                                  CompareElements<T>);
  };
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    const std::weak_ordering ordering = compare(a, b);
    return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
  });

  auto* const firsts = call.output(0).as<int64_t>();
  auto* const groups = call.output(1).as<int64_t>();
  auto* const counts = call.output(2).as<int64_t>();
  std::fill_n(firsts, rows, 0);
  std::fill_n(counts, rows, 0);
  int64_t found = 0;
  for (const int64_t row : order) {
    if (found == 0 || std::is_neq(compare(firsts[found - 1], row))) firsts[found++] = row;
    groups[row] = found - 1;
  }
  if (!args.sorted) {
    const std::span renumbered = order;
    std::sort(firsts, firsts + found);
    for (int64_t group = 0; group < found; ++group) renumbered[groups[firsts[group]]] = group;
    for (int64_t row = 0; row < rows; ++row) groups[row] = renumbered[groups[row]];
  }
  for (int64_t row = 0; row < rows; ++row) ++counts[groups[row]];
  *call.output(3).as<int64_t>() = found;
}

absl::Status UniqueRows(Call& call, const Args<native::UniqueRows>& args) {
  const Tensor& x = args.input;
  PTERON_REQUIRE(x.rank() == 2, "it takes a matrix, not ", x.shape);
  if (call.planning()) {
    for (const size_t i : {1, 2})
      PTERON_RETURN_IF_ERROR(call.DeclareOutput(i, DType::kInt64, {x.shape[0]}));
    PTERON_RETURN_IF_ERROR(call.DeclareOutput(3, DType::kInt64, {}));
    return call.Declare(DType::kInt64, {x.shape[0]},
                        {.shared = (x.shape[0] + x.element_count()) * 8});
  }
  if (IsFloating(x.dtype)) {
    FindDistinct<double>(call, args);
  } else if (x.dtype == DType::kUInt64) {
    FindDistinct<uint64_t>(call, args);
  } else {
    FindDistinct<int64_t>(call, args);
  }
  return absl::OkStatus();
}

constexpr Kernel kUniqueKernels[] = {PTERON_KERNEL(native::kUniqueRows, UniqueRows(call, args))};

}  // namespace

KernelList UniqueKernels() { return {kLinked<kUniqueKernels>}; }

}  // namespace pteron::kernels
