// Loops over one array.
#include "kernels/simd/targets.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/simd/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// Stores `expression`, a function of the input vector x, for each vector of `in`.
#define PTERON_MAP(expression)                               \
  ForVectors(count, [&](int64_t i, int64_t lanes) HWY_ATTR { \
    const Vec x = LoadUpTo(in + i, lanes);                   \
    StoreUpTo(expression, out + i, lanes);                   \
  })

// The same for a long expression, whose steps wait for each other. A CPU looks too little ahead to
// overlap many of those, so the compiler gets several to interleave.
#define PTERON_MAP_INTERLEAVED(expression) \
  MapInterleaved(in, out, count, [](Vec x) PTERON_INLINED { return expression; })

// Unless `ahead` is 0, it fetches the floats that lie so far after those that it reads.
template <typename Function>
HWY_INLINE void MapInterleaved(const float* in, float* out, int64_t count, Function function,
                               int64_t ahead = 0) {
  constexpr int kAtOnce = kLanes == 16 ? 4 : (kLanes == 8 ? 3 : 2);
  for (; count >= kAtOnce * kLanes; count -= kAtOnce * kLanes) {
    PTERON_UNROLL for (int i = 0; i < kAtOnce * kLanes; i += kPanelWidth) {
      if (ahead != 0) __builtin_prefetch(in + ahead + i, 0, 2);
    }
    Vec results[kAtOnce];
    PTERON_UNROLL for (int i = 0; i < kAtOnce; ++i, in += kLanes) results[i] =
        function(hn::LoadU(kFloats, in));
    PTERON_UNROLL for (int i = 0; i < kAtOnce; ++i, out += kLanes)
        hn::StoreU(results[i], kFloats, out);
  }
  PTERON_MAP(function(x));
}

// GELU is max(x, 0) - a * tail(a), where a = |x| and the tail is the normal distribution's.
#if HWY_TARGET == HWY_AVX3
// A polynomial over [0, 1) for each piece of the tail, 0.375 wide. A row has one power, from the
// highest. The error is under 1e-8 before rounding. From the last piece on, the tail is under 1e-8
// too, and is dropped.
alignas(64) constexpr float kTailPieces[6][16] = {
    {-6.725374e-5F, -2.5211888e-5F, 2.3484288e-5F, 4.51151e-5F, 3.5335263e-5F, 1.3099855e-5F,
     -3.2097548e-6F, -8.472583e-6F, -6.926077e-6F, -3.8158782e-6F, -1.607745e-6F, -5.432831e-7F,
     -1.508002e-7F, -3.4869142e-8F, -6.7776935e-9F, 0.0e+0F},
    {-9.818182e-6F, -3.572742e-4F, -4.7749502e-4F, -3.4544448e-4F, -1.0993841e-4F, 6.7247885e-5F,
     1.2819267e-4F, 1.0809698e-4F, 6.4164495e-5F, 2.9626466e-5F, 1.1075236e-5F, 3.4221357e-6F,
     8.8482693e-7F, 1.9298564e-7F, 3.570424e-8F, 0.0e+0F},
    {3.511853e-3F, 2.8237468e-3F, 1.1699367e-3F, -4.926553e-4F, -1.4283984e-3F, -1.527242e-3F,
     -1.1366484e-3F, -6.591888e-4F, -3.107747e-4F, -1.2162561e-4F, -3.999186e-5F, -1.1132681e-5F,
     -2.6373011e-6F, -5.3365295e-7F, -9.248898e-8F, 0.0e+0F},
    {-1.2909919e-6F, 9.801212e-3F, 1.5877545e-2F, 1.6759383e-2F, 1.3661375e-2F, 9.069985e-3F,
     5.022074e-3F, 2.348588e-3F, 9.346424e-4F, 3.180567e-4F, 9.285781e-5F, 2.3313567e-5F,
     5.0422973e-6F, 9.4069475e-7F, 1.5153499e-7F, 0.0e+0F},
    {-1.4960326e-1F, -1.3944535e-1F, -1.12926304e-1F, -7.9453714e-2F, -4.8569214e-2F, -2.579498e-2F,
     -1.1902433e-2F, -4.771574e-3F, -1.6619257e-3F, -5.0290284e-4F, -1.3221399e-4F, -3.0198804e-5F,
     -5.9926538e-6F, -1.033151e-6F, -1.5474676e-7F, 0.0e+0F},
    {5.0e-1F, 3.5383022e-1F, 2.2662735e-1F, 1.3029452e-1F, 6.68072e-2F, 3.0396363e-2F,
     1.2224473e-2F, 4.3324484e-3F, 1.3498978e-3F, 3.6907822e-4F, 8.841716e-5F, 1.8536686e-5F,
     3.3976562e-6F, 5.440379e-7F, 7.604866e-8F, 0.0e+0F}};

HWY_INLINE Vec Gelu(Vec x) {
  constexpr int kSmallerMagnitude = 0b1010;
  const Vec a{_mm512_range_ps(x.raw, Splat(5.8F).raw, kSmallerMagnitude)};
  const Vec per_piece = Splat(1 / 0.375F);
  // In this sum, the lowest bits are the piece.
  const Vec shifted{_mm512_fmadd_round_ps(a.raw, per_piece.raw, Splat(0x1p23F).raw,
                                          _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC)};
  const Vec within = hn::MulAdd(a, per_piece, hn::Sub(Splat(0x1p23F), shifted));
  const auto coefficient = [&](int row) PTERON_INLINED {
    return Vec{_mm512_permutexvar_ps(_mm512_castps_si512(shifted.raw),
                                     hn::Load(kFloats, kTailPieces[row]).raw)};
  };
  Vec tail = coefficient(0);
  PTERON_UNROLL for (int row = 1; row < 6; ++row) tail = hn::MulAdd(tail, within, coefficient(row));
  return hn::NegMulAdd(a, tail, hn::Max(Splat(0), x));  // which passes a NaN on
}
#else
// The tail is 2 to a polynomial. The error is under 1.3e-7 before rounding. From 6 on, the tail is
// under 1e-9 and is dropped.
HWY_INLINE Vec Gelu(Vec x) {
  const Vec a = hn::IfThenElseZero(hn::Lt(hn::Abs(x), Splat(6)), hn::Abs(x));
  const Vec power =
      Polynomial(a, 2.658987811e-6F, -1.490320462e-6F, -5.984339368e-4F, 7.669900438e-3F,
                 -5.290272260e-2F, -4.590856203e-1F, -1.151116997F, -1.0F);
  const SplitPower tail(power);
  return hn::NegMulAdd(hn::Mul(a, tail.scale), tail.OfFraction(), AtLeast(x, Splat(0)));
}
#endif

HWY_INLINE Vec HardSigmoid(Vec x, Vec alpha, Vec beta) {
  return ClampTo(hn::MulAdd(x, alpha, beta), Splat(0), Splat(1));
}

void ActivateRow(Activation activation, const float* in, float* out, int64_t count) {
  const Vec alpha = Splat(activation.alpha);
  const Vec beta = Splat(activation.beta);
  switch (activation.kind) {
    case Activation::Kind::kNone:
      return PTERON_MAP(x);
    case Activation::Kind::kClamp:
      return PTERON_MAP(ClampTo(x, alpha, beta));
    case Activation::Kind::kGelu:
      return PTERON_MAP_INTERLEAVED(Gelu(x));
    case Activation::Kind::kGeluTanh:
      return PTERON_MAP_INTERLEAVED(GeluTanh(x));
    case Activation::Kind::kSilu:
      return PTERON_MAP_INTERLEAVED(Silu(x));
    case Activation::Kind::kHardSwish:
      return PTERON_MAP(hn::Mul(x, HardSigmoid(x, alpha, beta)));
    case Activation::Kind::kHardSigmoid:
      return PTERON_MAP(HardSigmoid(x, alpha, beta));
    case Activation::Kind::kLeakyRelu:
      return PTERON_MAP(hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, alpha), x));
    case Activation::Kind::kSigmoid:
      return PTERON_MAP_INTERLEAVED(Sigmoid(x));
    case Activation::Kind::kTanh:
      return PTERON_MAP_INTERLEAVED(Tanh(x));
  }
}

void EluRow(const float* in, float alpha, float scale, float input_scale, float* out,
            int64_t count) {
  const Vec rate = Splat(static_cast<float>(input_scale * std::numbers::log2e));
  MapInterleaved(in, out, count, [=](Vec x) PTERON_INLINED {
    const Vec curve = PowerLessOne(ClampTo(hn::Mul(x, rate), Splat(-64), Splat(0)));
    return hn::Mul(Splat(scale),
                   hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(Splat(alpha), curve), x));
  });
}

// `value` in the first `lanes` lanes and `fill` in the rest.
HWY_INLINE Vec Fill(Vec value, int64_t lanes, float fill) {
  return lanes == kLanes ? value : hn::IfThenElse(hn::FirstN(kFloats, lanes), value, Splat(fill));
}

// Sums term(offset, lanes) over an array. Partial sums are short, so that the error of a long
// row does not grow with its length.
template <typename Term>
HWY_INLINE float SumOf(int64_t count, Term term) {
  constexpr int64_t kPartLength = 64 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kPartLength) {
    Vec part = Splat(0);
    const int64_t end = std::min(first + kPartLength, count);
    int64_t i = first;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes)
      part = hn::Add(part, hn::Add(term(i, kLanes), term(i + kLanes, kLanes)));
    for (; i < end; i += kLanes) {
      const int64_t lanes = std::min(kLanes, end - i);
      part = hn::Add(part, Fill(term(i, lanes), lanes, 0));
    }
    total += Total(part);
  }
  return static_cast<float>(total);
}

HWY_INLINE float LargestOf(const float* in, int64_t count) {
  Vec largest = Splat(-Activation::kInfinity);
  for (; count >= 4 * kLanes; count -= 4 * kLanes, in += 4 * kLanes) {
    const auto at = [&](int i) PTERON_INLINED { return hn::LoadU(kFloats, in + i * kLanes); };
    largest = hn::Max(largest, hn::Max(hn::Max(at(0), at(1)), hn::Max(at(2), at(3))));
  }
  ForVectors(count, [&](int64_t i, int64_t lanes) PTERON_INLINED {
    largest = hn::Max(largest, Fill(LoadUpTo(in + i, lanes), lanes, -Activation::kInfinity));
  });
  return hn::GetLane(hn::MaxOfLanes(kFloats, largest));
}

// Each stage of a short row waits for the one before, so several rows go through a stage together.
constexpr int64_t kMostRowsAtOnce = 8;
int64_t RowsAtOnce(int64_t count) { return count <= 256 ? kMostRowsAtOnce : 1; }

void SoftmaxOfRows(const float* inputs, bool logarithm, float* outputs, int64_t rows,
                   int64_t count) {
  for (int64_t together = RowsAtOnce(count); rows > 0;
       rows -= together, inputs += together * count, outputs += together * count) {
    together = std::min(together, rows);
    float shifts[kMostRowsAtOnce];
    float totals[kMostRowsAtOnce];
    for (int64_t r = 0; r < together; ++r) {
      shifts[r] = LargestOf(inputs + r * count, count);
    }
    for (int64_t r = 0; r < together; ++r) {
      const float* const in = inputs + r * count;
      float* const out = outputs + r * count;
      const auto power = [shift = Splat(shifts[r])](Vec x)
                             PTERON_INLINED { return ExpOfNegative(hn::Sub(x, shift)); };
      if (logarithm) {
        totals[r] = SumOf(count, [&](int64_t i, int64_t lanes)
                                     PTERON_INLINED { return power(LoadUpTo(in + i, lanes)); });
      } else {
        MapInterleaved(in, out, count, power, r + together < rows ? together * count : 0);
        totals[r] = SumOf(count, [&](int64_t i, int64_t lanes)
                                     PTERON_INLINED { return LoadUpTo(out + i, lanes); });
      }
    }
    for (int64_t r = 0; r < together; ++r) {
      const float* const in = (logarithm ? inputs : outputs) + r * count;
      float* const out = outputs + r * count;
      const Vec shift = Splat(shifts[r]);
      const Vec norm = Splat(logarithm ? std::log(totals[r]) : 1 / totals[r]);
      logarithm ? PTERON_MAP(hn::Sub(hn::Sub(x, shift), norm)) : PTERON_MAP(hn::Mul(x, norm));
    }
  }
}

void SoftmaxOfColumns(const float* in, bool logarithm, float* out, int64_t rows, int64_t columns,
                      int64_t stride) {
  ForVectors(columns, [=](int64_t first, int64_t lanes) PTERON_INLINED {
    const int64_t end = rows * stride;
    Vec largest = Splat(-Activation::kInfinity);
    for (int64_t i = first; i < end; i += stride)
      largest = hn::Max(largest, LoadUpTo(in + i, lanes));
    // Kahan's sum, since a column may be long.
    Vec total = Splat(0);
    Vec excess = Splat(0);
    for (int64_t i = first; i < end; i += stride) {
      const Vec shifted = hn::Sub(LoadUpTo(in + i, lanes), largest);
      const Vec power = ExpOfNegative(shifted);
      StoreUpTo(logarithm ? shifted : power, out + i, lanes);
      const Vec term = hn::Sub(power, excess);
      const Vec next = hn::Add(total, term);
      excess = hn::Sub(hn::Sub(next, total), term);
      total = next;
    }
    float norms[kLanes];
    hn::StoreU(total, kFloats, norms);
    if (logarithm) Unary(ElementOp::kLog, norms, norms, kLanes);
    const Vec norm = logarithm ? hn::LoadU(kFloats, norms) : hn::Div(Splat(1), total);
    for (int64_t i = first; i < end; i += stride) {
      const Vec x = LoadUpTo(out + i, lanes);
      StoreUpTo(logarithm ? hn::Sub(x, norm) : hn::Mul(x, norm), out + i, lanes);
    }
  });
}

void RoundRowToGrid(const float* in, float step, float low, float high, float* out, int64_t count) {
  PTERON_MAP(hn::Mul(RoundToWhole(ClampTo(hn::Mul(x, Splat(1 / step)), Splat(low), Splat(high))),
                     Splat(step)));
}

void NormalizeRows(const RowNorm norm, const float* inputs, float* outputs, int64_t rows,
                   int64_t count) {
  const auto size = static_cast<float>(count);
  for (int64_t first = 0, together = RowsAtOnce(count); first < rows; first += together) {
    together = std::min(together, rows - first);
    const auto load = [&](int64_t r, int64_t i, int64_t lanes) PTERON_INLINED {
      return LoadUpTo(inputs + (first + r) * count + i, lanes);
    };
    float means[kMostRowsAtOnce] = {};
    float scales[kMostRowsAtOnce] = {};
    for (int64_t r = 0; norm.centre && r < together; ++r)
      means[r] =
          SumOf(count, [&](int64_t i, int64_t lanes) HWY_ATTR { return load(r, i, lanes); }) / size;
    for (int64_t r = 0; r < together; ++r) {
      scales[r] = SumOf(count, [&, mean = Splat(means[r])](int64_t i, int64_t lanes) HWY_ATTR {
        const Vec deviation = hn::Sub(load(r, i, lanes), mean);
        return hn::Mul(deviation, deviation);
      });
    }
    for (int64_t r = 0; r < together; ++r)
      scales[r] = 1 / std::sqrt(scales[r] / size + norm.epsilon);
    for (int64_t r = 0; r < together; ++r) {
      const float* const in = inputs + (first + r) * count;
      float* const out = outputs + (first + r) * count;
      const Vec mean = Splat(means[r]);
      const Vec scale = Splat(scales[r]);
      // Adding negative zero changes nothing, not even the sign of a zero.
      PTERON_MAP(hn::MulAdd(hn::Mul(hn::Sub(x, mean), scale),
                            norm.weight == nullptr ? Splat(1) : LoadUpTo(norm.weight + i, lanes),
                            norm.bias == nullptr ? Splat(-0.0F) : LoadUpTo(norm.bias + i, lanes)));
      if (norm.means == nullptr) continue;
      norm.means[first + r] = means[r];
      norm.scales[first + r] = scales[r];
    }
  }
}

#undef PTERON_MAP_INTERLEAVED
#undef PTERON_MAP

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ActivateRow);
HWY_EXPORT(EluRow);
HWY_EXPORT(SoftmaxOfColumns);
HWY_EXPORT(SoftmaxOfRows);
HWY_EXPORT(NormalizeRows);
HWY_EXPORT(RoundRowToGrid);

void Activate(Activation activation, const float* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(ActivateRow)(activation, in, out, count);
}

void Elu(const float* in, float alpha, float scale, float input_scale, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(EluRow)(in, alpha, scale, input_scale, out, count);
}

void Softmax(const float* in, bool logarithm, float* out, int64_t rows, int64_t count) {
  HWY_DYNAMIC_DISPATCH(SoftmaxOfRows)(in, logarithm, out, rows, count);
}

void SoftmaxColumns(const float* in, bool logarithm, float* out, int64_t rows, int64_t columns,
                    int64_t stride) {
  HWY_DYNAMIC_DISPATCH(SoftmaxOfColumns)(in, logarithm, out, rows, columns, stride);
}

void RoundToGrid(const float* in, float step, float low, float high, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(RoundRowToGrid)(in, step, low, high, out, count);
}

void Normalize(const RowNorm& norm, const float* in, float* out, int64_t rows, int64_t count) {
  HWY_DYNAMIC_DISPATCH(NormalizeRows)(norm, in, out, rows, count);
}

}  // namespace pteron::kernels::simd
#endif
