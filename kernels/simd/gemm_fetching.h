#pragma once

#include <span>

#include "kernels/simd/simd.h"

namespace pteron::kernels::simd {

// As Gemm, which fetches its weights ahead. This is for weights that are already in cache: it
// fetches `upcoming` instead, or as much of that as its time allows.
void GemmWhileFetching(const GemmBlock& block, std::span<const float> upcoming);

}  // namespace pteron::kernels::simd
