// Resizing and sampling.
#include <cmath>

#include "converter/graph/sampling_ops.h"
#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

Value SizeAsFloat(Graph& graph, Expr size) {
  return Cast(IntegerScalar(graph, size), DType::kFloat32);
}
Expr WholePart(Value size) { return ReadScalar(Cast(size, DType::kInt64), kSizeRange); }

Expr ScaledSize(Expr size, Value scale) {
  // With a scale such as 2 or 0.25 the product is exact, so it can stay an expression.
  constexpr int64_t kDenominator = 64;
  const double numerator = SettingOf(scale).value_or(0) * kDenominator;
  if (numerator >= 1 && numerator <= 1024 * kDenominator && numerator == std::floor(numerator)) {
    return FloorDiv(size * static_cast<int64_t>(numerator), kDenominator);
  }
  return WholePart(SizeAsFloat(scale.graph(), size) * scale);
}

// What each axis becomes. Without a scale, that is the ratio of the sizes.
struct Target {
  Expr size;
  Value scale;
};

std::vector<Target> TargetsFromSizes(const Context& c, const Ints& axes) {
  std::vector<Target> targets;
  for (const Expr& size : ReadElements(c[3], kSizeRange)) targets.push_back({size});
  PTERON_EXPECT(targets.size() == axes.size(), "it has ", Counted(targets.size(), "size"), " for ",
                c[0].TypeText());
  const int policy = c.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Value scale;
  for (size_t i = 0; policy != 0 && i < axes.size(); ++i) {
    const Value wanted = SizeAsFloat(c.graph(), targets[i].size);
    const Value ratio = wanted / SizeAsFloat(c.graph(), c[0].dim(axes[i]));
    scale = !scale ? ratio : (policy == 1 ? Minimum(scale, ratio) : Maximum(scale, ratio));
  }
  for (size_t i = 0; scale && i < axes.size(); ++i) {
    targets[i] = {WholePart(SizeAsFloat(c.graph(), c[0].dim(axes[i])) * scale + 0.5), scale};
  }
  return targets;
}

std::vector<Target> ReadTargets(const Context& c, const Ints& axes, bool legacy) {
  if (!legacy && c.Setting(3)) return TargetsFromSizes(c, axes);
  const AttributeProto* attribute = c.Attribute("scales");
  const Value scales =
      attribute != nullptr
          ? FloatTensor(c.graph(), {std::ssize(attribute->floats)}, attribute->floats)
          : c[legacy ? 1 : 2];
  PTERON_EXPECT(scales.rank() == 1 && MayBeEqual(scales.dim(0), std::ssize(axes)), "scales of ",
                scales.TypeText(), " do not fit an input of ", c[0].TypeText());
  std::vector<Target> targets;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Value scale = Pick(scales, 0, i);
    targets.push_back({ScaledSize(c[0].dim(axes[i]), scale), scale});
  }
  return targets;
}

Results Resize(const Context& c) {
  // Upsample, and Resize in opset 10, have one way to place and to round.
  const bool legacy = c.op_type() == "Upsample" || c.opset() < 11;
  const Ints axes = c.IntList("axes", Iota(0, c[0].rank()));
  const std::vector<Target> targets = ReadTargets(c, axes, legacy);
  const std::string_view coordinates =
      legacy ? "asymmetric" : c.String("coordinate_transformation_mode", "half_pixel");
  const int kind = c.Choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  if (kind != 0 && c[0].dtype() != DType::kFloat32)
    Refuse("interpolating ", c[0].dtype(), " is not supported");
  Value x = c[0];
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const auto [size, scale] = targets[i];
    const int axis = x.Axis(axes[i]);
    Value region;
    if (coordinates == "tf_crop_and_resize" && c.Setting(1)) {
      region = Cast(Pick(View(c[1], {2, std::ssize(axes)}), 1, i), DType::kFloat32);
    }
    if (size == x.dim(axis) && !region && (!scale || SettingOf(scale) == 1)) continue;
    std::string_view mode = kind == 3 ? "cubic" : "linear";
    if (kind == 0 && !legacy) mode = c.String("nearest_mode", "round_prefer_floor");
    if (kind == 0 && legacy) mode = SettingOf(scale).value_or(1) < 1 ? "ceil" : "floor";
    x = Resized({.input = x,
                 .dim = axis,
                 .size = size,
                 .scale = scale,
                 .region = region,
                 .mode = mode,
                 .coordinates = coordinates,
                 .cubic_coefficient = c.Float("cubic_coeff_a", -0.75),
                 .exclude_outside = c.Flag("exclude_outside"),
                 .antialias = c.Flag("antialias"),
                 .extrapolation = c.Float("extrapolation_value", 0)});
  }
  return x;
}

Results GridSample(const Context& c) {
  constexpr int kModes[] = {1, 1, 0, 2, 2};
  const int mode = kModes[c.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})];
  const int padding = c.Choice("padding_mode", {"zeros", "border", "reflection"});
  return SampleGrid(c[0], c[1], mode, padding, c.Flag("align_corners"));
}

constexpr Operator kResampleOperators[] = {
    {"Resize",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     Resize, Halves::kWidened, "float64 and integers only in nearest mode"},
    {"Upsample", "mode scales", Resize, Halves::kWidened,
     "float64 and integers only in nearest mode"},
    {"GridSample", "align_corners mode padding_mode", GridSample, Halves::kWidened,
     "no float64; up to 3 spatial dimensions"},
    {"AffineGrid", "align_corners",
     PTERON_LOWER(AffineGrid(c[0], ReadElements(c[1], kSizeRange), c.Flag("align_corners")))},
};

}  // namespace

OperatorList ResampleOperators() { return kResampleOperators; }

}  // namespace pteron::converter::onnx
