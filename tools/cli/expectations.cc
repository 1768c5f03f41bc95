#include "tools/cli/expectations.h"

#include <algorithm>
#include <cmath>

#include "base/cast.h"
#include "base/status.h"
#include "tools/cli/terminal.h"
#include "tools/table.h"
#include "tools/tensor_summary.h"

namespace pteron::cli {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A tensor as a run of real numbers: a complex one has two for each element.
struct Numbers {
  explicit Numbers(const TensorView& tensor)
      : dtype(RealPartOf(tensor.dtype)),
        parts(IsComplex(tensor.dtype) ? 2 : 1),
        count(parts * tensor.element_count()),
        data(tensor.data) {}

  double operator[](int64_t index) const { return LoadAs<double>(dtype, data, index); }
  std::string TextAt(int64_t index) const {
    const void* const element = static_cast<const std::byte*>(data) + index * ElementSize(dtype);
    const std::string list = tools::ListElements({dtype, {}, element}, 1);
    return list.substr(1, list.size() - 2);
  }

  DType dtype;
  int64_t parts;
  int64_t count;
  const void* data;
};

double ErrorAt(const Numbers& given, const Numbers& wanted, int64_t index) {
  const double a = given[index];
  const double b = wanted[index];
  if (a != b && !(std::isnan(a) && std::isnan(b)))
    return std::isnan(a - b) ? kInfinity : std::abs(a - b);
  if (!IsInteger(given.dtype) || !IsInteger(wanted.dtype)) return 0;
  // Large integers may differ by less than a double can tell.
  const auto difference = static_cast<int64_t>(LoadAs<uint64_t>(given.dtype, given.data, index) -
                                               LoadAs<uint64_t>(wanted.dtype, wanted.data, index));
  return std::abs(static_cast<double>(difference));
}

std::vector<int64_t> CoordinatesOf(int64_t index, std::span<const int64_t> shape) {
  std::vector<int64_t> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    coordinates[axis] = index % shape[axis];
  return coordinates;
}

struct Finding {
  bool is_off = false;
  std::string text;
};

Finding Compare(const TensorView& output, const TensorView& expected, double tolerance) {
  const Numbers given(output);
  const Numbers wanted(expected);
  if (!std::ranges::equal(output.shape, expected.shape) || given.parts != wanted.parts ||
      !IsArithmetic(given.dtype) || IsFloating(given.dtype) != IsFloating(wanted.dtype))
    return {true, Text("expected ", expected.dtype, expected.shape)};
  double scale = 0;
  for (int64_t i = 0; i < wanted.count; ++i) {
    if (std::isfinite(wanted[i])) scale = std::max(scale, std::abs(wanted[i]));
  }
  const double limit = IsFloating(given.dtype) ? tolerance * (scale > 0 ? scale : 1) : 0;
  double largest = 0;
  int64_t worst = 0;
  int64_t beyond = 0;
  for (int64_t i = 0; i < given.count; ++i) {
    const double error = ErrorAt(given, wanted, i);
    beyond += error > limit || error == kInfinity ? 1 : 0;
    if (error > largest) std::tie(largest, worst) = std::pair(error, i);
  }
  std::string text = Text("largest error ", largest);
  if (largest > 0 && scale > 0 && IsFloating(given.dtype))
    text += Text(", or ", largest / scale, " of the largest value");
  if (beyond == 0) return {false, text};
  return {true, Text(text, "; at ", CoordinatesOf(worst / given.parts, output.shape), " it is ",
                     given.TextAt(worst), ", not ", wanted.TextAt(worst), "; ", beyond, " of ",
                     given.count, " off")};
}

}  // namespace

absl::StatusOr<Expectations> ReadExpectations(const std::string& path, const Signature& signature) {
  PTERON_ASSIGN_OR_RETURN(ArraySet set, ReadArrays(path, signature, Role::kOutput));
  if (set.lone) {
    PTERON_REQUIRE(signature.outputs.size() == 1, Printable(path), ": it holds one array, but ",
                   ListTensors(signature, Role::kOutput), "; give a .npz file with their names");
    return Expectations{std::move(set.lone)};
  }
  PTERON_REQUIRE(
      std::ranges::any_of(set.by_position, [](const auto& array) { return array.has_value(); }),
      Printable(path), ": it holds no output: ", ListTensors(signature, Role::kOutput));
  return std::move(set.by_position);
}

bool CheckOutputs(std::span<const TensorView> outputs, const Signature& signature,
                  const Expectations& expected, double tolerance) {
  tools::Table table("llll");
  bool all_agree = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<GivenArray>& wanted = expected[i];
    const Finding finding = wanted ? Compare(outputs[i], wanted->array.view(), tolerance)
                                   : Finding{false, "nothing is expected of it"};
    all_agree &= !finding.is_off;
    table.Add({finding.is_off ? "OFF" : (wanted ? "ok" : "-"), signature.outputs[i].name,
               Text(outputs[i].dtype, outputs[i].shape), finding.text});
  }
  Print(table.Render(0));
  return all_agree;
}

}  // namespace pteron::cli
