// Convolution and pooling. An input may come without its batch.
#include "converter/graph/sampling_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

// The number in a name such as "max_pool2d_with_indices".
int SpatialAxes(const Call& c) { return c.name()[c.name().find_first_of("123")] - '0'; }

Value Batched(const Call& c, int axes) {
  const Value x = c.x();
  PTERON_EXPECT(x.rank() == axes + 1 || x.rank() == axes + 2, "an input of ", x.TypeText(),
                " does not have ", axes, " spatial dimensions");
  return WithRank(x, axes + 2);
}

Value AsGiven(const Call& c, Value y) { return y.rank() > c.self().rank() ? Squeeze(y, {0}) : y; }

WindowSpec WindowOf(const Call& c, const Dims& kernel, const Dims& strides) {
  const auto axes = static_cast<int>(kernel.size());
  WindowSpec window{kernel, Fixed(c.PerAxis("stride", axes, strides)), Dims(2 * kernel.size()),
                    Fixed(c.PerAxis("dilation", axes, {1}))};
  if (!c.Has("padding") || c.Get("padding").kind != Operand::Kind::kText) {
    window.pads = Joined({c.PerAxis("padding", axes, {0}), c.PerAxis("padding", axes, {0})});
  } else if (c.Choice("padding", {"valid", "same"}) == 1) {
    for (int i = 0; i < axes; ++i) {
      window.pads[i] = FloorDiv(window.Reach(i) - 1, 2);
      window.pads[axes + i] = window.Reach(i) - 1 - window.pads[i];
    }
  }
  return window;
}

Results Convolve(const Call& c) {
  const Value weights = c.Term("weight");
  const Dims kernel = Part(weights.dims(), 2, weights.rank());
  const auto axes = static_cast<int>(kernel.size());
  WindowSpec window = WindowOf(c, kernel, {1});
  const bool is_transposed = c.Flag("transposed", c.name().starts_with("conv_transpose"));
  const Dims extra = c.PerAxis("output_padding", axes, {0});
  for (int i = 0; is_transposed && i < axes; ++i)
    window.pads[axes + i] = window.pads[axes + i] - extra[i];
  return AsGiven(
      c, (is_transposed ? TransposedConvolution : Convolution)(
             Batched(c, axes), weights, c.OptionalTerm("bias"), window, c.Setting("groups", 1)));
}

Results Deform(const Call& c) {
  const Value weights = c.Term("weight");
  const Dims pads = {c.Int("pad_h"), c.Int("pad_w")};
  const WindowSpec window{Part(weights.dims(), 2, 4),
                          {c.Setting("stride_h"), c.Setting("stride_w")},
                          Joined({pads, pads}),
                          {c.Setting("dilation_h"), c.Setting("dilation_w")}};
  return DeformedConvolution(Batched(c, 2), weights, c.Term("bias"), window, c.Setting("groups"),
                             {c.Term("offset"), c.Flag("use_mask") ? c.Term("mask") : Value(),
                              c.Setting("offset_groups")});
}

Value Pooled(const Call& c, Pooling pooling) {
  const Dims kernel = c.PerAxis("kernel_size", SpatialAxes(c));
  return AsGiven(c, Pool(pooling, Cast(Batched(c, SpatialAxes(c)), DType::kFloat32),
                         WindowOf(c, kernel, kernel), c.Flag("ceil_mode")));
}

void ExpectSinglePrecision(const Call& c) {
  if (c.dtype() != DType::kFloat32 && ElementSize(c.dtype()) > 2)
    Refuse("it does not take ", c.dtype());
}

Results MaxPool(const Call& c) {
  ExpectSinglePrecision(c);
  return {Pooled(c, Pooling::kMax),
          c.result_count() > 1 ? Pooled(c, Pooling::kMaxIndices) : Value()};
}

Results AveragePool(const Call& c) {
  ExpectSinglePrecision(c);
  const bool counts_pads = c.Flag("count_include_pad", true);
  if (c.Has("divisor_override")) return Pooled(c, Pooling::kSum) / c.Term("divisor_override");
  return Pooled(c, counts_pads ? Pooling::kAverageWithPads : Pooling::kAverage);
}

// Window i along an axis runs from floor(i * size / count) up to ceil((i + 1) * size / count).
struct Spans {
  Spans(Graph& graph, Expr size, Expr count) {
    const auto number = [&](Expr value) { return IntegerScalar(graph, value); };
    const Value scaled = Unsqueeze(Arange(graph, count), {1}) * number(size);
    const Value start = scaled / number(count);
    const Value end = (scaled + number(size + count - 1)) / number(count);
    const Value all = start + Arange(graph, CeilDiv(size, count) + Min(Mod(size, count), 1));
    positions = Minimum(all, end - 1);
    is_inside = Less(all, end);
    lengths = end - start;
  }

  // [count, longest], where a short window repeats its last position.
  Value positions;
  Value is_inside;
  Value lengths;  // [count, 1]
};

// Empty unless all the windows are alike.
Value EvenlyPooled(Value x, const Dims& sizes, bool takes_largest) {
  if (sizes == Dims(sizes.size(), 1))
    return Reduce(takes_largest ? Reduction::kMax : Reduction::kMean, x, Iota(2, x.rank()));
  Dims kernel;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Expr size = x.dims()[i + 2];
    kernel.push_back(FloorDiv(size, sizes[i]));
    if (!kernel[i].is_constant() || kernel[i] * sizes[i] != size || x.dtype() != DType::kFloat32)
      return {};
  }
  if (kernel == Dims(kernel.size(), 1)) return x;
  return Pool(takes_largest ? Pooling::kMax : Pooling::kAverage, x,
              {kernel, Fixed(kernel), Dims(2 * sizes.size()), Ints(sizes.size(), 1)}, false);
}

Results AdaptiveAverage(const Call& c) {
  Value x = Batched(c, SpatialAxes(c));
  const Dims sizes = c.PerAxis("output_size", SpatialAxes(c));
  if (const Value even = EvenlyPooled(x, sizes, false)) return AsGiven(c, even);
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Spans spans(c.graph(), x.dim(axis), sizes[axis - 2]);
    const auto spread = [&](Value table) {
      return View(table, Joined({table.dims(), Dims(x.rank() - axis - 1, 1)}));
    };
    const Value taps =
        Where(spread(spans.is_inside), Take(x, axis, spans.positions), ScalarLike(x, 0));
    x = Squeeze(Reduce(Reduction::kSum, taps, {axis + 1}) / spread(Cast(spans.lengths, x.dtype())),
                {axis + 1});
  }
  return AsGiven(c, x);
}

Results AdaptiveMax(const Call& c) {
  Value x = Batched(c, SpatialAxes(c));
  const Dims sizes = c.PerAxis("output_size", SpatialAxes(c));
  const Value even = EvenlyPooled(x, sizes, true);
  const Dims image = Part(x.dims(), 2, x.rank());
  Value where = Expand(View(Arange(c.graph(), shape::ProductOf(image)), image), x.dims());
  // From the last axis on, so that the first of equal elements wins.
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Spans spans(c.graph(), x.dim(axis), sizes[axis - 2]);
    const Value taps = Take(x, axis, spans.positions);
    x = Reduce(Reduction::kMax, taps, {axis + 1});
    const Value best = Emit(aten::kArgmax, {taps, axis + 1, true}, {DType::kInt64, x.dims()});
    where = Squeeze(TakeAlong(Take(where, axis, spans.positions), axis + 1, best), {axis + 1});
    x = Squeeze(x, {axis + 1});
  }
  return {AsGiven(c, even ? even : x), AsGiven(c, where)};
}

Results MaxUnpool(const Call& c) {
  const Value x = c.x();
  const Dims image = c.PerAxis("output_size", SpatialAxes(c));
  const Dims outer = Part(x.dims(), 0, x.rank() - SpatialAxes(c));
  const Dims rows =
      Joined({outer, {shape::ProductOf(Part(x.dims(), x.rank() - SpatialAxes(c), x.rank()))}});
  const Value zeros = Expand(ScalarLike(x, 0), Joined({outer, {shape::ProductOf(image)}}));
  return View(PutAlong(zeros, -1, View(c["indices"], rows), View(x, rows), "none"),
              Joined({outer, image}));
}

Results Patches(const Call& c) {
  Value x = Batched(c, 2);
  const WindowSpec window = WindowOf(c, c.PerAxis("kernel_size", 2), {1});
  const Dims windows = Part(WindowedDims(x, window, false, 1), 1, 3);
  const Dims pads = Joined({{0, 0}, Part(window.pads, 0, 2)});
  const Dims dims = {x.dim(0), x.dim(1) * shape::ProductOf(window.kernel),
                     shape::ProductOf(windows)};
  x = Pad(x, pads, pads, ScalarLike(x, 0));
  for (const int i : {1, 0}) {
    const auto steps = [&](Expr count, int64_t step) {
      return Arange(c.graph(), count) * IntegerScalar(c.graph(), step);
    };
    x = Take(x, 2 + i,
             Unsqueeze(steps(window.kernel[i], window.dilations[i]), {1}) +
                 steps(windows[i], window.strides[i]));
  }
  const Value columns = View(Permute(x, {0, 1, 2, 4, 3, 5}), dims);
  return c.self().rank() == 3 ? Squeeze(columns, {0}) : columns;
}

Results FoldPatches(const Call& c) {
  const Value image = AddUpPatches(Batched(c, 1), c.PerAxis("output_size", 2),
                                   WindowOf(c, c.PerAxis("kernel_size", 2), {1}));
  return c.self().rank() == 2 ? Squeeze(image, {0}) : image;
}

constexpr Operator kWindowOperators[] = {
    {"convolution _convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
     "conv_transpose3d",
     Convolve, Use::kComputes, "benchmark deterministic cudnn_enabled allow_tf32"},
    {"torchvision.deform_conv2d", Deform, Use::kComputes, "mask"},
    {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
     "max_pool3d_with_indices",
     MaxPool},
    {"avg_pool1d avg_pool2d avg_pool3d", AveragePool},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
     "_adaptive_avg_pool3d",
     AdaptiveAverage},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", AdaptiveMax},
    {"max_unpool2d max_unpool3d", MaxUnpool, Use::kComputes, "stride padding"},
    {"im2col", Patches},
    {"col2im", FoldPatches},
};

}  // namespace

OperatorList WindowOperators() { return kWindowOperators; }

}  // namespace pteron::converter::pt2
