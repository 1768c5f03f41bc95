#pragma once

#include <cstdint>

namespace pteron::kernels::simd {

// As CastElements from float32 to float16, but for the payload of a NaN.
void RoundToFloat16(const float* in, void* out, int64_t count);
// And back.
void WidenFloat16(const void* in, float* out, int64_t count);

}  // namespace pteron::kernels::simd
