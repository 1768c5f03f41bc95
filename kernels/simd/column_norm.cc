#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/column_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/column_norm.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// Sums term(element - mean) down each column, a few rows at a time.
template <typename Term>
HWY_INLINE void SumColumns(const float* in, int64_t rows, int64_t columns, const float* means,
                           float* totals, Term term) {
  constexpr int64_t kRowsAtOnce = 8;
  std::fill_n(totals, columns, 0.0F);
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, rows);
    ForVectors(columns, [&](int64_t c, int64_t lanes) PTERON_INLINED {
      const Vec mean = LoadUpTo(means + c, lanes);
      Vec sum = Splat(0);
      for (int64_t r = first; r < end; ++r)
        sum = hn::Add(sum, term(hn::Sub(LoadUpTo(in + r * columns + c, lanes), mean)));
      StoreUpTo(hn::Add(sum, LoadUpTo(totals + c, lanes)), totals + c, lanes);
    });
  }
}

// The first row stands in for the mean at first, so that equal elements give no variance.
void MomentsOfColumns(const float* in, int64_t rows, int64_t columns, float* means,
                      float* squares) {
  SumColumns(in, rows, columns, in, means, [](Vec distance) PTERON_INLINED { return distance; });
  for (int64_t c = 0; c < columns; ++c) means[c] = in[c] + means[c] / static_cast<float>(rows);
  SumColumns(in, rows, columns, means, squares,
             [](Vec distance) PTERON_INLINED { return hn::Mul(distance, distance); });
}

void MapEachColumn(const float* in, int64_t rows, int64_t columns, ColumnMap map, float* out) {
  for (int64_t r = 0; r < rows; ++r, in += columns, out += columns) {
    ForVectors(columns, [=](int64_t c, int64_t lanes) PTERON_INLINED {
      const Vec distance = hn::Sub(LoadUpTo(in + c, lanes), LoadUpTo(map.means + c, lanes));
      StoreUpTo(
          hn::MulAdd(distance, LoadUpTo(map.scales + c, lanes), LoadUpTo(map.shifts + c, lanes)),
          out + c, lanes);
    });
  }
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(MomentsOfColumns);
HWY_EXPORT(MapEachColumn);

void ColumnMoments(const float* in, int64_t rows, int64_t columns, float* means, float* squares) {
  HWY_DYNAMIC_DISPATCH(MomentsOfColumns)(in, rows, columns, means, squares);
}

void MapColumns(const float* in, int64_t rows, int64_t columns, ColumnMap map, float* out) {
  HWY_DYNAMIC_DISPATCH(MapEachColumn)(in, rows, columns, map, out);
}

}  // namespace pteron::kernels::simd
#endif
