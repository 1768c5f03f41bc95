// Loops over one array of 8-bit activations.
#include "kernels/simd/targets.h"

#include "kernels/simd/byte_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/integer_epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// Four vectors of floats make one of bytes.
constexpr int64_t kByteLanes = 4 * kLanes;

HWY_INLINE Vec BytesAsFloats(const uint8_t* from) {
  return hn::ConvertTo(kFloats, WidenUpTo(from, kLanes));
}

HWY_INLINE ByteWriter WriterOf(ByteGrid grid, ByteRange range) {
  return {grid.zero_point, static_cast<float>(range.low - grid.zero_point),
          static_cast<float>(range.high - grid.zero_point)};
}

// Writes kByteLanes bytes. steps(offset) gives the vector for those from that offset on.
template <typename Steps>
HWY_INLINE void WriteRun(const ByteWriter& writer, Steps steps, uint8_t* to) {
  writer.Store<4>({steps(0), steps(kLanes), steps(2 * kLanes), steps(3 * kLanes)}, {to});
}

// A short array, with zeros up to kByteLanes elements.
template <typename T>
struct PaddedRun {
  PaddedRun(const T* from, int64_t count) { std::memcpy(elements, from, count * sizeof(T)); }
  T elements[kByteLanes] = {};
};

// Calls body(out, in...) for runs of kByteLanes elements that cover the arrays. The last may
// overlap the one before it.
template <typename Body, typename Out, typename... In>
HWY_INLINE void ForByteRuns(int64_t count, Body body, Out* out, const In*... in) {
  if (count >= kByteLanes) {
    const int64_t last = count - kByteLanes;
    for (int64_t i = 0; i < last; i += kByteLanes) body(out + i, (in + i)...);
    body(out + last, (in + last)...);
  } else if (count > 0) {
    Out results[kByteLanes];
    body(results, PaddedRun(in, count).elements...);
    std::memcpy(out, results, count * sizeof(Out));
  }
}

void QuantizeRuns(const float* in, ByteGrid grid, ByteRange range, uint8_t* out, int64_t count) {
  const ByteWriter writer = WriterOf(grid, range);
  const Vec scale = Splat(grid.scale);
  const auto quantize = [&](uint8_t* to, const float* from) HWY_ATTR {
    WriteRun(
        writer, [&](int64_t i) HWY_ATTR { return hn::Div(hn::LoadU(kFloats, from + i), scale); },
        to);
  };
  ForByteRuns(count, quantize, out, in);
}

HWY_INLINE Vec SplatZeroPoint(ByteGrid grid) { return Splat(static_cast<float>(grid.zero_point)); }

void DequantizeRuns(const uint8_t* in, ByteGrid grid, float* out, int64_t count) {
  const Vec zero_point = SplatZeroPoint(grid);
  const Vec scale = Splat(grid.scale);
  const auto dequantize = [&](float* to, const uint8_t* from) HWY_ATTR {
    for (int64_t i = 0; i < kByteLanes; i += kLanes)
      hn::StoreU(hn::Mul(hn::Sub(BytesAsFloats(from + i), zero_point), scale), kFloats, to + i);
  };
  ForByteRuns(count, dequantize, out, in);
}

Extremes FindExtremes(const float* in, int64_t count) {
  Vec low = Splat(0);
  Vec high = low;
  Vec poison = low;  // x - x is NaN unless x is finite
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Vec a = hn::LoadU(kFloats, in + i);
    const Vec b = hn::LoadU(kFloats, in + i + kLanes);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    poison = hn::Or(poison, hn::Or(hn::Sub(a, a), hn::Sub(b, b)));
  }
  for (; i < count; i += kLanes) {
    const Vec a = LoadUpTo(in + i, count - i);
    low = hn::Min(low, a);
    high = hn::Max(high, a);
    poison = hn::Or(poison, hn::Sub(a, a));
  }
  return {hn::GetLane(hn::MinOfLanes(kFloats, low)), hn::GetLane(hn::MaxOfLanes(kFloats, high)),
          Total(poison) == 0};
}

#if PTERON_X86_VECTORS
// A shuffle looks up the low four bits of an index, and gives 0 for a negative one. Taking 16 away
// each time, an index reaches every piece of its half of the table up to its own. So each piece is
// held as its difference from the one before.
void LookUpRuns(const uint8_t* in, const uint8_t* table, uint8_t* out, int64_t count) {
  constexpr int kPiece = 16;
  constexpr int kPiecesInHalf = 8;
  const hn::Repartition<int8_t, Floats> tag;
  const auto piece = [&](int i) HWY_ATTR {
    return hn::LoadDup128(tag, reinterpret_cast<const int8_t*>(table) + i * kPiece);
  };
  decltype(piece(0)) changes[2 * kPiecesInHalf];
  for (int i = 0; i < 2 * kPiecesInHalf; ++i)
    changes[i] = i % kPiecesInHalf == 0 ? piece(i) : hn::Xor(piece(i), piece(i - 1));
  const auto look_up = [&](uint8_t* to, const uint8_t* from) HWY_ATTR {
    auto lower = hn::LoadU(tag, reinterpret_cast<const int8_t*>(from));
    auto upper = hn::Xor(lower, hn::Set(tag, INT8_MIN));
    auto found = hn::Zero(tag);
    PTERON_UNROLL for (int i = 0; i < kPiecesInHalf; ++i) {
      found = hn::Xor(found, hn::Xor(hn::TableLookupBytesOr0(changes[i], lower),
                                     hn::TableLookupBytesOr0(changes[kPiecesInHalf + i], upper)));
      lower = hn::SaturatedSub(lower, hn::Set(tag, kPiece));
      upper = hn::SaturatedSub(upper, hn::Set(tag, kPiece));
    }
    hn::StoreU(found, tag, reinterpret_cast<int8_t*>(to));
  };
  ForByteRuns(count, look_up, out, in);
}
#else
void LookUpRuns(const uint8_t* in, const uint8_t* table, uint8_t* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = table[in[i]];
}
#endif

void CombineRuns(const ByteArithmetic& arithmetic, const uint8_t* left, const uint8_t* right,
                 uint8_t* out, int64_t count) {
  const ByteWriter writer = WriterOf(arithmetic.result, arithmetic.range);
  const auto apply = [&](auto combine) HWY_ATTR {
    const auto run = [&](uint8_t* to, const uint8_t* a, const uint8_t* b) HWY_ATTR {
      WriteRun(
          writer,
          [&](int64_t i) HWY_ATTR { return combine(BytesAsFloats(a + i), BytesAsFloats(b + i)); },
          to);
    };
    ForByteRuns(count, run, out, left, right);
  };
  const Vec left_zero = SplatZeroPoint(arithmetic.left);
  const Vec right_zero = SplatZeroPoint(arithmetic.right);
  const double left_steps = double{arithmetic.left.scale} / arithmetic.result.scale;
  if (arithmetic.op == ElementOp::kMul) {
    const Vec steps = Splat(static_cast<float>(left_steps * arithmetic.right.scale));
    return apply([&](Vec a, Vec b) HWY_ATTR {
      return hn::Mul(hn::Mul(hn::Sub(a, left_zero), hn::Sub(b, right_zero)), steps);
    });
  }
  const float right_steps = arithmetic.right.scale / arithmetic.result.scale;
  const Vec a_steps = Splat(static_cast<float>(left_steps));
  const Vec b_steps = Splat(arithmetic.op == ElementOp::kSub ? -right_steps : right_steps);
  const Vec offset = hn::Neg(hn::MulAdd(left_zero, a_steps, hn::Mul(right_zero, b_steps)));
  apply([&](Vec a, Vec b)
            HWY_ATTR { return hn::MulAdd(a, a_steps, hn::MulAdd(b, b_steps, offset)); });
}

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(QuantizeRuns);
HWY_EXPORT(DequantizeRuns);
HWY_EXPORT(FindExtremes);
HWY_EXPORT(LookUpRuns);
HWY_EXPORT(CombineRuns);

void QuantizeRow(const float* in, ByteGrid grid, ByteRange range, uint8_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(QuantizeRuns)(in, grid, range, out, count);
}

void DequantizeRow(const uint8_t* in, ByteGrid grid, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(DequantizeRuns)(in, grid, out, count);
}

ByteRange RangeAfter(Activation activation, ByteGrid grid) {
  if (activation.kind != Activation::Kind::kClamp) return {};
  const float bounds[] = {activation.alpha, activation.beta};
  uint8_t bytes[2];
  QuantizeRow(bounds, grid, {}, bytes, 2);
  return {std::min(bytes[0], bytes[1]), bytes[1]};
}

Extremes ExtremesOf(const float* in, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(FindExtremes)(in, count);
}

void LookUpBytes(const uint8_t* in, const uint8_t* table, uint8_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(LookUpRuns)(in, table, out, count);
}

void CombineBytes(const ByteArithmetic& arithmetic, const uint8_t* left, const uint8_t* right,
                  uint8_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(CombineRuns)(arithmetic, left, right, out, count);
}

}  // namespace pteron::kernels::simd
#endif
