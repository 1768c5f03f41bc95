// Linear layers and convolutions of bytes against plain loops, on every instruction set.
#include <random>

#include "kernels/core/integer_format.h"
#include "kernels/core/invocation.h"
#include "kernels/core/weight_format.h"
#include "ops/integer.h"
#include "tests/kernels/plain_bytes.h"

namespace pteron::kernels {
namespace {

using test::ErrorOf;
using test::Must;
using testing::HasSubstr;
using Sizes = std::vector<int64_t>;

constexpr IntegerFormat kInt8{.bits = 8};
constexpr IntegerFormat kIntegerFormats[] = {
    kInt8, {.bits = 8, .has_zero_points = true}, {.bits = 4}, {.bits = 4, .has_zero_points = true}};

// [..., rows, depth], over the whole range unless all elements are `each`. The scales are 1, or if
// `scale` is given, up to twice that.
struct Weights {
  Weights(const Shape& shape, const IntegerFormat& format, float scale = 0,
          std::optional<int> each = {})
      : depth(shape.back()), elements(shape.element_count()) {
    std::minstd_rand random(depth);
    const int half = 1 << (format.bits - 1);
    const auto any = [&] { return static_cast<int>(random() / 7 % (2 * half)) - half; };
    for (int16_t& element : elements) element = static_cast<int16_t>(each ? *each : any());
    const int64_t rows = shape.Product(0, shape.rank() - 1);
    for (int64_t row = 0; row < rows; ++row) {
      scales.push_back(scale == 0 ? 1 : scale * (1 + static_cast<float>(row % 8) / 8));
      const float fraction = format.bits == 4 ? static_cast<float>(row % 8) / 8 : 0;
      const auto whole = static_cast<float>(each ? -1 - *each : any());
      zero_points.push_back(format.has_zero_points ? whole + fraction : 0);
    }
    const IntegerMatrix matrix(format, shape[shape.rank() - 2], depth);
    stored.resize(rows / matrix.rows * matrix.byte_size() / kLineBytes);
    tensor = {DType::kFloat32, FindFormat(format)->layout, shape, stored.data()};
    for (int64_t group = 0; group < rows / matrix.rows; ++group) {
      std::byte* const head = tensor.as<std::byte>() + group * matrix.byte_size();
      for (int64_t panel = 0; panel < matrix.panels; ++panel) {
        const int64_t row = group * matrix.rows + panel * simd::kPanelWidth;
        Must(WritePanel(matrix, panel,
                        {elements.data() + row * depth, &scales[row], &zero_points[row]}, head,
                        head + matrix.ElementsAt(panel)));
      }
    }
  }

  // With bytes less their zero point. Exact, for a scale of 1.
  double Dot(int64_t row, const int* input) const {
    const int16_t* const weights = elements.data() + row * depth;
    int64_t products = 0;
    int64_t inputs = 0;
    for (int64_t k = 0; k < depth; ++k) {
      products += int64_t{input[k]} * weights[k];
      inputs += input[k];
    }
    return (static_cast<double>(products) - static_cast<double>(inputs) * zero_points[row]) *
           scales[row];
  }

  int64_t depth;
  std::vector<int16_t> elements;
  std::vector<float> scales;
  std::vector<float> zero_points;
  std::vector<CacheLine> stored;
  Tensor tensor;
};

// Bytes take different paths by their distance from the zero point, so the stretches of this go
// from near it to anywhere.
Bytes InputAround(const Shape& shape, int zero_point) {
  Bytes input(shape, 1);
  for (size_t i = 0; i < input.values.size(); ++i) {
    const int distance = (input.values[i] - 128) * 2 / (1 << i / 37 % 5);
    input.values[i] = static_cast<uint8_t>(std::clamp(zero_point + distance, 0, 255));
  }
  return input;
}

std::vector<double> PlainLinear(const Bytes& input, const Floats& grids, const Weights& weights) {
  const int64_t rows = input.tensor.shape.Product(0, input.tensor.rank() - 1);
  std::vector<double> result;
  std::vector<int> row(weights.depth);
  for (int64_t r = 0; r < rows; ++r) {
    const float* const grid = &grids.values[r * std::ssize(grids.values) / 2 / rows * 2];
    for (int64_t k = 0; k < weights.depth; ++k)
      row[k] = input.values[r * weights.depth + k] - static_cast<int>(grid[1]);
    for (size_t n = 0; n < weights.scales.size(); ++n)
      result.push_back(weights.Dot(static_cast<int64_t>(n), row.data()) * grid[0]);
  }
  return result;
}

void OnEachTargetAndTeam(absl::FunctionRef<void(int threads)> check) {
  for (const std::string_view target : simd::AvailableTargets()) {
    ASSERT_TRUE(simd::ForceTarget(target));
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(Text(target, " on ", threads, " threads"));
      check(threads);
    }
  }
  simd::ForceTarget("");
}

void ExpectExactly(const Floats& result, const std::vector<double>& sums) {
  ASSERT_EQ(result.values.size(), sums.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    if (result.values[i] != static_cast<float>(sums[i]))
      FAIL() << result.values[i] << " is not " << sums[i] << " at " << i;
  }
}

void CheckSums(const Bytes& input, const Floats& grids, const Weights& weights) {
  SCOPED_TRACE(Text(input.tensor.shape, " around ", grids.values[1], " by ", weights.tensor.shape,
                    " ", FormatOf(weights.tensor.layout).name));
  const std::vector<double> sums = PlainLinear(input, grids, weights);
  OnEachTargetAndTeam([&](int threads) {
    ExpectExactly(
        Must(RunKernel(
            native::kIntegerLinear,
            {.input = input.tensor, .input_grid = grids.tensor, .weights = weights.tensor},
            threads)),
        sums);
  });
}

TEST(IntegerLinear, SumsExactlyAtAnySize) {
  int turn = 0;
  const auto check = [&](int64_t rows, int64_t columns, int64_t depth) {
    const int zero_point = std::array{0, 131, 0, 255, 7}[turn % 5];
    CheckSums(InputAround({rows, depth}, zero_point), GridOf(1, static_cast<float>(zero_point)),
              Weights({columns, depth}, kIntegerFormats[turn++ % 4]));
  };
  for (int64_t rows = 1; rows <= 9; ++rows) {
    for (const int64_t columns : {5, 32, 41, 83}) check(rows, columns, 20 + rows);
    ++turn;
  }
  for (int64_t depth = 0; depth <= 36; ++depth) check(11, 17, depth);
  check(401, 24, 40);
  check(96, 130, 72);
  check(1, 700, 515);
  check(70, 16, 4100);
}

TEST(IntegerLinear, SumsTheLargestProductsToTheLargestDepth) {
  constexpr int64_t kDepth = native::kLargestIntegerDepth;
  for (const IntegerFormat& format : {kIntegerFormats[1], kIntegerFormats[3]}) {
    const int half = 1 << (format.bits - 1);
    for (const int element : {-half, half - 1}) {
      const Weights weights({1, kDepth}, format, 0, element);
      for (const uint8_t byte : {0, 255}) {
        CheckSums({{1, kDepth}, std::vector(kDepth, byte)},
                  GridOf(1, static_cast<float>(255 - byte)), weights);
      }
    }
  }
}

// Without VNNI, x86 sums eight products in an int16 for as long as that cannot overflow.
TEST(IntegerLinear, SumsExactlyOnEitherSideOfWhatFitsSixteenBits) {
  for (const int zero_point : {0, 1, 128, 254}) {
    std::vector<uint8_t> bytes;
    for (const int total : {-257, -256, -129, -128, -127, 127, 128, 129, 255, 256, 257, 259}) {
      for (const int places : {1, 2, 8}) {
        for (int i = 0; i < 16; ++i) {
          const int place = i / 4 * 2 + i % 2;
          const int share = place >= places ? 0 : total / places + (place == 0) * (total % places);
          bytes.push_back(static_cast<uint8_t>(std::clamp(zero_point + share, 0, 255)));
        }
      }
    }
    for (const int element : {-128, 127}) {
      CheckSums({{std::ssize(bytes) / 16, 16}, bytes}, GridOf(1, static_cast<float>(zero_point)),
                Weights({3, 16}, kInt8, 0, element));
    }
  }
}

// Scales that are powers of two keep the results exact.
Floats GridsFor(Shape leading) {
  std::vector<float> grids;
  for (int64_t i = 0; i < leading.element_count(); ++i)
    grids.insert(grids.end(), {static_cast<float>(1 << i % 3), static_cast<float>(i * 77 % 256)});
  leading.push_back(2);
  return {leading, grids};
}

TEST(IntegerLinear, TakesAGridForEachRowOrBlockOfRows) {
  for (const IntegerFormat& format : kIntegerFormats) {
    for (const Shape& leading : {Shape{3}, Shape{3, 37}})
      CheckSums(Bytes({3, 37, 40}, 1), GridsFor(leading), Weights({59, 40}, format));
  }
}

enum class Residual { kNone, kBytes, kFloats };

void CheckEpilogue(int64_t columns, const IntegerFormat& format, bool has_inner_grid, Residual kind,
                   const PlainActivation& activation) {
  SCOPED_TRACE(Text(columns, " columns, inner grid ", has_inner_grid, ", residual ",
                    static_cast<int>(kind), ", activation ", activation.list[0]));
  const Shape shape = {7, columns};
  const Bytes input({7, 12}, 1);
  // Powers of two, so that the inner grid meets true ties and no near ones.
  const Floats input_grid = GridOf(0x1p-6F, 120);
  const Floats inner_grid = GridOf(0x1p-6F, 101);
  const Weights weights({columns, 12}, format, format.bits == 8 ? 0x1p-8F : 0x1p-4F);
  Floats bias({columns}, 2);
  for (float& each : bias.values) each = std::round(each * 64) / 64;
  const Bytes byte_residual(shape, 3);
  const Floats float_residual(shape, 4);
  const Floats residual_grid = GridOf(0.011F, 77);
  const Floats output_grid = GridOf(0.017F, 93);

  std::vector<double> exact = PlainLinear(input, input_grid, weights);
  for (size_t i = 0; i < exact.size(); ++i) {
    double x = exact[i] + bias.values[i % columns];
    if (has_inner_grid) x = ValueOf(std::clamp(std::rint(x * 64) + 101, 0.0, 255.0), inner_grid);
    if (kind == Residual::kBytes) x += ValueOf(byte_residual.values[i], residual_grid);
    if (kind == Residual::kFloats) x += float_residual.values[i];
    exact[i] = activation.apply(x);
  }
  Args<native::IntegerLinear> args{
      .input = input.tensor,
      .input_grid = input_grid.tensor,
      .weights = weights.tensor,
      .bias = &bias.tensor,
      .inner_grid = has_inner_grid ? &inner_grid.tensor : nullptr,
      .residual = kind == Residual::kBytes
                      ? &byte_residual.tensor
                      : (kind == Residual::kFloats ? &float_residual.tensor : nullptr),
      .residual_grid = kind == Residual::kBytes ? &residual_grid.tensor : nullptr,
      .activation = activation.list};
  OnEachTargetAndTeam([&](int threads) {
    if (threads > 1) return;
    args.output_grid = nullptr;
    const Floats floats = Must(RunKernel(native::kIntegerLinear, args));
    for (size_t i = 0; i < exact.size(); ++i) ASSERT_NEAR(floats.values[i], exact[i], 1e-5) << i;
    args.output_grid = &output_grid.tensor;
    ExpectRounded(Must(RunKernel<uint8_t>(native::kIntegerLinear, args)), output_grid,
                  [&](int64_t i) { return exact[i]; });
  });
}

TEST(IntegerLinear, FinishesWithAnyEpilogue) {
  for (const bool has_inner_grid : {false, true}) {
    for (const Residual residual : {Residual::kNone, Residual::kBytes, Residual::kFloats}) {
      for (const PlainActivation& activation : kPlainActivations) {
        CheckEpilogue(64 + 59, kInt8, has_inner_grid, residual, activation);
        CheckEpilogue(19, kIntegerFormats[3], has_inner_grid, residual, activation);
      }
    }
  }
}

TEST(IntegerLinear, RoundsTiesToEvenAndSaturatesWhateverTheGrids) {
  const Bytes input({6, 1}, {0, 127, 129, 131, 133, 255});
  const Weights weights({1, 1}, kInt8, 0, 1);
  const auto run = [&](const Floats& from, const Floats& to) {
    return Must(RunKernel<uint8_t>(native::kIntegerLinear, {.input = input.tensor,
                                                            .input_grid = from.tensor,
                                                            .weights = weights.tensor,
                                                            .output_grid = &to.tensor}))
        .values;
  };
  using testing::ElementsAre;
  OnEachTargetAndTeam([&](int) {
    EXPECT_THAT(run(GridOf(1, 128), GridOf(2, 11)), ElementsAre(0, 11, 11, 13, 13, 75));
    EXPECT_THAT(run(GridOf(1e30F, 128), GridOf(1, 11)), ElementsAre(0, 0, 255, 255, 255, 255));
    EXPECT_THAT(run(GridOf(NAN, NAN), GridOf(1, 11)), testing::Each(0));
    EXPECT_THAT(run(GridOf(1, -1e30F), GridOf(1, 1e30F)), testing::ElementsAreArray(input.values));
    const Floats unknown = GridOf(NAN, NAN);
    EXPECT_THAT(Must(RunKernel(native::kIntegerLinear, {.input = input.tensor,
                                                        .input_grid = unknown.tensor,
                                                        .weights = weights.tensor}))
                    .values,
                testing::Each(testing::IsNan()));
  });
}

TEST(IntegerLinear, RefusesArgumentsThatDoNotFit) {
  const Bytes input({2, 32}, 1);
  const Floats grid = GridOf(1, 0);
  const Weights weights({3, 32}, kInt8);
  const auto error = [&](const Tensor& grids, const Tensor& right, const Tensor* residual = nullptr,
                         const Tensor* inner_grid = nullptr) {
    return ErrorOf(RunKernel(native::kIntegerLinear, {.input = input.tensor,
                                                      .input_grid = grids,
                                                      .weights = right,
                                                      .inner_grid = inner_grid,
                                                      .residual = residual}));
  };
  EXPECT_EQ(error(grid.tensor, weights.tensor), "ok");
  EXPECT_THAT(error(grid.tensor, Floats({3, 32}, 1).tensor), HasSubstr("must be integers"));
  EXPECT_THAT(error(grid.tensor, Weights({3, 31}, kInt8).tensor), HasSubstr("does not fit"));
  EXPECT_THAT(error(grid.tensor, Weights({1, 32769}, kInt8).tensor), HasSubstr("overflow"));
  for (const Shape& leading : {Shape{3}, Shape{2, 32}})
    EXPECT_THAT(error(GridsFor(leading).tensor, weights.tensor), HasSubstr("a grid of shape"));
  const Bytes residual({2, 3}, 1);
  EXPECT_THAT(error(grid.tensor, weights.tensor, &residual.tensor), HasSubstr("uint8 with a grid"));
  const Floats two_grids = GridsFor({2});
  EXPECT_THAT(error(grid.tensor, weights.tensor, nullptr, &two_grids.tensor), HasSubstr("[2]"));
}

struct ByteConvolution {
  Shape input;
  int64_t groups;
  int64_t outputs;  // of a group
  Sizes kernel, strides, pads, dilations;
};

// The last axis varies fastest.
Sizes CoordinatesOf(int64_t index, const Sizes& sizes) {
  Sizes coordinates(sizes.size());
  for (size_t i = sizes.size(); i-- > 0; index /= sizes[i]) coordinates[i] = index % sizes[i];
  return coordinates;
}

std::vector<double> PlainConvolution(const ByteConvolution& c, const Bytes& input,
                                     const Floats& grids, const Weights& weights) {
  const int rank = c.input.rank() - 2;
  const int64_t inputs = c.input.back() / c.groups;
  Sizes sizes = {c.input[0]};
  for (int i = 0; i < rank; ++i) {
    const int64_t padded = c.input[i + 1] + c.pads[i] + c.pads[rank + i];
    sizes.push_back((padded - (c.kernel[i] - 1) * c.dilations[i] - 1) / c.strides[i] + 1);
  }
  std::vector<double> result;
  for (int64_t pixel = 0; pixel < Shape(sizes).element_count(); ++pixel) {
    const Sizes at = CoordinatesOf(pixel, sizes);
    const float* const grid = &grids.values[grids.values.size() == 2 ? 0 : 2 * at[0]];
    std::vector<int> patches(c.groups * weights.depth);
    for (int64_t tap = 0; tap < weights.depth / inputs; ++tap) {
      const Sizes offsets = CoordinatesOf(tap, c.kernel);
      int64_t source = at[0];
      bool is_inside = true;
      for (int i = 0; i < rank; ++i) {
        const int64_t x = at[i + 1] * c.strides[i] - c.pads[i] + offsets[i] * c.dilations[i];
        is_inside &= x >= 0 && x < c.input[i + 1];
        source = source * c.input[i + 1] + x;
      }
      for (int64_t i = 0; is_inside && i < c.input.back(); ++i) {
        patches[i / inputs * weights.depth + tap * inputs + i % inputs] =
            input.values[source * c.input.back() + i] - static_cast<int>(grid[1]);
      }
    }
    for (int64_t n = 0; n < c.groups * c.outputs; ++n)
      result.push_back(weights.Dot(n, &patches[n / c.outputs * weights.depth]) * grid[0]);
  }
  return result;
}

TEST(IntegerConvolution, SumsExactlyOverAnyWindow) {
  const ByteConvolution cases[] = {
      {{2, 19, 17, 3}, 1, 20, {7, 7}, {2, 2}, {3, 3, 3, 3}, {1, 1}},
      {{2, 9, 8, 1}, 1, 5, {3, 3}, {1, 1}, {1, 0, 2, 1}, {1, 2}},
      {{2, 11, 10, 32}, 1, 18, {3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
      {{2, 7, 6, 20}, 1, 70, {3, 2}, {2, 1}, {2, 1, 0, 1}, {2, 1}},
      {{2, 5, 6, 24}, 1, 33, {1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}},
      {{2, 5, 6, 48}, 1, 16, {1, 1}, {2, 2}, {0, 0, 0, 0}, {1, 1}},
      {{2, 6, 5, 12}, 3, 4, {3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
      {{2, 6, 5, 10}, 2, 19, {3, 3}, {2, 1}, {1, 1, 1, 1}, {1, 1}},
      {{2, 6, 5, 14}, 2, 3, {1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}},
      {{2, 6, 5, 32}, 2, 17, {1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}},
      {{3, 150, 18}, 1, 9, {5}, {1}, {7, 2}, {3}},
      {{2, 4, 5, 3, 16}, 1, 7, {2, 3, 2}, {1, 2, 1}, {1, 1, 0, 0, 1, 1}, {1, 1, 1}},
  };
  int turn = 0;
  for (const ByteConvolution& c : cases) {
    for (const Floats& grids : {GridOf(1, 0), GridOf(1, 140), GridsFor({c.input[0]})}) {
      SCOPED_TRACE(Text(c.input, " in ", c.groups, " groups, turn ", turn));
      const Bytes input = InputAround(c.input, static_cast<int>(grids.values[1]));
      const int64_t depth = Shape(c.kernel).element_count() * c.input.back() / c.groups;
      const Weights weights({c.groups, c.outputs, depth}, kIntegerFormats[turn++ % 4]);
      const std::vector<double> sums = PlainConvolution(c, input, grids, weights);
      OnEachTargetAndTeam([&](int threads) {
        ExpectExactly(Must(RunKernel(native::kIntegerConvolution,
                                     {.input = input.tensor,
                                      .input_grid = grids.tensor,
                                      .weights = weights.tensor,
                                      .kernel = c.kernel,
                                      .strides = c.strides,
                                      .pads = c.pads,
                                      .dilations = c.dilations},
                                     threads)),
                      sums);
      });
    }
  }
}

TEST(IntegerConvolution, GivesEachGroupItsOwnScalesBiasAndResidual) {
  const ByteConvolution c{{1, 30, 24}, 3, 21, {3}, {1}, {1, 1}, {1}};
  const Bytes input(c.input, 1);
  const Floats grid = GridOf(0.02F, 100);
  const Weights weights({3, 21, 24}, kIntegerFormats[1], 0.001F);
  const Floats bias({63}, 2);
  const Bytes residual({1, 30, 63}, 3);
  const std::vector<double> sums = PlainConvolution(c, input, grid, weights);
  OnEachTargetAndTeam([&](int threads) {
    const Bytes result = Must(RunKernel<uint8_t>(native::kIntegerConvolution,
                                                 {.input = input.tensor,
                                                  .input_grid = grid.tensor,
                                                  .weights = weights.tensor,
                                                  .bias = &bias.tensor,
                                                  .residual = &residual.tensor,
                                                  .residual_grid = &grid.tensor,
                                                  .output_grid = &grid.tensor,
                                                  .kernel = c.kernel,
                                                  .strides = c.strides,
                                                  .pads = c.pads,
                                                  .dilations = c.dilations},
                                                 threads));
    ExpectRounded(result, grid, [&](int64_t i) {
      return sums[i] + bias.values[i % 63] + ValueOf(residual.values[i], grid);
    });
  });
}

}  // namespace
}  // namespace pteron::kernels
