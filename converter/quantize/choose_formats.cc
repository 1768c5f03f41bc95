#include "converter/quantize/choose_formats.h"

#include <cmath>

#include "converter/graph/constant_parts.h"
#include "converter/graph/integer_ops.h"
#include "converter/quantize/glob.h"

namespace pteron::converter {
namespace {

constexpr int64_t kDefaultGroup = 32;
constexpr int64_t kFewestElements = 1024;
// With fewer rows or columns, padding and scales take what rounding saves.
constexpr int64_t kLeastSize = 8;
constexpr int64_t kLeastDepthOf4Bits = 32;
// The smallest tables stay at 8 bits, while together they are at most this share of the weights.
// Those of positions and types are added to every token, and cost next to nothing.
constexpr int64_t kMinorTablesOneIn = 32;

constexpr float kLargestHalf = 65504;
constexpr float kLeastNormalHalf = 0x1p-14F;
// Rounding may take a larger weight to infinity.
constexpr float kLargestWeight = 0x1p120F;

// Empty if there is none. No value enters it.
std::string ReasonToLeave(const Weight& weight, const ConvertOptions& options, bool fixed_grids) {
  const auto matches = [&](const std::string& pattern) {
    return Matches(pattern, weight.value->sources) || Matches(pattern, {{weight.Name()}});
  };
  if (std::ranges::any_of(options.keep, matches)) return "kept by --keep";
  if (const Encoding* encoding = EncodingOf(weight.value)) {
    if (encoding->is_integer()) return "already quantised";
    if (!HasScales(options.quantize)) return "already 16 bits";
  }
  if (weight.layers.empty()) return "not the weights of a product or an embedding";
  if (weight.has_other_readers) return "also read by an operator that needs float32";
  if (options.backend == Backend::kXnnpack && options.quantize == Quantization::kBFloat16)
    return "XNNPACK has no bfloat16";
  const Shape matrix = weight.MatrixShape();
  const Layer& first = weight.layers[0];
  // However small, a convolution in float32 would break the chain of 8-bit layers.
  if (fixed_grids && first.is_plain_product() && !first.node->Is(native::kLinear) &&
      matrix.element_count() > 0)
    return "";
  if (weight.is_depthwise()) return "depthwise, which only int8 with --calibrate speeds up";
  const bool is_small = matrix.element_count() < kFewestElements || matrix[0] < kLeastSize ||
                        (matrix[1] < kLeastSize && HasScales(options.quantize));
  return is_small ? "too small to gain" : "";
}

// Empty if there is none.
std::string ReasonFor8Bits(const Weight& weight, const ConvertOptions& options) {
  const int64_t depth = weight.MatrixShape()[1];
  if (depth < kLeastDepthOf4Bits) return "too shallow to gain from 4 bits";
  if (options.backend != Backend::kXnnpack) return "";
  if (weight.layers[0].node->Is(native::kConvolution)) return "XNNPACK has no 4-bit convolution";
  return depth % weight.group != 0 ? "stock ExecuTorch needs whole groups" : "";
}

void Use8Bits(Weight& weight, std::string reason) {
  weight.format = Quantization::kInt8;
  weight.reason = std::move(reason);
  weight.levels = {};
  weight.group = 0;
}

void ChooseByShape(Weight& weight, const ConvertOptions& options, bool fixed_grids) {
  weight.reason = ReasonToLeave(weight, options, fixed_grids);
  if (!weight.reason.empty()) return;
  weight.format = options.quantize;
  if (weight.format != Quantization::kInt4) return;
  const bool is_stock = options.backend == Backend::kXnnpack;
  weight.levels = {-8, 7, !is_stock, is_stock ? DType::kBFloat16 : DType::kFloat16};
  weight.group = options.group_size != 0 ? options.group_size : kDefaultGroup;
  if (std::string reason = ReasonFor8Bits(weight, options); !reason.empty())
    Use8Bits(weight, std::move(reason));
}

void SpareMinorTables(std::span<Weight> weights) {
  const auto size = [](const Weight* weight) { return weight->value->constant->byte_size(); };
  int64_t room = 0;
  std::vector<Weight*> tables;
  for (Weight& weight : weights) {
    room += size(&weight) / kMinorTablesOneIn;
    if (weight.format == Quantization::kInt4 &&
        std::ranges::all_of(weight.layers, &Layer::is_lookup))
      tables.push_back(&weight);
  }
  std::ranges::stable_sort(tables, {}, size);
  for (Weight* table : tables) {
    room -= size(table);
    if (room >= 0) Use8Bits(*table, "a small table, where 4 bits would save little");
  }
}

// The magnitudes of a matrix. NaN counts as infinite.
struct Extent {
  explicit Extent(const Weight& weight) {
    const int64_t depth = weight.value->constant->shape().back();
    int64_t column = 0;
    float of_row = 0;
    ForEachPiece(*weight.value->constant, [&](std::span<const float> piece) {
      for (const float element : piece) {
        of_row = std::max(of_row, std::isnan(element) ? INFINITY : std::fabs(element));
        if (++column < depth) continue;
        largest = std::max(largest, of_row);
        if (of_row > 0) faintest_row = std::min(faintest_row, of_row);
        of_row = 0;
        column = 0;
      }
    });
  }

  bool SuitsHalf() const {
    return largest <= kLargestHalf && (largest >= kLeastNormalHalf || largest == 0);
  }

  float largest = 0;
  float faintest_row = INFINITY;  // the largest of the row where that is least, but not zero
};

}  // namespace

void CheckValues(Weight& weight) {
  const Extent extent(weight);
  const bool has_half_scales = weight.levels.scale_type == DType::kFloat16;
  const bool is_swappable = weight.value.is_swappable();
  std::string_view fault;
  if (std::isinf(extent.largest)) {
    fault = "holds NaN or infinity";
  } else if (extent.largest > kLargestWeight) {
    fault = "has values too large to round";
  } else if (!extent.SuitsHalf() &&
             (weight.format == Quantization::kFloat16 || (has_half_scales && is_swappable))) {
    fault = "lies outside the range of float16";
  }
  if (!fault.empty() && is_swappable) {
    Refuse("the weight ", Quoted(weight.Name()), " ", fault,
           ", and the values of external weights cannot decide their format; name it in --keep");
  }
  if (!fault.empty()) {
    weight.format = Quantization::kNone;
    weight.reason = fault;
  } else if (has_half_scales && !is_swappable &&
             (!extent.SuitsHalf() || extent.faintest_row < kLeastNormalHalf)) {
    weight.levels.scale_type = DType::kFloat32;
  }
}

bool Matches(const std::string& pattern, std::span<const std::string> names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name == pattern || MatchesGlob(pattern, name);
  });
}

void ChooseFormats(std::span<Weight> weights, const ConvertOptions& options, bool fixed_grids) {
  for (Weight& weight : weights) ChooseByShape(weight, options, fixed_grids);
  SpareMinorTables(weights);
}

std::string_view FormatNameOf(const Weight& weight) {
  switch (weight.format) {
    case Quantization::kFloat16:
      return "float16";
    case Quantization::kBFloat16:
      return "bfloat16";
    case Quantization::kInt8:
      return "int8";
    case Quantization::kInt4:
      return "int4";
    case Quantization::kNone:
      break;
  }
  const Encoding* const encoding = EncodingOf(weight.value);
  if (encoding == nullptr) return "float32";
  if (!encoding->is_integer()) return DTypeName(encoding->elements->dtype());
  return encoding->bits == 4 ? "int4" : (encoding->bits == 8 ? "int8" : "int16");
}

}  // namespace pteron::converter
