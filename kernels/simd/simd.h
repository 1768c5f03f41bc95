// The inner loops. Each is compiled for several instruction sets and chosen at run time.
//
// They run on the calling thread, need no alignment, and touch no byte outside their arrays. An
// element's result does not depend on where it falls in a vector, so work can be split anywhere.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/simd/activation.h"

namespace pteron::kernels::simd {

// The instruction sets that this build has and this CPU runs, best first.
std::vector<std::string_view> AvailableTargets();
// For tests and benchmarks: makes the whole process use one of those, or with "" the best.
// No kernel may be running. False if it is not available.
bool ForceTarget(std::string_view name);

inline constexpr int64_t kPanelWidth = 16;

// out = activation(left * right + bias + residual), for `rows` by `columns` results.
// The order of a result's sum does not depend on how the rows are cut, nor the columns, at
// multiples of 64. `out` may not overlap an input.
struct GemmBlock {
  int64_t rows = 0;
  int64_t columns = 0;

  // The depth is `segments` runs of `segment_length`. Run s of row r is at
  // row_table[s * rows + r], or, without a table, there is one run, at left + r * left_stride.
  // With offsets, it is at row_table[r] + segment_offsets[s].
  int64_t segments = 1;
  int64_t segment_length = 0;
  const float* const* row_table = nullptr;
  const int64_t* segment_offsets = nullptr;
  const float* left = nullptr;
  int64_t left_stride = 0;
  // Optional, for each entry of a table without offsets: how many rows, from that one on and up to
  // 255, have zeros there. A tile that has nothing else leaves the run out, so the cut of the
  // rows can show in the sign of a zero, or with an infinite weight.
  const uint8_t* zero_rows = nullptr;

  // Element (k, n) is right[n / 16 * panel_stride + k * depth_stride + n % 16]. Whole panels are
  // read, even where `columns` ends inside one.
  const float* right = nullptr;
  int64_t panel_stride = 0;
  int64_t depth_stride = kPanelWidth;

  const float* bias = nullptr;      // for each column; optional
  const float* residual = nullptr;  // laid out as `out`; optional
  Activation activation;
  float* out = nullptr;
  int64_t out_stride = 0;
  // A hint that `out` is in this core's cache and in no other's, so that it need not be fetched.
  bool out_is_near = false;
};
void Gemm(const GemmBlock& block);
// Gemm fetches its weights ahead. This is for weights that are already in cache: it fetches
// `upcoming` instead, or as much of that as its time allows.
void GemmWhileFetching(const GemmBlock& block, std::span<const float> upcoming);
// As Gemm, for a few columns, with vectors along the depth and so another order of the sum. Here
// `right` is [columns, depth], row-major, and the output is dense.
void DotProducts(const GemmBlock& block);

// In all that follow, `out` may be the same array as an input.
void Activate(Activation activation, const float* in, float* out, int64_t count);

// scale * (x >= 0 ? x : alpha * expm1(x * input_scale)), for alpha and input_scale above zero.
void Elu(const float* in, float alpha, float scale, float input_scale, float* out, int64_t count);

// Of each row of a dense matrix.
void Softmax(const float* in, bool logarithm, float* out, int64_t rows, int64_t count);
// Of each column of a matrix whose rows are `stride` apart.
void SoftmaxColumns(const float* in, bool logarithm, float* out, int64_t rows, int64_t columns,
                    int64_t stride);

// Rounds to the nearest multiple of `step`, from `low` to `high` steps.
void RoundToGrid(const float* in, float step, float low, float high, float* out, int64_t count);

// out = (in - mean) * scale * weight + bias, where the scale is 1 / sqrt(variance + epsilon).
struct RowNorm {
  const float* weight = nullptr;  // optional
  const float* bias = nullptr;    // optional
  float epsilon = 0;
  bool centre = true;  // or else the mean is taken as zero
  // Optional results, both or neither, with an entry for each row.
  float* means = nullptr;
  float* scales = nullptr;
};
void Normalize(const RowNorm& norm, const float* in, float* out, int64_t rows, int64_t count);

}  // namespace pteron::kernels::simd
