// Where fused convolutions pay. The converter and the loader of XNNPACK delegates both ask.
#pragma once

#include <cstdint>

namespace pteron::kernels {

// Fusing a depthwise layer with its neighbours pays on large images. Where the height is not known,
// few channels tell an early and so large layer.
inline constexpr int64_t kMostChannelsOfEarlyLayer = 256;
// Of a pool's window, for a band to hold them.
inline constexpr int64_t kMostPooledLines = 4;
// With more of either, Winograd's method gains more than not writing the result does.
inline constexpr int64_t kMostInputsOfFirstLayer = 4;
inline constexpr int64_t kMostLinesOfFirstLayer = 4;  // of a window with two axes

}  // namespace pteron::kernels
