#include "tools/cli/flag_values.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "cord/os/paths.h"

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

std::optional<MetadataValue> ScalarOf(const nlohmann::json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<int64_t>() < 0) return std::nullopt;
  if (json.is_number()) return json.get<int64_t>();
  return std::nullopt;
}

std::vector<MetadataValue> ValuesOf(const std::string& text) {
  // Digits that overflow an integer stay text, where JSON would round them.
  const bool is_integer = text.find_first_not_of("-0123456789") == std::string::npos;
  const auto json = nlohmann::json::parse(text, nullptr, false);
  if (json.is_object() || json.is_null() || json.is_discarded() ||
      (is_integer && json.is_number_float()))
    return {text};
  std::vector<MetadataValue> values;
  for (const nlohmann::json& item : json) {
    const std::optional<MetadataValue> value = ScalarOf(item);
    if (!value) return {text};
    values.push_back(*value);
  }
  return values;
}

}  // namespace

std::pair<std::string, std::string> SplitNamedPath(const std::string& text) {
  const size_t first = text.find('=', 1);
  if (first == std::string::npos || os::Exists(text)) return {"", text};
  size_t at = first;
  while (at != std::string::npos && !os::Exists(text.substr(at + 1))) at = text.find('=', at + 1);
  if (at == std::string::npos) at = first;
  return {text.substr(0, at), text.substr(at + 1)};
}

absl::Status SetModels(const std::vector<std::string>& arguments, std::string& path,
                       std::vector<MethodSource>& methods) {
  for (const std::string& argument : arguments) {
    const auto [name, file] = SplitNamedPath(argument);
    PTERON_REQUIRE(!file.empty(), name.empty() ? "it is empty" : Quoted(argument) + " has no path");
    if (name.empty()) {
      PTERON_REQUIRE(arguments.size() == 1, "each of several models needs a name for its method, ",
                     "as in ", Quoted("NAME=" + file));
      path = file;
    } else {
      PTERON_REQUIRE(std::ranges::count(methods, name, &MethodSource::name) == 0, Quoted(name),
                     " is given twice");
      methods.push_back({name, file});
    }
  }
  return absl::OkStatus();
}

absl::Status AddAttachment(const std::string& text, std::map<std::string, Source>& attachments) {
  const auto [name, path] = SplitNamedPath(text);
  PTERON_REQUIRE(!name.empty() && !path.empty(), "expected NAME=FILE, not ", Quoted(text));
  PTERON_REQUIRE(attachments.emplace(name, path).second, Quoted(name), " is given twice");
  return absl::OkStatus();
}

absl::Status AddDim(const std::string& text, std::map<std::string, DimRange>& dims) {
  const std::optional<NamedSizes> dim = ParseNamedSizes(text, ':');
  PTERON_REQUIRE(dim && (dim->sizes.size() == 1 || dim->sizes.size() == 2),
                 "expected NAME=N or NAME=MIN:MAX, not ", Quoted(text));
  const DimRange range{dim->sizes.front(), dim->sizes.back()};
  PTERON_REQUIRE(range.min <= range.max, "MIN is above MAX in ", Quoted(text));
  PTERON_REQUIRE(dims.emplace(dim->name, range).second, Quoted(dim->name), " is given twice");
  return absl::OkStatus();
}

absl::Status AddShape(const std::string& text,
                      std::map<std::string, std::vector<int64_t>>& shapes) {
  const std::optional<NamedSizes> shape = ParseNamedSizes(text, ',');
  PTERON_REQUIRE(shape, "expected a name and sizes, as in INPUT=1,3,224,224, not ", Quoted(text));
  PTERON_REQUIRE(shapes.emplace(shape->name, shape->sizes).second, Quoted(shape->name),
                 " is given twice");
  return absl::OkStatus();
}

absl::Status AddState(const std::string& text, ConvertOptions& options) {
  const size_t equals = text.find('=');
  PTERON_REQUIRE(equals != std::string::npos && equals > 0 && equals + 1 < text.size(),
                 "expected OUTPUT=INPUT, as in 'present.*=past_key_values.*', not ", Quoted(text));
  options.states.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  return absl::OkStatus();
}

absl::Status SetTolerance(const std::string& text, double& tolerance) {
  PTERON_REQUIRE(absl::SimpleAtod(text, &tolerance) && std::isfinite(tolerance) && tolerance >= 0,
                 "expected a number such as 0.01 or 1e-4, not ", Quoted(text));
  return absl::OkStatus();
}

absl::Status SetCacheType(const std::string& text, ConvertOptions& options) {
  PTERON_REQUIRE(text == "fp32" || text == "fp16", "expected fp32 or fp16, not ", Quoted(text));
  options.cache_dtype = text == "fp32" ? DType::kFloat32 : DType::kFloat16;
  return absl::OkStatus();
}

absl::Status SetBackend(const std::string& text, ConvertOptions& options) {
  const std::map<std::string, Backend> backends = {{"native", Backend::kNative},
                                                   {"xnnpack", Backend::kXnnpack},
                                                   {"portable", Backend::kPortable}};
  PTERON_REQUIRE(backends.contains(text), "expected native, xnnpack or portable, not ",
                 Quoted(text));
  options.backend = backends.at(text);
  return absl::OkStatus();
}

absl::Status SetQuantization(const std::string& text, ConvertOptions& options) {
  const std::map<std::string, Quantization> formats = {{"fp16", Quantization::kFloat16},
                                                       {"bf16", Quantization::kBFloat16},
                                                       {"int8", Quantization::kInt8},
                                                       {"int4", Quantization::kInt4}};
  PTERON_REQUIRE(formats.contains(text), "expected fp16, bf16, int8 or int4, not ", Quoted(text));
  options.quantize = formats.at(text);
  return absl::OkStatus();
}

absl::Status AddMetadata(const std::string& text, Metadata& metadata) {
  const size_t equals = text.find('=');
  PTERON_REQUIRE(equals != std::string::npos && equals > 0, "expected KEY=VALUE, not ",
                 Quoted(text));
  const std::string key = text.substr(0, equals);
  PTERON_REQUIRE(metadata.emplace(key, ValuesOf(text.substr(equals + 1))).second, Quoted(key),
                 " is given twice");
  return absl::OkStatus();
}

}  // namespace pteron::cli
