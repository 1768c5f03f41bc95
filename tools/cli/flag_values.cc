#include "tools/cli/flag_values.h"

#include <charconv>

#include "base/status.h"

namespace pteron::cli {
namespace {

struct NamedSizes {
  std::string name;
  std::vector<int64_t> sizes;
};

std::optional<NamedSizes> ParseNamedSizes(const std::string& text, char separator) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) return std::nullopt;
  NamedSizes result{text.substr(0, equals)};
  const char* const end = text.data() + text.size();
  const char* at = text.data() + equals + 1;
  while (at != end) {
    if (!result.sizes.empty() && *at++ != separator) return std::nullopt;
    const auto [next, error] = std::from_chars(at, end, result.sizes.emplace_back());
    if (error != std::errc() || result.sizes.back() < 0) return std::nullopt;
    at = next;
  }
  return result;
}

}  // namespace

absl::Status AddDim(const std::string& text, ConvertOptions& options) {
  const std::optional<NamedSizes> dim = ParseNamedSizes(text, ':');
  PTERON_REQUIRE(dim && (dim->sizes.size() == 1 || dim->sizes.size() == 2),
                 "expected NAME=N or NAME=MIN:MAX, not ", Quoted(text));
  const DimRange range{dim->sizes.front(), dim->sizes.back()};
  PTERON_REQUIRE(range.min <= range.max, "MIN is above MAX in ", Quoted(text));
  PTERON_REQUIRE(options.dims.emplace(dim->name, range).second, Quoted(dim->name),
                 " is given twice");
  return absl::OkStatus();
}

absl::Status AddShape(const std::string& text, ConvertOptions& options) {
  const std::optional<NamedSizes> shape = ParseNamedSizes(text, ',');
  PTERON_REQUIRE(shape, "expected a name and sizes, as in INPUT=1,3,224,224, not ", Quoted(text));
  PTERON_REQUIRE(options.shapes.emplace(shape->name, shape->sizes).second, Quoted(shape->name),
                 " is given twice");
  return absl::OkStatus();
}

}  // namespace pteron::cli
