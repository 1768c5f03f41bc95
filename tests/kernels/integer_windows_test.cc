// Pooling and depthwise convolution of bytes, against plain loops.
#include "ops/integer.h"
#include "tests/kernels/packed_integers.h"
#include "tests/kernels/plain_bytes.h"

namespace pteron::kernels {
namespace {

using test::ErrorOf;
using test::Must;
using testing::HasSubstr;
using List = std::vector<int64_t>;

PTERON_ON_EACH_TARGET(IntegerWindows);

struct ByteLayer {
  // Calls visit(tap, index of the input or -1, whether it lies within the pads) for each tap of the
  // result with this index.
  void ForTaps(const Shape& result, int64_t index, const auto& visit) const {
    const int rank = static_cast<int>(kernel.size());
    for (int64_t tap = 0; tap < taps(); ++tap) {
      int64_t source = index % input.back();
      int64_t step = input.back();
      int64_t pixel = index / input.back();
      bool inside = true;
      bool within_pads = true;
      for (int64_t dim = rank, rest = tap; dim > 0; rest /= kernel[--dim]) {
        const int64_t at = pixel % result[dim] * strides[dim - 1] - pads[dim - 1] +
                           rest % kernel[dim - 1] * dilations[dim - 1];
        inside &= at >= 0 && at < input[dim];
        within_pads &= at < input[dim] + pads[rank + dim - 1];
        source += at * step;
        step *= input[dim];
        pixel /= result[dim];
      }
      visit(tap, inside ? source + pixel * step : -1, within_pads);
    }
  }
  int64_t taps() const { return Shape(kernel).element_count(); }

  Shape input;
  List kernel;
  List strides;
  List pads;
  List dilations;
};

const ByteLayer kByteLayers[] = {
    {{2, 7, 7, 80}, {3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
    {{1, 3, 37, 72}, {3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
    {{1, 35, 18, 23}, {3, 3}, {2, 2}, {0, 0, 1, 1}, {1, 1}},
    {{1, 6, 11, 40}, {5, 5}, {2, 2}, {2, 2, 2, 2}, {1, 1}},
    {{1, 19, 4, 3}, {7, 7}, {1, 1}, {3, 3, 3, 3}, {1, 1}},
    {{1, 9, 12, 16}, {3, 3}, {1, 1}, {2, 5, 2, 5}, {2, 5}},
    {{1, 8, 20, 5}, {2, 6}, {3, 3}, {4, 7, 0, 1}, {1, 1}},
    {{2, 150, 1}, {9}, {1}, {8, 0}, {1}},
    {{1, 4, 4, 5, 9}, {2, 3, 1}, {1, 2, 1}, {1, 1, 0, 0, 1, 0}, {2, 1, 1}},
    {{1, 0, 3, 4}, {1, 1}, {1, 1}, {1, 0, 0, 0}, {1, 1}},
};

TEST_P(IntegerWindows, Pools) {
  const Floats from = GridOf(0.02F, 100);
  const Floats to = GridOf(0.013F, 71);
  for (const ByteLayer& layer : kByteLayers) {
    SCOPED_TRACE(&layer - kByteLayers);
    const Bytes input(layer.input, 1);
    const bool ceil_mode = layer.input.element_count() > 0;
    const Bytes largest = Must(RunKernel<uint8_t>(
        native::kIntegerMaxPool,
        {input.tensor, layer.kernel, layer.strides, layer.pads, layer.dilations, ceil_mode}, 2));
    for (int64_t i = 0; i < std::ssize(largest.values); ++i) {
      uint8_t expected = 0;
      layer.ForTaps(largest.tensor.shape, i, [&](int64_t, int64_t source, bool) {
        if (source >= 0) expected = std::max(expected, input.values[source]);
      });
      ASSERT_EQ(largest.values[i], expected) << i;
    }
    const bool count_pads = (&layer - kByteLayers) % 2 == 0;
    const Bytes means =
        Must(RunKernel<uint8_t>(native::kIntegerAveragePool,
                                {input.tensor, layer.kernel, layer.strides, layer.pads,
                                 layer.dilations, ceil_mode, count_pads, from.tensor, to.tensor},
                                2));
    ExpectRounded(means, to, [&](int64_t i) {
      double sum = 0;
      int count = 0;
      layer.ForTaps(means.tensor.shape, i, [&](int64_t, int64_t source, bool within_pads) {
        if (source >= 0) sum += ValueOf(input.values[source], from);
        if (count_pads ? within_pads : source >= 0) ++count;
      });
      return sum / std::max(count, 1);
    });
  }
}

TEST_P(IntegerWindows, Means) {
  const Floats from = GridOf(0.02F, 120);
  const Floats to = GridOf(0.003F, 71);
  for (const Shape& shape :
       {Shape{2, 49, 300}, Shape{1, 700, 129}, Shape{5, 77, 1}, Shape{3, 2, 6}}) {
    const Bytes input(shape, 1);
    const auto exact = [&](int64_t i) {
      double sum = 0;
      for (int64_t row = 0; row < shape[1]; ++row)
        sum +=
            ValueOf(input.values[(i / shape[2] * shape[1] + row) * shape[2] + i % shape[2]], from);
      return sum / static_cast<double>(shape[1]);
    };
    ExpectRounded(
        Must(RunKernel<uint8_t>(native::kIntegerMean, {input.tensor, from.tensor, &to.tensor}, 2)),
        to, exact);
    const Floats means = Must(RunKernel(native::kIntegerMean, {input.tensor, from.tensor}));
    ASSERT_EQ(means.tensor.shape, (Shape{shape[0], 1, shape[2]}));
    for (int64_t i = 0; i < std::ssize(means.values); ++i)
      ASSERT_NEAR(means.values[i], exact(i), 1e-6);
  }
}

// Its scales are powers of two, or have few bits, so that a float32 result is exact.
struct Depthwise {
  Depthwise(const ByteLayer& of, bool has_zero_points)
      : layer(of),
        input(layer.input, 1),
        weights({.has_zero_points = has_zero_points}, {layer.input.back(), layer.taps()}, 0x1p-8F),
        bias({layer.input.back()}, 2) {}

  Args<native::IntegerDepthwise> Arguments(const Floats& grids,
                                           const PlainActivation& activation) const {
    return {.input = input.tensor,
            .input_grid = grids.tensor,
            .weights = weights.tensor,
            .activation = activation.list,
            .kernel = layer.kernel,
            .strides = layer.strides,
            .pads = layer.pads,
            .dilations = layer.dilations};
  }

  // Without the bias.
  double Sum(const Shape& result, int64_t index, const Floats& grids) const {
    const int64_t image = grids.tensor.rank() == 1 ? 0 : index / result.Product(1, result.rank());
    const float* const grid = &grids.values[2 * image];
    double sum = 0;
    const int64_t first_weight = index % result.back() * layer.taps();
    layer.ForTaps(result, index, [&](int64_t tap, int64_t source, bool) {
      if (source >= 0)
        sum += double{input.values[source] - grid[1]} * grid[0] * weights.Value(first_weight + tap);
    });
    return sum;
  }

  const ByteLayer& layer;
  Bytes input;
  PackedIntegers weights;
  Floats bias;
};

TEST_P(IntegerWindows, DepthwiseSumsAreExact) {
  const Floats from = GridOf(0x1p-6F, 133);
  const Floats to = GridOf(0.011F, 40);
  for (const ByteLayer& layer : kByteLayers) {
    for (const bool has_zero_points : {false, true}) {
      SCOPED_TRACE(
          Text("layer ", &layer - kByteLayers, has_zero_points ? " with zero points" : ""));
      const Depthwise test(layer, has_zero_points);
      const Floats sums =
          Must(RunKernel(native::kIntegerDepthwise, test.Arguments(from, kPlainActivations[0])));
      for (int64_t i = 0; i < std::ssize(sums.values); ++i)
        ASSERT_EQ(sums.values[i], static_cast<float>(test.Sum(sums.tensor.shape, i, from))) << i;

      for (const PlainActivation& activation : kPlainActivations) {
        auto arguments = test.Arguments(from, activation);
        arguments.bias = &test.bias.tensor;
        arguments.output_grid = &to.tensor;
        ExpectRounded(
            Must(RunKernel<uint8_t>(native::kIntegerDepthwise, arguments)), to, [&](int64_t i) {
              return activation.apply(sums.values[i] + test.bias.values[i % layer.input.back()]);
            });
      }
    }
  }
}

TEST_P(IntegerWindows, DepthwiseTakesAResidualAndAGridForEachImage) {
  const Depthwise test(kByteLayers[0], false);
  const Floats from({2, 2}, {0.01F, 255, 0.004F, 3});
  const Floats other = GridOf(0.02F, 128);
  const Floats to = GridOf(0.03F, 100);
  const Bytes residual(test.layer.input, 3);
  auto arguments = test.Arguments(from, kPlainActivations[0]);
  arguments.output_grid = &to.tensor;
  const auto sum = [&](int64_t i) { return test.Sum(test.layer.input, i, from); };
  ExpectRounded(Must(RunKernel<uint8_t>(native::kIntegerDepthwise, arguments)), to, sum);
  arguments.residual = &residual.tensor;
  arguments.residual_grid = &other.tensor;
  ExpectRounded(Must(RunKernel<uint8_t>(native::kIntegerDepthwise, arguments)), to,
                [&](int64_t i) { return sum(i) + ValueOf(residual.values[i], other); });
}

TEST_P(IntegerWindows, DepthwiseIsTheSameOnAnyNumberOfThreads) {
  // Divided by lines, by channels and by columns.
  const ByteLayer layers[] = {{{2, 21, 20, 40}, {3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
                              {{1, 5, 9, 530}, {3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
                              {{1, 901, 40}, {7}, {1}, {3, 3}, {1}}};
  const Floats from = GridOf(0.02F, 133);
  const Floats to = GridOf(0.011F, 40);
  for (const ByteLayer& layer : layers) {
    const Depthwise test(layer, false);
    for (const PlainActivation& activation : std::span(kPlainActivations).last(2)) {
      auto arguments = test.Arguments(from, activation);
      arguments.output_grid = &to.tensor;
      EXPECT_TRUE(Must(RunKernel<uint8_t>(native::kIntegerDepthwise, arguments, 1)).values ==
                  Must(RunKernel<uint8_t>(native::kIntegerDepthwise, arguments, 3)).values)
          << &layer - layers;
    }
  }
}

TEST(IntegerWindowArguments, AreChecked) {
  const ByteLayer& layer = kByteLayers[0];
  const Bytes input(layer.input, 1);
  const Floats grid = GridOf(1, 0);
  const auto error_with = [&](const PackedIntegers& weights) {
    return ErrorOf(RunKernel(native::kIntegerDepthwise, {.input = input.tensor,
                                                         .input_grid = grid.tensor,
                                                         .weights = weights.tensor,
                                                         .activation = kPlainActivations[0].list,
                                                         .kernel = layer.kernel,
                                                         .strides = layer.strides,
                                                         .pads = layer.pads,
                                                         .dilations = layer.dilations}));
  };
  EXPECT_THAT(error_with({{}, {80, 8}}), HasSubstr("9 taps, but the weights are [80, 8]"));
  EXPECT_THAT(error_with({{.bits = 4}, {80, 9}}), HasSubstr("must have 8 bits, not 4"));
  EXPECT_THAT(ErrorOf(RunKernel(native::kIntegerMean, {input.tensor, grid.tensor})),
              HasSubstr("must be [outer, count, inner]"));
}

}  // namespace
}  // namespace pteron::kernels
