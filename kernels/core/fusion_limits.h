// Where fused convolutions pay. The converter and the loader of XNNPACK delegates both ask.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace pteron::kernels {

// Fusing a depthwise layer with its neighbours pays on large images. Where the height is not known,
// few channels tell an early and so large layer.
inline constexpr int64_t kMostChannelsOfEarlyLayer = 256;

// Whether the windows of a pool without padding or dilation lie side by side, and are low enough
// for a band to hold.
inline bool PoolsBlocks(std::span<const int64_t> kernel, std::span<const int64_t> strides) {
  constexpr int64_t kMostLines = 4;
  return std::ranges::equal(kernel, strides) &&
         (kernel.size() == 1 || (kernel.size() == 2 && kernel[0] <= kMostLines));
}

// Whether a convolution's result is large beside its work. With more inputs or lines, Winograd's
// method gains more than fusing a pool does.
inline bool IsFirstLayer(int64_t inputs, std::span<const int64_t> kernel) {
  constexpr int64_t kMostInputs = 4;
  constexpr int64_t kMostLines = 4;
  return inputs <= kMostInputs && (kernel.size() < 2 || kernel[0] <= kMostLines);
}

}  // namespace pteron::kernels
