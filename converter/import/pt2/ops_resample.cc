// Resizing and sampling.
#include "converter/graph/sampling_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

// What one axis becomes. The scale is a float64; without it, positions follow the sizes' ratio.
struct Stretch {
  Expr size;
  Value scale;
};

std::vector<Stretch> StretchesOf(const Call& c) {
  const Value x = c.self();
  const int axes = x.rank() - 2;
  PTERON_EXPECT(axes >= 1 && axes <= 3, "it cannot resize ", x.TypeText());
  std::vector<Stretch> stretches;
  if (c.Has("output_size")) {
    constexpr std::string_view kScales[] = {"scales_d", "scales_h", "scales_w scales"};
    for (const Expr& size : c.PerAxis("output_size", axes))
      stretches.push_back({size, c.Optional(kScales[3 - axes + stretches.size()])});
    return stretches;
  }
  const std::vector<Operand>& factors = c.Get("scale_factors").items;
  PTERON_EXPECT(std::ssize(factors) == axes, "it has ", Counted(factors.size(), "scale"), " for ",
                x.TypeText());
  for (int i = 0; i < axes; ++i) {
    const Ratio exact = c.scope().Resolve(factors[i]).number.ratio;
    const Value scale = Cast(c.ValueOf(factors[i]), DType::kFloat64);
    Expr size = Compute("floor", {{Compute("mul", {{{x.dim(i + 2)}, exact}})}}).whole();
    if (!size.is_defined() || factors[i].kind == Operand::Kind::kTensor) {
      const Value scaled = Cast(IntegerScalar(c.graph(), x.dim(i + 2)), DType::kFloat64) * scale;
      size = ReadScalar(Cast(scaled, DType::kInt64), kSizeRange);
    }
    stretches.push_back({size, scale});
  }
  return stretches;
}

Value Real(Graph& graph, Expr size) { return Cast(IntegerScalar(graph, size), DType::kFloat32); }

// PyTorch finds a position in float32, and its rounding decides between neighbours.
Value Nearest(Value x, int axis, const Stretch& to, bool is_centred) {
  Graph& graph = x.graph();
  const Expr from = x.dim(axis);
  for (const int64_t factor : {1, 2, 3, 4, 8}) {
    if (to.size != from * factor || (to.scale && KnownScalar(to.scale) != factor)) continue;
    return factor == 1 ? x
                       : Resized({.input = x,
                                  .dim = axis,
                                  .size = to.size,
                                  .mode = "floor",
                                  .coordinates = "asymmetric"});
  }
  const Value step = to.scale ? Cast(Unary(aten::kReciprocal, to.scale), DType::kFloat32)
                              : Real(graph, from) / Real(graph, to.size);
  const Value positions = (Arange(graph, to.size, DType::kFloat32) + (is_centred ? 0.5 : 0)) * step;
  return Take(x, axis, Minimum(Cast(positions, DType::kInt64), IntegerScalar(graph, from - 1)));
}

Results UpsampleNearest(const Call& c) {
  Value x = c.self();
  int axis = 2;
  for (const Stretch& to : StretchesOf(c)) x = Nearest(x, axis++, to, c.name().starts_with('_'));
  return x;
}

Results Interpolate(const Call& c) {
  Value x = c.x();
  if (x.dtype() != DType::kFloat32) Refuse("interpolating ", x.dtype(), " is not supported");
  const bool is_cubic = c.name().find("cubic") != std::string_view::npos;
  const bool antialias = c.name().ends_with("_aa");
  const bool corners = c.Flag("align_corners");
  const std::vector<Stretch> stretches = StretchesOf(c);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    auto [size, scale] = stretches[axis - 2];
    const Expr from = x.dim(axis);
    if (size == from && (!scale || !is_cubic || antialias)) continue;
    if (corners)
      scale = antialias ? Real(c.graph(), Max(size - 1, 1)) / Real(c.graph(), Max(from - 1, 1))
                        : Value();
    x = Resized({.input = x,
                 .dim = axis,
                 .size = size,
                 .scale = scale ? Cast(scale, DType::kFloat32) : scale,
                 .mode = is_cubic ? "cubic" : "linear",
                 .coordinates = corners && !antialias ? "align_corners" : "half_pixel",
                 .cubic_coefficient = antialias ? -0.5 : -0.75,
                 .exclude_outside = antialias,
                 .antialias = antialias});
  }
  return x;
}

Results GridSample(const Call& c) {
  // PyTorch numbers linear before nearest.
  const int64_t mode = c.Setting("interpolation_mode");
  return SampleGrid(c.x(), c.Term("grid"), mode == 0 || mode == 1 ? 1 - mode : mode,
                    c.Setting("padding_mode"), c.Flag("align_corners"));
}

// The mean of a fixed number of samples in each bin of each box (image, x1, y1, x2, y2).
Results RoiAlign(const Call& c) {
  Graph& graph = c.graph();
  const Value x = c.x();
  const Value boxes = c.Term("rois");
  const int64_t samples = c.Setting("sampling_ratio");
  if (samples <= 0) Refuse("its sampling_ratio must be positive");
  const bool aligned = c.Flag("aligned");
  const Value corners = Slice(boxes, 1, 1, 5) * c.Real("spatial_scale") - (aligned ? 0.5 : 0);
  const Dims bins = {c.Int("pooled_width"), c.Int("pooled_height")};
  const Dims points = {boxes.dim(0), bins[1] * samples, bins[0] * samples, 1};
  Values positions;
  Value inside = Scalar(graph, DType::kBool, 1);
  for (const int i : {0, 1}) {
    const Value start = View(Pick(corners, 1, i), {boxes.dim(0), 1, 1, 1});
    Value extent = View(Pick(corners, 1, i + 2), start.dims()) - start;
    if (!aligned) extent = Maximum(extent, ScalarLike(x, 1));
    const Value steps = AlongAxis(Arange(graph, points[2 - i], DType::kFloat32) + 0.5, 2 - i, 4);
    const Value at = start + steps * extent / Real(graph, points[2 - i]);
    const Value size = Real(graph, x.dim(3 - i));
    inside = And(inside, And(LessEqual(ScalarLike(x, -1), at), LessEqual(at, size)));
    positions.push_back(Expand(Minimum(Maximum(at, ScalarLike(x, 0)), size - 1), points));
  }
  // The images are one volume, in which a box's number is its depth.
  positions.push_back(Expand(View(Pick(boxes, 1, 0), {boxes.dim(0), 1, 1, 1}), points));
  const Value taps =
      Emit(native::kSamplePixels,
           {Unsqueeze(MoveAxis(x, 1, -1), {0}), Unsqueeze(Concat(positions, -1), {0})},
           {x.dtype(), Joined({{1}, Part(points, 0, 3), {x.dim(1)}})});
  const Value image = MoveAxis(Where(inside, Squeeze(taps, {0}), ScalarLike(x, 0)), -1, 1);
  return Pool(Pooling::kAverage, image, {{samples, samples}, {samples, samples}, Dims(4), {1, 1}},
              false);
}

constexpr Operator kResampleOperators[] = {
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
     "_upsample_nearest_exact2d _upsample_nearest_exact3d",
     UpsampleNearest},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
     "_upsample_bilinear2d_aa _upsample_bicubic2d_aa",
     Interpolate},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", GridSample},
    {"affine_grid_generator",
     PTERON_TORCH(AffineGrid(c.x(), c.IntList("size"), c.Flag("align_corners")))},
    {"torchvision.roi_align", RoiAlign},
};

}  // namespace

OperatorList ResampleOperators() { return kResampleOperators; }

}  // namespace pteron::converter::pt2
