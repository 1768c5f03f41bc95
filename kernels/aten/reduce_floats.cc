#include "kernels/aten/reduce_floats.h"

#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "kernels/core/transpose.h"
#include "kernels/simd/elements.h"

namespace pteron::kernels {
namespace {

using simd::Reducer;

constexpr int64_t kColumnsAtOnce = 256;
// A row up to this long is over before it fills its vectors, so many are taken side by side.
constexpr int64_t kShortRow = 16;
// Narrow rows are joined until they are about this wide.
constexpr int64_t kJoinedWidth = 32;
// A tall matrix is cut into parts, for threads to share. Only its shape decides.
constexpr int64_t kElementsPerPart = 16384;
constexpr int64_t kFewestRowsPerPart = 64;
constexpr int64_t kMostParts = 16;

void Start(Reducer reducer, double* totals, int64_t count) {
  std::fill_n(totals, count,
              reducer == Reducer::kSum ? 0 : (reducer == Reducer::kMax ? -HUGE_VAL : HUGE_VAL));
}

void Merge(Reducer reducer, const double* other, double* totals, int64_t count) {
  for (int64_t i = 0; reducer == Reducer::kSum && i < count; ++i) totals[i] += other[i];
  for (int64_t i = 0; reducer != Reducer::kSum && i < count; ++i) {
    const bool wins = reducer == Reducer::kMax ? other[i] > totals[i] : other[i] < totals[i];
    totals[i] = wins || std::isnan(other[i]) ? other[i] : totals[i];
  }
}

// Sets `columns` totals, and needs room for kColumnsAtOnce.
void Total(Reducer reducer, const float* in, int64_t rows, int64_t stride, int64_t columns,
           double* totals) {
  int64_t joined = 1;
  while (columns == stride && joined * columns < kJoinedWidth && 2 * joined <= rows) joined *= 2;
  Start(reducer, totals, joined * columns);
  simd::ReduceColumns(reducer, in, rows / joined, joined * stride, joined * columns, totals);
  if (const int64_t rest = rows % joined; rest > 0)
    simd::ReduceColumns(reducer, in + (rows - rest) * stride, 1, 0, rest * columns, totals);
  for (joined /= 2; joined > 0; joined /= 2)
    Merge(reducer, totals + joined * columns, totals, joined * columns);
}

int64_t PartsOf(const FloatReduction& r) {
  const int64_t most =
      std::min({r.size * r.inner / kElementsPerPart, r.size / kFewestRowsPerPart, kMostParts});
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))));
}

void Finish(const FloatReduction& r, const double* totals, float* out, int64_t count) {
  const double divisor = r.averages ? static_cast<double>(r.size) : 1;
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(totals[i] / divisor);
}

void ReduceWholeRows(const FloatReduction& r, const Call& call, const float* in, float* out) {
  constexpr int64_t kRows = 128;
  call.ForRanges(r.outer, r.size, [&](int64_t begin, int64_t end, int) {
    alignas(64) float columns[kShortRow * kRows];
    alignas(64) double totals[kRows];
    for (int64_t first = begin; first < end; first += kRows) {
      const int64_t count = std::min(kRows, end - first);
      if (r.size > kShortRow) {
        simd::ReduceRows(r.reducer, in + first * r.size, count, r.size, totals);
      } else {
        Transpose32(in + first * r.size, r.size, count, r.size, columns, kRows);
        Start(r.reducer, totals, count);
        simd::ReduceColumns(r.reducer, columns, r.size, kRows, count, totals);
      }
      Finish(r, totals, out + first, count);
    }
  });
}

// As for the parts of complex numbers. A sum of two is rounded once in either precision.
void AddPairs(const FloatReduction& r, const Call& call, const float* in, float* out) {
  constexpr int64_t kRows = 512;
  call.ForRanges(r.outer, 2 * r.inner, [&](int64_t begin, int64_t end, int) {
    alignas(64) float parts[2 * kRows];
    for (int64_t first = begin, count = 0; first < end; first += count) {
      count = r.inner == 1 ? std::min(kRows, end - first) : 1;
      const float* pairs = in + first * 2 * r.inner;
      if (r.inner == 1) {
        Transpose32(pairs, 2, count, 2, parts, count);
        pairs = parts;
      }
      simd::Binary(simd::ElementOp::kAdd, pairs, pairs + count * r.inner, out + first * r.inner,
                   count * r.inner);
    }
  });
}

}  // namespace

ScratchSize FloatReduction::scratch() const {
  const int64_t parts = PartsOf(*this);
  return {parts == 1 ? 0 : outer * parts * inner * int64_t{sizeof(double)}};
}

void FloatReduction::Run(const Call& call, const float* in, float* out) const {
  const int64_t parts = PartsOf(*this);
  if (size == 2 && reducer == Reducer::kSum && !averages) return AddPairs(*this, call, in, out);
  if (inner == 1 && parts == 1) return ReduceWholeRows(*this, call, in, out);
  const int64_t chunks = CeilDiv(inner, kColumnsAtOnce);
  auto* const partials = call.shared_scratch<double>();
  const auto reduce = [&](int64_t begin, int64_t end, int) {
    alignas(64) double totals[kColumnsAtOnce];
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % chunks * kColumnsAtOnce;
      const int64_t count = std::min(kColumnsAtOnce, inner - column);
      const int64_t part = task / chunks;
      const int64_t matrix = part / parts;
      const int64_t first = size * (part % parts) / parts;
      Total(reducer, in + (matrix * size + first) * inner + column,
            size * (part % parts + 1) / parts - first, inner, count, totals);
      if (parts == 1) Finish(*this, totals, out + matrix * inner + column, count);
      if (parts > 1) std::copy_n(totals, count, partials + part * inner + column);
    }
  };
  call.ForRanges(outer * parts * chunks, size / parts * std::min(inner, kColumnsAtOnce), reduce);
  for (int64_t matrix = 0; parts > 1 && matrix < outer; ++matrix) {
    double* const totals = partials + matrix * parts * inner;
    for (int64_t part = 1; part < parts; ++part)
      Merge(reducer, totals + part * inner, totals, inner);
    Finish(*this, totals, out + matrix * inner, inner);
  }
}

}  // namespace pteron::kernels
