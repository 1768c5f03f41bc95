#include "kernels/native/line_winograd.h"

#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/core/gemm.h"

namespace pteron::kernels {
namespace {

// What other work costs, in products. A value is one float at one point. Weights count for more
// than they take, which keeps plain sums for short sequences: there the gain is small, and a speech
// synthesiser magnifies the rounding.
constexpr double kProductsPerLineWeight = 20;
constexpr double kProductsPerLineValue = 6;
constexpr double kProductsPerLineRow = 30;  // at one point, however short it is
constexpr double kProductsPerLineLayer = 25e3;
// For the transformed weights of a layer, and for the inputs of a block.
constexpr double kMostTransformedFloats = 1 << 21;
// With two taps in a part, the gain is too small for more memory.
constexpr double kMostWeightsOfTwoTaps = 1 << 17;

constexpr int64_t kMostChannelsOfSignal = 4;

// A block has enough pixels to repay fetching the weights, and more while it fits the first cache.
constexpr int64_t kFewestPixelsPerBlock = 48;
constexpr int64_t kMostPixelsPerBlock = 192;
constexpr int64_t kFloatsPerBlock = 1 << 10;  // at one point
constexpr int64_t kFewestPixelsPerThread = 12;

// The start of a thread's scratch space.
struct alignas(64) LineState {
  bool has_layer = false;
};

bool IsIdle(const Window::Axis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
}

double Real(int64_t value) { return static_cast<double>(value); }

// The extra cache line keeps the points out of each other's cache sets.
int64_t PointStride(int64_t floats) { return RoundUp(floats, 32) + 16; }

}  // namespace

LineWinograd::LineWinograd(const ConvolutionProduct& product)
    : product_(product), channels_(product.window.channels()) {
  if (product.window.output_pixels() == 0 || product.depth == 0 || product.outputs == 0 ||
      Real(product.depth) * Real(outputs()) > kMostTransformedFloats || !FindAxes())
    return;
  tiles_per_line_ = along_.TilesOf(simd::kLineTile);
  const int64_t wanted = std::clamp(kFloatsPerBlock / (along_.stride * channels_ + outputs()),
                                    kFewestPixelsPerBlock, kMostPixelsPerBlock);
  most_tiles_ = CeilDiv(wanted, across_.output);
  most_pixels_ = CeilDiv(across_.output, std::max<int64_t>(across_.output / wanted, 1));
  simd::LineParts best;
  for (int64_t taps = simd::kFewestLineTaps;
       taps <= std::min(CeilDiv(along_.kernel, along_.stride), simd::kMostLineTaps); ++taps) {
    const int64_t period = taps * along_.stride;
    parts_ = {
        taps, along_.stride,
        along_.kernel / period * along_.stride + std::min(along_.kernel % period, along_.stride)};
    if (const double cost = CostOfParts(); cost < cost_) {
      best = parts_;
      cost_ = cost;
    }
  }
  parts_ = best;
}

bool LineWinograd::FindAxes() {
  const auto& axes = product_.window.axes();
  size_t along = 0;
  for (; along < axes.size() && IsIdle(axes[along]); ++along) lines_per_image_ *= axes[along].input;
  if (along == axes.size()) return false;
  along_ = axes[along];
  if (along == 1) across_ = axes[2];
  if (along == 0) {
    if (!IsIdle(axes[1]) || !IsIdle(axes[2])) return false;
    across_.input = across_.output = axes[1].input * axes[2].input;
  }
  // A filter bank's quiet results must not get the rounding of the loud ones beside them, nor must
  // the zeros and whole numbers that a filter makes of a mask.
  if (channels_ <= kMostChannelsOfSignal * product_.groups &&
      (along_.kernel == product_.window.taps() || product_.outputs <= kMostChannelsOfSignal))
    return false;
  return along_.kernel > along_.stride && (along_.stride == 1 || along_.dilation == 1);
}

double LineWinograd::CostOfParts() const {
  const double row = Real(channels_) * (Real(most_pixels_ - 1) * Real(across_.stride) +
                                        Real(across_.kernel - 1) * Real(across_.dilation) + 1);
  const double points = Real(parts_.points());
  const double per_tap = product_.CostOfPixel() / Real(along_.kernel);
  if (points * Real(parts_.count) * std::max(per_tap, Real(most_tiles_) * row) >
      kMostTransformedFloats)
    return INFINITY;
  if (parts_.taps == 2 && points * Real(parts_.count) * per_tap > kMostWeightsOfTwoTaps)
    return INFINITY;
  const double weights = ((points - 1) * Real(parts_.count) + Real(whole_parts())) * per_tap;
  const int64_t tiles = std::min(most_tiles_, tiles_per_line_);
  const double rows = Real(RowsFor(tiles)) / Real(tiles);
  const double values = rows * row + Real(most_pixels_ * RoundUp(outputs(), 8));
  const double per_tile = Real(across_.output) * weights +
                          Real(CeilDiv(across_.output, most_pixels_)) * points *
                              (kProductsPerLineValue * values + kProductsPerLineRow * (rows + 1));
  return Real(lines_per_image_ * tiles_per_line_) * per_tile + kProductsPerLineWeight * weights +
         kProductsPerLineLayer;
}

bool LineWinograd::shares_rows() const {
  return parts_.taps == simd::kLineTile && parts_.count > 2 && along_.stride == 1 &&
         along_.dilation == 1 && across_.output == 1 && tiles_per_line_ >= kFewestPixelsPerThread;
}

int64_t LineWinograd::RowsFor(int64_t tiles) const {
  return shares_rows() ? tiles + parts_.count - 1 : tiles * parts_.count;
}

int64_t LineWinograd::whole_parts() const {
  if (product_.goes_by_dots()) return parts_.count;
  const int64_t period = parts_.taps * parts_.stride;
  return along_.kernel / period * parts_.stride +
         std::max<int64_t>(along_.kernel % period - (period - parts_.stride), 0);
}

int64_t LineWinograd::Extent(int64_t pixels) const { return across_.Extent(pixels) * channels_; }

int64_t LineWinograd::panel_width() const {
  return product_.goes_by_dots() ? 1 : simd::kPanelWidth;
}
int64_t LineWinograd::panels() const {
  return product_.groups * CeilDiv(product_.outputs, panel_width());
}
int64_t LineWinograd::weights_per_tap() const {
  return product_.depth / along_.kernel * panel_width();
}

int64_t LineWinograd::weight_floats() const {
  return PointStride(panels() * parts_.count * weights_per_tap());
}
int64_t LineWinograd::input_floats() const {
  return PointStride(RowsFor(most_tiles_) * Extent(most_pixels_));
}
int64_t LineWinograd::sum_floats() const {
  return PointStride(most_tiles_ * most_pixels_ * outputs());
}

int64_t LineWinograd::layer_floats() const {
  return parts_.points() * weight_floats() + sum_floats();
}

bool LineWinograd::shares_layer() const { return layer_floats() > CachedFloats() / 2; }

// Zeros are shared. A thread has inputs, sums, and tables for a product.
ScratchSize LineWinograd::scratch() const {
  const int64_t entries = most_tiles_ * most_pixels_ + parts_.count * across_.kernel;
  ScratchSize size{RoundUp(Extent(most_pixels_), 16) * 4,
                   int64_t{sizeof(LineState)} +
                       parts_.points() * (input_floats() + sum_floats()) * 4 +
                       RoundUp(entries, 8) * 8};
  (shares_layer() ? size.shared : size.per_thread) += layer_floats() * 4;
  return size;
}

void LineWinograd::TransformWeights(const float* weights, int64_t begin, int64_t end,
                                    float* transformed) const {
  const int64_t per_tap = weights_per_tap();
  const int64_t point_stride = weight_floats();
  for (int64_t i = begin; i < end; ++i) {
    const int64_t tap = parts_.FirstTap(i % parts_.count);
    simd::TransformLineWeights(parts_, weights + (i / parts_.count * along_.kernel + tap) * per_tap,
                               CeilDiv(along_.kernel - tap, along_.stride), per_tap,
                               transformed + i * per_tap, point_stride);
  }
}

// The result starts where the padding does.
simd::LineTiles LineWinograd::TransformInput(simd::LineLayer layer, const Block& block,
                                             float* scratch) const {
  const int64_t pitch = Extent(block.pixels);
  const int64_t left = (block.x * across_.stride - across_.pad_before) * channels_;
  const auto [before, inside] = BeforeAndInside(left, pitch, layer.row_floats);
  simd::LineTiles in{block.tile,       block.tiles, left + before, inside,
                     scratch + before, pitch,       input_floats()};
  for (int64_t point = 0; inside < pitch && point < parts_.points(); ++point) {
    float* row = scratch + point * in.point_stride;
    for (int64_t i = 0; i < RowsFor(block.tiles); ++i, row += pitch) {
      std::fill(row, row + before, 0.0F);
      std::fill(row + before + inside, row + pitch, 0.0F);
    }
  }
  if (shares_rows()) {
    layer.input += block.tile / tiles_per_line_ * along_.input * layer.row_floats;
    layer.parts.count = 1;
    in.first = block.tile % tiles_per_line_;
    in.count = RowsFor(block.tiles);
    layer.tiles_per_line = in.first + in.count;
  }
  if (inside > 0) simd::TransformLineInput(layer, in);
  in.data = scratch;
  return in;
}

// All but the pointers. A `left_stride` of zero stands for a table.
simd::GemmBlock LineWinograd::RowsOf(const Block& block, int64_t pitch, int64_t parts) const {
  const int64_t run = product_.depth / along_.kernel;
  simd::GemmBlock rows = DenseGemm(nullptr, nullptr, nullptr, block.tiles * block.pixels,
                                   product_.outputs, parts * run);
  rows.panel_stride = parts_.count * weights_per_tap();
  rows.out_stride = outputs();
  rows.out_is_near = true;
  const bool has_gaps = across_.kernel > 1 && (product_.groups > 1 || across_.dilation > 1);
  const int64_t step = across_.stride * channels_;
  rows.left_stride = block.pixels == 1 ? rows_per_tile() * pitch : step;
  const bool is_even =
      block.tiles == 1 || block.pixels == 1 || parts_.count * pitch == block.pixels * step;
  if (is_even && !has_gaps && (parts == 1 || pitch == run)) return rows;
  rows.left_stride = 0;
  rows.segments = parts * (has_gaps ? across_.kernel : 1);
  rows.segment_length = parts * run / rows.segments;
  return rows;
}

void LineWinograd::Multiply(const Block& block, const simd::LineTiles& in, const float* weights,
                            const simd::LineTiles& sums, int64_t* tables) const {
  const simd::GemmBlock all = RowsOf(block, in.pitch, parts_.count);
  const simd::GemmBlock last = RowsOf(block, in.pitch, whole_parts());
  int64_t* const offsets = tables;
  auto* const starts = reinterpret_cast<const float**>(tables + all.segments);
  for (int64_t tile = 0, row = 0; all.left_stride == 0 && tile < block.tiles; ++tile) {
    const float* start = in.data + tile * rows_per_tile() * in.pitch;
    for (int64_t x = 0; x < block.pixels; ++x, start += across_.stride * channels_)
      starts[row++] = start;
  }
  const int64_t per_part = std::max<int64_t>(all.segments / parts_.count, 1);
  const int64_t point_stride = weight_floats();
  const int64_t per_group = panels() / product_.groups * all.panel_stride;
  const int64_t group_channels = channels_ / product_.groups;
  const auto multiply = product_.goes_by_dots() ? simd::DotProducts : simd::Gemm;
  for (int64_t point = 0; point < parts_.points(); ++point) {
    simd::GemmBlock rows = point + 1 < parts_.points() ? all : last;
    for (int64_t group = 0; group < product_.groups; ++group) {
      const int64_t shift = point * in.point_stride + group * group_channels;
      rows.left = in.data + shift;
      if (rows.left_stride == 0) {
        for (int64_t i = 0, part = 0; i < rows.segments; ++part) {
          for (int64_t tap = 0; tap < per_part; ++tap)
            offsets[i++] = shift + part * in.pitch + tap * across_.dilation * channels_;
        }
        rows.row_table = starts;
        rows.segment_offsets = offsets;
      }
      rows.right = weights + point * point_stride + group * per_group;
      rows.out = sums.data + point * sums.point_stride + group * product_.outputs;
      multiply(rows);
    }
  }
}

void LineWinograd::Run(const Call& call, const float* weights, float* shared,
                       simd::LineLayer layer) const {
  const int64_t pieces = panels() * parts_.count;
  const int64_t bias_at = parts_.points() * weight_floats();
  const auto prepare = [&](int64_t begin, int64_t end, float* transformed) {
    TransformWeights(weights, begin, end, transformed);
    for (int64_t x = 0; begin == 0 && layer.bias != nullptr && x < most_pixels_; ++x)
      std::copy_n(layer.bias, outputs(), transformed + bias_at + x * outputs());
  };
  const int64_t own_floats = shares_layer() ? 0 : layer_floats();
  if (shares_layer()) {
    call.ForRanges(pieces, weights_per_tap() * parts_.points() / 4,
                   [&](int64_t begin, int64_t end, int) { prepare(begin, end, shared); });
  }
  layer.zeros = Zeros(Extent(most_pixels_), shared + layer_floats() - own_floats);
  layer.parts = parts_;
  layer.length = along_.input;
  layer.out_length = along_.output;
  layer.dilation = along_.dilation;
  layer.pad_before = along_.pad_before;
  layer.row_floats = across_.input * channels_;
  layer.out_row_floats = across_.output * outputs();
  layer.tiles_per_line = tiles_per_line_;

  const int64_t threads = call.thread_count();
  const int64_t tiles =
      product_.window.output_pixels() / along_.output / across_.output * tiles_per_line_;
  // A block does not cross from one stretch of tiles to the next.
  const int64_t stretches = shares_rows() ? tiles / tiles_per_line_ : 1;
  const int64_t stretch = tiles / stretches;
  const int64_t per_stretch =
      std::min(RoundUp(CeilDiv(stretch, most_tiles_), stretches < threads ? threads : 1), stretch);
  const int64_t down = stretches * per_stretch;
  const int64_t across = std::max(CeilDiv(across_.output, most_pixels_),
                                  std::min(down % threads == 0 || down >= 4 * threads ? 1 : threads,
                                           across_.output / kFewestPixelsPerThread));
  const auto tile_of = [&](int64_t i) {
    return i / per_stretch * stretch + stretch * (i % per_stretch) / per_stretch;
  };
  for (int slot = 0; slot < threads; ++slot) *call.thread_scratch<LineState>(slot) = {};
  call.ForEach(down * across, [&](int64_t task, int slot) {
    const int64_t tile = tile_of(task / across);
    const int64_t x = across_.output * (task % across) / across;
    const Block block{tile, tile_of(task / across + 1) - tile, x,
                      across_.output * (task % across + 1) / across - x};
    auto* const state = call.thread_scratch<LineState>(slot);
    float* const transformed = own_floats == 0 ? shared : reinterpret_cast<float*>(state + 1);
    float* const scratch = reinterpret_cast<float*>(state + 1) + own_floats;
    if (own_floats > 0 && !std::exchange(state->has_layer, true)) prepare(0, pieces, transformed);
    const simd::LineTiles in = TransformInput(layer, block, scratch);
    const int64_t floats = block.pixels * outputs();
    const simd::LineTiles sums{
        tile,   block.tiles, x * outputs(), floats, scratch + parts_.points() * in.point_stride,
        floats, sum_floats()};
    Multiply(block, in, transformed, sums,
             reinterpret_cast<int64_t*>(sums.data + parts_.points() * sums.point_stride));
    simd::LineLayer own = layer;
    if (layer.bias != nullptr) own.bias = transformed + bias_at;
    simd::FinishLineTiles(own, sums);
  });
}

}  // namespace pteron::kernels
