#include "kernels/native/padded_band.h"

#include "base/arithmetic.h"
#include "kernels/simd/copy_rows.h"

namespace pteron::kernels {
namespace {

// Enough rows to repay fetching weights that are not in cache.
constexpr int64_t kFewestRows = 96;
constexpr int64_t kCachedWeights = 1 << 16;
constexpr double kMostCopiedFloats = 1 << 17;

bool IsPadded(const Window::Axis& axis) { return axis.pad_before != 0 || axis.pad_after != 0; }

}  // namespace

PaddedBand::PaddedBand(const Window& window, int64_t groups, int64_t outputs)
    : height_(window.axes()[1]),
      width_(window.axes()[2]),
      all_channels_(window.channels()),
      channels_(all_channels_ / groups),
      by_lines_(width_.output >= kFewestRows) {
  const Window::Axis& depth = window.axes()[0];
  if (depth.input != 1 || IsPadded(depth) || rows_per_batch() == 0 || channels_ == 0) return;
  const double products = static_cast<double>(window.taps()) * static_cast<double>(channels_);
  if (rows_per_batch() < kFewestRows && products * static_cast<double>(outputs) > kCachedWeights)
    return;
  suits_ = true;
  if (groups == 1 && !IsPadded(height_) && !IsPadded(width_)) return;
  const int64_t rows = std::min(rows_per_batch(), kMostRowsPerTask);
  const int64_t lines = by_lines_ ? 1 : std::min(rows / width_.output + 2, height_.output);
  const double floats = static_cast<double>(height_.Extent(lines)) *
                        static_cast<double>(width_.Extent(std::min(width_.output, rows))) *
                        static_cast<double>(channels_);
  // With large strides or dilations, most of the rectangle is not read.
  suits_ = floats <= std::min(kMostCopiedFloats, 2 * products * static_cast<double>(rows));
  if (suits_) copied_floats_ = static_cast<int64_t>(floats);
}

int64_t PaddedBand::scratch_per_thread() const {
  return RoundUp(copied_floats_, 16) * 4 + RoundUp(kMostRowsPerTask + segments(), 8) * 8;
}

void PaddedBand::Copy(const float* image, const Rectangle& part, float* lines,
                      int64_t pitch) const {
  const auto [before, inside] = BeforeAndInside(part.left, part.pixels, width_.input);
  for (int64_t y = part.top; y < part.top + part.lines; ++y) {
    float* target = lines + (y - part.top) * pitch;
    float* const end = target + part.pixels * channels_;
    if (y >= 0 && y < height_.input && inside > 0) {
      target = std::fill_n(target, before * channels_, 0.0F);
      const float* const source = image + (y * width_.input + part.left + before) * all_channels_;
      const int64_t runs = channels_ == all_channels_ ? 1 : inside;
      simd::CopyRows(reinterpret_cast<const std::byte*>(source), all_channels_ * 4,
                     reinterpret_cast<std::byte*>(target), channels_ * 4, runs,
                     inside / runs * channels_ * 4);
      target += inside * channels_;
    }
    std::fill(target, end, 0.0F);
  }
}

void PaddedBand::FindRows(const float* input, int64_t pixel, std::byte* scratch,
                          simd::GemmBlock& block) const {
  auto* const copy = reinterpret_cast<float*>(scratch);
  auto* const offsets = reinterpret_cast<int64_t*>(copy + RoundUp(copied_floats_, 16));
  auto* const starts = reinterpret_cast<const float**>(offsets + segments());

  const int64_t line = pixel / width_.output;
  int64_t x = pixel % width_.output;
  const int64_t lines = CeilDiv(x + block.rows, width_.output);
  const int64_t first_x = lines == 1 ? x : 0;
  const Rectangle part{line % height_.output * height_.stride - height_.pad_before,
                       first_x * width_.stride - width_.pad_before, height_.Extent(lines),
                       width_.Extent(lines == 1 ? block.rows : width_.output)};
  const float* const image =
      input + line / height_.output * height_.input * width_.input * all_channels_;
  const int64_t end_x = lines == 1 ? x + block.rows : width_.output;
  const auto left_of = [&](int64_t output) { return output * width_.stride - width_.pad_before; };

  // The windows from `inner` to before `outer` need no padding at their sides. Those around them go
  // to the two ends of a copy whose lines are as far apart as the image's.
  int64_t inner = std::clamp(CeilDiv(width_.pad_before, width_.stride), first_x, end_x);
  const int64_t room = width_.input + width_.pad_before - width_.Extent(1);
  int64_t outer = std::clamp(room < 0 ? 0 : room / width_.stride + 1, inner, end_x);
  const int64_t before = inner == first_x ? 0 : width_.Extent(inner - first_x);
  const int64_t after = outer == end_x ? 0 : width_.Extent(end_x - outer);
  int64_t pitch = width_.input * channels_;
  const bool is_in_place =
      channels_ == all_channels_ && part.top >= 0 && part.top + part.lines <= height_.input &&
      (before + after == 0 ||
       (2 * (before + after) <= width_.input &&
        (part.lines - 1) * pitch + (before + after) * channels_ <= copied_floats_));
  if (is_in_place) {
    if (before > 0) Copy(image, {part.top, part.left, part.lines, before}, copy, pitch);
    if (after > 0)
      Copy(image, {part.top, left_of(outer), part.lines, after}, copy + before * channels_, pitch);
  } else {
    pitch = part.pixels * channels_;
    inner = outer = end_x;
    Copy(image, part, copy, pitch);
  }

  const int64_t step = width_.stride * channels_;
  for (int64_t y = 0, row = 0; y < lines; ++y, x = 0) {
    const int64_t down = y * height_.stride * pitch;
    const int64_t last = std::min(width_.output, x + block.rows - row);
    for (; x < std::min(inner, last); ++x) starts[row++] = copy + down + (x - first_x) * step;
    for (; x < std::min(outer, last); ++x)
      starts[row++] = image + part.top * pitch + down + left_of(x) * channels_;
    for (; x < last; ++x) starts[row++] = copy + before * channels_ + down + (x - outer) * step;
  }
  const int64_t across = segments() / height_.kernel;
  for (int64_t h = 0; h < height_.kernel; ++h) {
    for (int64_t w = 0; w < across; ++w)
      offsets[h * across + w] = h * height_.dilation * pitch + w * width_.dilation * channels_;
  }
  block.row_table = starts;
  block.segment_offsets = offsets;
}

}  // namespace pteron::kernels
