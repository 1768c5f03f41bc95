// Sums are plain loops, which the compiler vectorises for each target.
#include "kernels/simd/targets.h"

#include <algorithm>
#include <cmath>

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
      totals[first + c] = kSign * x > kSign * best || std::isnan(x) ? x : best;
    }
  }
}

HWY_INLINE double SumOfRow(const float* in, int64_t size) {
  constexpr int kPartials = 16;
  double partials[kPartials] = {};
  int64_t i = 0;
  for (; i + kPartials <= size; i += kPartials) {
    _Pragma("GCC unroll 1") for (int p = 0; p < kPartials; ++p) partials[p] += in[i + p];
  }
  double rest = 0;
  for (; i < size; ++i) rest += in[i];
  PTERON_UNROLL for (int half = kPartials / 2; half > 0; half /= 2) {
    PTERON_UNROLL for (int p = 0; p < half; ++p) partials[p] += partials[half + p];
  }
  return partials[0] + rest;
}

// Of the elements times `sign`.
HWY_INLINE float LargestOfRow(const float* in, int64_t size, float sign) {
  const Vec lowest = Splat(-Activation::kInfinity);
  Vec largest = lowest;
  auto nans = hn::FirstN(kFloats, 0);
  ForVectors(size, [&](int64_t i, int64_t lanes) PTERON_INLINED {
    Vec x = hn::Mul(LoadUpTo(in + i, lanes), Splat(sign));
    if (lanes < kLanes) x = hn::IfThenElse(hn::FirstN(kFloats, lanes), x, lowest);
    nans = hn::Or(nans, hn::IsNaN(x));
    largest = hn::Max(largest, x);
  });
  return hn::AllFalse(kFloats, nans) ? hn::GetLane(hn::MaxOfLanes(kFloats, largest)) : NAN;
}

void ReduceEachRow(Reducer reducer, const float* in, int64_t rows, int64_t size, double* totals) {
  const float sign = reducer == Reducer::kMax ? 1 : -1;
  for (int64_t r = 0; r < rows; ++r, in += size)
    totals[r] = reducer == Reducer::kSum ? SumOfRow(in, size) : sign * LargestOfRow(in, size, sign);
}

int64_t SearchRow(bool largest, const float* in, int64_t size) {
  const float sign = largest ? 1 : -1;
  const Vec wanted = Splat(sign * LargestOfRow(in, size, sign));
  // The zeros past the end can match only after the real element has.
  for (int64_t i = 0; i < size; i += kLanes) {
    const Vec x = LoadUpTo(in + i, size - i);
    const int64_t lane = hn::FindFirstTrue(kFloats, hn::Or(hn::Eq(x, wanted), hn::IsNaN(x)));
    if (lane >= 0) return i + lane;
  }
  return 0;
}

void SearchColumns(bool largest, const float* in, int64_t rows, int64_t stride, int64_t columns,
                   int64_t* positions) {
  const Vec sign = Splat(largest ? 1 : -1);
  ForVectors(columns, [=](int64_t c, int64_t lanes) PTERON_INLINED {
    Vec best = hn::Mul(LoadUpTo(in + c, lanes), sign);
    Vec row = Splat(0);
    Vec found = row;
    for (int64_t r = 1; r < rows; ++r) {
      const Vec x = hn::Mul(LoadUpTo(in + r * stride + c, lanes), sign);
      const auto wins = hn::AndNot(hn::Le(x, best), hn::Eq(best, best));
      row = hn::Add(row, Splat(1));
      best = hn::IfThenElse(wins, x, best);
      found = hn::IfThenElse(wins, row, found);
    }
    float numbers[kLanes];
    hn::StoreU(found, kFloats, numbers);
    for (int64_t i = 0; i < lanes; ++i) positions[c + i] = static_cast<int32_t>(numbers[i]);
  });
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
HWY_EXPORT(ReduceEachRow);
HWY_EXPORT(SearchColumns);
HWY_EXPORT(SearchRow);

void ReduceRows(Reducer reducer, const float* in, int64_t rows, int64_t size, double* totals) {
  HWY_DYNAMIC_DISPATCH(ReduceEachRow)(reducer, in, rows, size, totals);
}

void FindInColumns(bool largest, const float* in, int64_t rows, int64_t stride, int64_t columns,
                   int64_t* positions) {
  HWY_DYNAMIC_DISPATCH(SearchColumns)(largest, in, rows, stride, columns, positions);
}

int64_t FindInRow(bool largest, const float* in, int64_t size) {
  return HWY_DYNAMIC_DISPATCH(SearchRow)(largest, in, size);
}

void ReduceColumns(Reducer reducer, const float* in, int64_t rows, int64_t stride, int64_t columns,
                   double* totals) {
  HWY_DYNAMIC_DISPATCH(ReduceBlock)(reducer, in, rows, stride, columns, totals);
}

}  // namespace pteron::kernels::simd
#endif
