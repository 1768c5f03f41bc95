// Plain loops, which the compiler vectorises for each target.
#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/reduce_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// Several rows for each visit to the totals.
constexpr int64_t kRowsAtOnce = 4;

template <int64_t kRows>
HWY_INLINE void AddRows(const float* HWY_RESTRICT in, int64_t stride, int64_t columns,
                        double* HWY_RESTRICT totals) {
  for (int64_t c = 0; c < columns; ++c) {
    double sum = in[c];
    PTERON_UNROLL for (int64_t r = 1; r < kRows; ++r) sum += in[r * stride + c];
    totals[c] += sum;
  }
}

template <Reducer kReducer>
void KeepExtremes(const float* in, int64_t rows, int64_t stride, int64_t columns, double* totals) {
  constexpr int64_t kColumnsAtOnce = 256;
  constexpr float kSign = kReducer == Reducer::kMax ? 1 : -1;
  float extremes[kColumnsAtOnce];
  for (int64_t first = 0; first < columns; first += kColumnsAtOnce) {
    const int64_t count = std::min(kColumnsAtOnce, columns - first);
    std::fill_n(extremes, kColumnsAtOnce, -kSign * Activation::kInfinity);
    for (int64_t r = 0; r < rows; ++r) {
      ForVectors(count, [&](int64_t c, int64_t lanes) PTERON_INLINED {
        const Vec x = LoadUpTo(in + r * stride + first + c, lanes);
        const Vec best = hn::LoadU(kFloats, extremes + c);
        const auto wins = kReducer == Reducer::kMax ? hn::Gt(x, best) : hn::Lt(x, best);
        hn::StoreU(hn::IfThenElse(hn::Or(wins, hn::IsNaN(x)), x, best), kFloats, extremes + c);
      });
    }
    for (int64_t c = 0; c < count; ++c) {
      const double x = extremes[c];
      const double best = totals[first + c];
      totals[first + c] = (kSign * x > kSign * best) | (x != x) ? x : best;
    }
  }
}

void ReduceBlock(Reducer reducer, const float* in, int64_t rows, int64_t stride, int64_t columns,
                 double* totals) {
  if (reducer == Reducer::kMax)
    return KeepExtremes<Reducer::kMax>(in, rows, stride, columns, totals);
  if (reducer == Reducer::kMin)
    return KeepExtremes<Reducer::kMin>(in, rows, stride, columns, totals);
  int64_t r = 0;
  for (; r + kRowsAtOnce <= rows; r += kRowsAtOnce)
    AddRows<kRowsAtOnce>(in + r * stride, stride, columns, totals);
  for (; r < rows; ++r) AddRows<1>(in + r * stride, stride, columns, totals);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ReduceBlock);

void ReduceColumns(Reducer reducer, const float* in, int64_t rows, int64_t stride, int64_t columns,
                   double* totals) {
  HWY_DYNAMIC_DISPATCH(ReduceBlock)(reducer, in, rows, stride, columns, totals);
}

}  // namespace pteron::kernels::simd
#endif
