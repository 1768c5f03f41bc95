#include <algorithm>
#include <random>
#include <set>

#include "base/cast.h"
#include "base/status.h"
#include "converter/import/arrays/npz.h"
#include "tools/cli/inputs.h"

namespace pteron::cli {
namespace {

using converter::Array;
using converter::ListInputs;

// The sizes that are asked for. One for an axis goes before one for its name.
class Sizes {
 public:
  absl::Status Read(const Signature& signature, const WantedSizes& wanted) {
    std::set<std::string> known;
    for (const TensorSpec& spec : signature.inputs) {
      const auto shape = wanted.shapes.find(spec.name);
      PTERON_REQUIRE(shape == wanted.shapes.end() || shape->second.size() == spec.shape.size(),
                     "--shape: input ", Quoted(spec.name), " is ", Printable(spec.TypeText()),
                     ", so it cannot have the shape ", shape->second);
      for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
        const Dimension& dim = spec.shape[axis];
        const std::string positional = Text(spec.name, "_dim", axis);
        known.insert({positional, dim.is_fixed() ? positional : dim.text});
        auto given = wanted.dims.find(positional);
        if (given == wanted.dims.end() && !dim.is_fixed()) given = wanted.dims.find(dim.text);
        if (given != wanted.dims.end()) PTERON_RETURN_IF_ERROR(Set(spec, axis, given->second.min));
        if (shape != wanted.shapes.end())
          PTERON_RETURN_IF_ERROR(Set(spec, axis, shape->second[axis]));
      }
    }
    for (const auto& [name, range] : wanted.dims) {
      PTERON_REQUIRE(known.contains(name), "--dim: there is no free dimension ", Quoted(name), ": ",
                     ListInputs(signature), "; any can be called INPUT_dimAXIS");
    }
    for (const auto& [name, shape] : wanted.shapes) {
      PTERON_REQUIRE(std::ranges::count(signature.inputs, name, &TensorSpec::name) > 0,
                     "--shape: there is no input ", Quoted(name), ": ", ListInputs(signature));
    }
    return absl::OkStatus();
  }

  // Sizes of one name are alike, unless they are asked not to be.
  int64_t Of(const Dimension& dim, int64_t otherwise) {
    const auto own = by_axis_.find(&dim);
    if (own != by_axis_.end()) return own->second;
    return std::clamp(by_name_.try_emplace(dim.text, otherwise).first->second, dim.min, dim.max);
  }

 private:
  absl::Status Set(const TensorSpec& spec, size_t axis, int64_t size) {
    const Dimension& dim = spec.shape[axis];
    PTERON_REQUIRE(size >= dim.min && size <= dim.max, "input ", Quoted(spec.name), " is ",
                   Printable(spec.TypeText()), ", so its dimension ", axis, " cannot be ", size,
                   dim.is_fixed() ? "" : Text(": it ranges from ", dim.min, " to ", dim.max));
    by_axis_[&dim] = size;
    by_name_.try_emplace(dim.text, size);
    return absl::OkStatus();
  }

  std::map<const Dimension*, int64_t> by_axis_;
  std::map<std::string, int64_t> by_name_;
};

}  // namespace

absl::StatusOr<std::vector<Array>> MakeUpInputs(const Signature& signature,
                                                const WantedSizes& wanted, int attempt) {
  constexpr int64_t kFreeSizes[kInputAttempts / 2] = {128, 1, 224, 256, 512, 32, 8, 4096};
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): every benchmark should see the same inputs
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(0, 1);
  Sizes sizes;
  PTERON_RETURN_IF_ERROR(sizes.Read(signature, wanted));
  std::vector<Array> arrays;
  for (const TensorSpec& spec : signature.inputs) {
    Array& array = arrays.emplace_back(Array{spec.dtype});
    for (const Dimension& dim : spec.shape) {
      const bool is_batch = array.shape.empty() && spec.shape.size() > 1;
      const int64_t wish = is_batch || attempt % 2 == 1 ? 1 : kFreeSizes[attempt / 2];
      const int64_t size =
          array.shape.size() + 1 == spec.shape.size() && !is_batch ? kFreeSizes[attempt / 2] : wish;
      array.shape.push_back(sizes.Of(dim, size));
    }
    const std::optional<int64_t> size = CheckedByteSize(spec.dtype, array.shape);
    PTERON_REQUIRE(size && *size <= kMostBytes, "input ", Quoted(spec.name),
                   " is too large to make up; give it with -i");
    array.bytes.resize(*size);
    for (int64_t i = 0; IsArithmetic(spec.dtype) && i < array.view().element_count(); ++i) {
      // Ones make a full mask, and zeros are always valid indices.
      const float value = IsFloating(spec.dtype) ? uniform(random) : float(attempt % 2 == 0);
      StoreAs(spec.dtype, array.bytes.data(), i, value);
    }
  }
  return arrays;
}

}  // namespace pteron::cli
