// Sampling a channels-last tensor at positions that another tensor gives.
#include <cmath>

#include "kernels/core/cubic.h"
#include "kernels/core/table.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

constexpr int kMostAxes = 3;

// The samples along one axis that lie inside the input.
struct AxisTaps {
  int count = 0;
  int64_t index[4] = {};
  float weight[4] = {};
};

struct Sampling {
  enum class Mode : uint8_t { kNearest, kLinear, kCubic } mode;
  enum class Padding : uint8_t { kZeros, kBorder, kReflection } padding;
  bool align_corners;
  bool in_pixels;  // or else from -1 to 1

  // Brings a position into the input, unless the padding is zeros.
  float Fold(float x, float size) const {
    if (padding == Padding::kZeros) return x;
    const float low = align_corners ? 0 : -0.5F;
    const float span = align_corners ? size - 1 : size;
    if (padding == Padding::kReflection && span > 0 && (x < low || x > low + span)) {
      x = low + span - std::fabs(std::fmod(std::fabs(x - low), 2 * span) - span);
    }
    return std::clamp(x, 0.0F, size - 1);
  }

  float PositionOf(float coordinate, float size) const {
    float x = align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    if (in_pixels) x = coordinate;
    return mode == Mode::kCubic ? x : Fold(x, size);
  }

  // The usual case: linear, and between four pixels of the image. False if it is not that.
  bool BlendInside(const float* point, const float* image, const Shape& shape, float* out) const {
    if (mode != Mode::kLinear || shape.rank() != 4) return false;
    const auto height = static_cast<float>(shape[1]);
    const auto width = static_cast<float>(shape[2]);
    const float x = PositionOf(point[0], width);
    const float y = PositionOf(point[1], height);
    if (!(x >= 0 && x < width - 1 && y >= 0 && y < height - 1)) return false;
    const auto column = static_cast<int64_t>(x);
    const auto line = static_cast<int64_t>(y);
    if (column + 1 >= shape[2] || line + 1 >= shape[1]) return false;  // a huge size is rounded
    const float right = x - static_cast<float>(column);
    const float down = y - static_cast<float>(line);
    const int64_t channels = shape[3];
    const float* const upper = image + (line * shape[2] + column) * channels;
    const float* const lower = upper + shape[2] * channels;
    const float weights[] = {(1 - down) * (1 - right), (1 - down) * right, down * (1 - right),
                             down * right};
    for (int64_t c = 0; c < channels; ++c) {
      out[c] = weights[0] * upper[c] + weights[1] * upper[channels + c] + weights[2] * lower[c] +
               weights[3] * lower[channels + c];
    }
    return true;
  }

  AxisTaps TapsAt(float coordinate, int64_t input) const {
    const auto size = static_cast<float>(input);
    const float x = PositionOf(coordinate, size);
    AxisTaps taps;
    const auto add = [&](float position, float weight) {
      position = Fold(position, size);
      if (!(position >= 0 && position <= size - 1)) return;
      taps.index[taps.count] = std::min(static_cast<int64_t>(position), input - 1);
      taps.weight[taps.count++] = weight;
    };
    const float below = std::floor(x);
    if (mode == Mode::kNearest) {
      add(std::nearbyint(x), 1);
    } else if (mode == Mode::kLinear) {
      add(below, 1 - (x - below));
      add(below + 1, x - below);
    } else {
      for (const float step : {-1.0F, 0.0F, 1.0F, 2.0F})
        add(below + step, CubicWeight(below + step - x, -0.75F));
    }
    return taps;
  }
};

// Adds the weighted pixels of every combination of taps from `axis` on.
void Accumulate(const AxisTaps* taps, const Shape& shape, int axis, const float* input,
                int64_t pixel, float weight, float* out) {
  if (axis == shape.rank() - 2) {
    for (int64_t c = 0; c < shape.back(); ++c) out[c] += weight * input[pixel * shape.back() + c];
    return;
  }
  for (int i = 0; i < taps[axis].count; ++i) {
    Accumulate(taps, shape, axis + 1, input, pixel * shape[axis + 1] + taps[axis].index[i],
               weight * taps[axis].weight[i], out);
  }
}

absl::Status GridSample(Call& call, const Args<native::GridSample>& args, bool in_pixels) {
  const Shape& shape = args.input.shape;
  const Shape& grid = args.grid.shape;
  const int axes = shape.rank() - 2;
  PTERON_REQUIRE(axes >= 1 && axes <= kMostAxes && grid.rank() == shape.rank() &&
                     grid[0] == shape[0] && grid.back() == axes && shape.Product(1, axes + 1) > 0,
                 "a grid of shape ", grid, " does not fit an input of shape ", shape);
  PTERON_REQUIRE(args.mode >= 0 && args.mode <= 2 && args.padding >= 0 && args.padding <= 2,
                 "unknown mode or padding");
  if (call.planning()) {
    Shape result = grid;
    result.back() = shape.back();
    return call.Declare(DType::kFloat32, result);
  }
  const Sampling sampling{static_cast<Sampling::Mode>(args.mode),
                          static_cast<Sampling::Padding>(args.padding), args.align_corners,
                          in_pixels};
  const int64_t positions = grid.Product(1, axes + 1);
  call.ForRanges(shape[0] * positions, 4 * shape.back() + 64, [&](int64_t begin, int64_t end, int) {
    const int64_t image_floats = shape.Product(1, shape.rank());
    for (int64_t i = begin; i < end; ++i) {
      float* const out = call.output().as<float>() + i * shape.back();
      const float* const image = args.input.as<float>() + i / positions * image_floats;
      if (sampling.BlendInside(args.grid.as<float>() + i * axes, image, shape, out)) continue;
      AxisTaps taps[kMostAxes];
      for (int axis = 0; axis < axes; ++axis) {
        taps[axis] =
            sampling.TapsAt(args.grid.as<float>()[(i + 1) * axes - 1 - axis], shape[axis + 1]);
      }
      std::fill_n(out, shape.back(), 0.0F);
      Accumulate(taps, shape, 0, image, 0, 1, out);
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kGridSampleKernels[] = {
    PTERON_KERNEL(native::kGridSample, GridSample(call, args, false)),
    PTERON_KERNEL(native::kSamplePixels, GridSample(call,
                                                    {.input = args.input,
                                                     .grid = args.grid,
                                                     .mode = 1,
                                                     .padding = 0,
                                                     .align_corners = false},
                                                    true)),
};

}  // namespace

KernelList GridSampleKernels() { return {kLinked<kGridSampleKernels>}; }

}  // namespace pteron::kernels
