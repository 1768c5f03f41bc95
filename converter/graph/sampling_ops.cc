#include "converter/graph/sampling_ops.h"

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"

namespace pteron::converter {
namespace {

// Where each tap of each window lies before it is moved: [taps, axes, output...], in pixels.
Value TapPositions(Graph& graph, const WindowSpec& window, const Dims& output) {
  const auto axes = static_cast<int>(output.size());
  Values coordinates;
  for (int axis = 0; axis < axes; ++axis) {
    const Value taps =
        Arange(graph, window.kernel[axis]) * IntegerScalar(graph, window.dilations[axis]);
    const Value starts = Arange(graph, output[axis]) * IntegerScalar(graph, window.strides[axis]) -
                         IntegerScalar(graph, window.pads[axis]);
    const Value sums = AlongAxis(taps, axis, 2 * axes) + AlongAxis(starts, axes + axis, 2 * axes);
    coordinates.push_back(View(Expand(Cast(sums, DType::kFloat32), Joined({window.kernel, output})),
                               Joined({{shape::ProductOf(window.kernel), 1}, output})));
  }
  return Concat(coordinates, 1);
}

}  // namespace

Value SampleGrid(Value x, Value grid, int64_t mode, int64_t padding, bool align_corners) {
  const Dims dims = Joined({Part(grid.dims(), 0, grid.rank() - 1), {x.dim(1)}});
  return MoveAxis(Emit(native::kGridSample,
                       {.input = MoveAxis(x, 1, -1),
                        .grid = grid,
                        .mode = mode,
                        .padding = padding,
                        .align_corners = align_corners},
                       {x.dtype(), dims}),
                  -1, 1);
}

Value AffineGrid(Value theta, const Dims& size, bool align_corners) {
  Graph& graph = theta.graph();
  const Dims spatial = Part(size, 2, std::ssize(size));
  const auto rank = static_cast<int>(spatial.size());
  const Dims column = Joined({spatial, {1}});
  Values coordinates;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Value count = Cast(IntegerScalar(graph, spatial[axis]), theta.dtype());
    const Value twice = Arange(graph, spatial[axis], theta.dtype()) * 2;
    const Value line =
        align_corners ? twice / Maximum(count - 1, ScalarLike(count, 1)) : (twice + 1) / count;
    coordinates.push_back(Expand(AlongAxis(line - 1, axis, rank + 1), column));
  }
  coordinates.push_back(Expand(ScalarLike(theta, 1), column));
  const Value points = View(Concat(coordinates, -1), {shape::ProductOf(spatial), rank + 1});
  return View(Matmul(points, Transpose(theta)), Joined({{theta.dim(0)}, spatial, {rank}}));
}

// Samples the input at every tap, and then combines the samples by a pointwise convolution.
Value DeformedConvolution(Value x, Value weights, Value bias, const WindowSpec& window,
                          int64_t weight_groups, const Deformation& by) {
  const int axes = x.rank() - 2;
  const Expr batch = x.dim(0);
  const Expr taps = shape::ProductOf(window.kernel);
  const Dims output = Part(WindowedDims(x, window, false, 1), 1, axes + 1);
  const int64_t groups = by.groups;
  PTERON_EXPECT(
      groups > 0 && std::ranges::equal(by.offsets.dims(),
                                       Joined({{batch, taps * groups * axes}, output}), MayBeEqual),
      "offsets of ", by.offsets.TypeText(), " do not fit an input of ", x.TypeText());
  const Expr images = batch * groups;
  const Expr channels = FloorDiv(x.dim(1), groups);
  const Expr pixels = shape::ProductOf(output);
  const Value positions = View(by.offsets, Joined({{images, taps, axes}, output})) +
                          TapPositions(x.graph(), window, output);
  const Value grid = Flip(Permute(View(positions, {images, taps, axes, pixels}), {0, 3, 1, 2}), -1);
  const Dims listed = Joined({{images}, Dims(axes - 1, 1), {pixels * taps}});
  const Value parts = View(x, Joined({{images, channels}, Part(x.dims(), 2, x.rank())}));
  Value samples =
      Emit(native::kSamplePixels,
           {.input = MoveAxis(parts, 1, -1), .grid = View(grid, Joined({listed, {axes}}))},
           {x.dtype(), Joined({listed, {channels}})});
  samples = View(samples, {batch, groups, pixels, taps, channels});
  if (by.mask)
    samples = samples * Unsqueeze(Transpose(View(by.mask, {batch, groups, taps, pixels})), {-1});
  const Value patches = View(Permute(samples, {0, 2, 1, 4, 3}), {batch, pixels, x.dim(1) * taps});
  const Value y =
      Convolution(Transpose(patches), View(weights, {weights.dim(0), weights.dim(1) * taps, 1}),
                  bias, {{1}, {1}, {0, 0}, {1}}, weight_groups);
  return View(y, Joined({{batch, weights.dim(0)}, output}));
}

// A transposed convolution in which each input channel feeds one tap.
Value AddUpPatches(Value x, const Dims& image, WindowSpec window) {
  const size_t rank = image.size();
  PTERON_EXPECT(window.kernel.size() == rank, "its image and its block differ in rank");
  const Expr taps = shape::ProductOf(window.kernel);
  const Expr channels = FloorDiv(x.dim(1), taps);
  Dims blocks = {x.dim(0) * channels, taps};
  for (size_t i = 0; i < rank; ++i) {
    const Expr slack = image[i] + window.pads[i] + window.pads[rank + i] - window.Reach(i);
    blocks.push_back(FloorDiv(slack, window.strides[i]) + 1);
    window.pads[rank + i] = window.pads[rank + i] - Mod(slack, window.strides[i]);
  }
  const Value numbers = Arange(x.graph(), taps);
  const Value weights = View(Cast(Equal(Unsqueeze(numbers, {1}), numbers), x.dtype()),
                             Joined({{taps, 1}, window.kernel}));
  return View(TransposedConvolution(View(x, blocks), weights, {}, window, 1),
              Joined({{x.dim(0), channels}, image}));
}

}  // namespace pteron::converter
