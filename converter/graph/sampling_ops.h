// Sampling [N, C, spatial...] values at computed positions, and putting patches back.
#pragma once

#include "converter/graph/window_ops.h"

namespace pteron::converter {

// The settings are those of native::kGridSample.
Value SampleGrid(Value x, Value grid, int64_t mode, int64_t padding, bool align_corners);
// The grid that matrices [N, axes, axes + 1] make for a result of `size`.
Value AffineGrid(Value theta, const Dims& size, bool align_corners);

struct Deformation {
  Value offsets;  // [N, groups * taps * axes, output...], in pixels
  Value mask;     // optional; [N, groups * taps, output...]
  int64_t groups;
};
Value DeformedConvolution(Value x, Value weights, Value bias, const WindowSpec& window,
                          int64_t weight_groups, const Deformation& by);

// Adds each patch of [N, C * taps, windows] to its place in [N, C, image...].
Value AddUpPatches(Value x, const Dims& image, WindowSpec window);

}  // namespace pteron::converter
