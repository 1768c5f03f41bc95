// Loops over one array.
#include "kernels/simd/targets.h"

#include <algorithm>
#include <cmath>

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

template <typename Function>
HWY_INLINE void MapInterleaved(const float* in, float* out, int64_t count, Function function) {
  constexpr int kAtOnce = kLanes == 16 ? 4 : 2;
  for (; count >= kAtOnce * kLanes; count -= kAtOnce * kLanes) {
    Vec results[kAtOnce];
    PTERON_UNROLL for (int i = 0; i < kAtOnce; ++i, in += kLanes) results[i] =
        function(hn::LoadU(kFloats, in));
    PTERON_UNROLL for (int i = 0; i < kAtOnce; ++i, out += kLanes)
        hn::StoreU(results[i], kFloats, out);
  }
  PTERON_MAP(function(x));
}

// GELU is max(x, 0) - a * tail(a), where a = |x| and the tail is the normal distribution's. Both
// forms have an error under 1.4e-7 before rounding.
#if HWY_TARGET == HWY_AVX3
// A polynomial over [0, 1) for each piece of the tail, 0.375 wide. A row has one power, from the
// highest. From the last piece on, the tail is under 1e-8 and is dropped.
alignas(64) constexpr float kTailPieces[5][16] = {
    {-1.7349327e-4F, -4.1976108e-4F, -4.1838267e-4F, -2.3261385e-4F, -2.1806394e-5F, 9.977553e-5F,
     1.200614e-4F, 8.690661e-5F, 4.688032e-5F, 2.0116271e-5F, 7.0723445e-6F, 2.070658e-6F,
     5.099855e-7F, 1.06375374e-7F, 1.8881137e-8F, 0.0e+0F},
    {3.6491144e-3F, 2.8778242e-3F, 1.117752e-3F, -5.914325e-4F, -1.5052845e-3F, -1.555457e-3F,
     -1.1294086e-3F, -6.406367e-4F, -2.9568566e-4F, -1.1333727e-4F, -3.650783e-5F, -9.957692e-6F,
     -2.3117368e-6F, -4.5849995e-7F, -7.7904666e-8F, 0.0e+0F},
    {-4.6631623e-5F, 9.7821755e-3F, 1.5896408e-2F, 1.6794685e-2F, 1.3688727e-2F, 9.079946e-3F,
     5.019426e-3F, 2.341957e-3F, 9.2926977e-4F, 3.1511224e-4F, 9.162229e-5F, 2.2897513e-5F,
     4.927173e-6F, 9.141536e-7F, 1.4639076e-7F, 0.0e+0F},
    {-1.4959861e-1F, -1.3944302e-1F, -1.129287e-1F, -7.945813e-2F, -4.8572615e-2F, -2.5796205e-2F,
     -1.190209e-2F, -4.770744e-3F, -1.661257e-3F, -5.025375e-4F, -1.3206108e-4F, -3.0147421e-5F,
     -5.978463e-6F, -1.0298853e-6F, -1.5411494e-7F, 0.0e+0F},
    {5.0e-1F, 3.538302e-1F, 2.266274e-1F, 1.302946e-1F, 6.680727e-2F, 3.0396387e-2F, 1.2224467e-2F,
     4.3324316e-3F, 1.3498846e-3F, 3.69071e-4F, 8.841414e-5F, 1.8535677e-5F, 3.3973784e-6F,
     5.439741e-7F, 7.603636e-8F, 0.0e+0F}};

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
  PTERON_UNROLL for (int row = 1; row < 5; ++row) tail = hn::MulAdd(tail, within, coefficient(row));
  return hn::NegMulAdd(a, tail, hn::Max(Splat(0), x));  // which passes a NaN on
}
#else
// The tail is 2 to a polynomial. From 6 on, it is under 1e-9 and is dropped.
HWY_INLINE Vec Gelu(Vec x) {
  const Vec a = hn::IfThenElseZero(hn::Lt(hn::Abs(x), Splat(6)), hn::Abs(x));
  const Vec power =
      Polynomial(a, 2.658987811e-6F, -1.490320462e-6F, -5.984339368e-4F, 7.669900438e-3F,
                 -5.290272260e-2F, -4.590856203e-1F, -1.151116997F, -1.0F);
  // In this sum, the lowest bits are the biased exponent.
  const Vec shift = Splat(0x1.8p23F + 127);
  const Vec shifted = hn::Add(power, shift);
  const Vec scale =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  const Vec fraction =
      Polynomial(hn::Sub(power, hn::Sub(shifted, shift)), 1.326473874e-3F, 9.671516672e-3F,
                 5.550733753e-2F, 2.402224202e-1F, 6.931469776e-1F, 1.0F);
  return hn::NegMulAdd(hn::Mul(a, scale), fraction, hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x));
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
      return PTERON_MAP_INTERLEAVED(hn::Mul(x, Sigmoid(x)));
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
    ForVectors(std::min(kPartLength, count - first), [&](int64_t i, int64_t lanes) HWY_ATTR {
      part = hn::Add(part, Fill(term(first + i, lanes), lanes, 0));
    });
    total += Total(part);
  }
  return static_cast<float>(total);
}

void SoftmaxRow(const float* in, bool logarithm, float* out, int64_t count) {
  Vec largest = Splat(-Activation::kInfinity);
  ForVectors(count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    largest = hn::Max(largest, Fill(LoadUpTo(in + i, lanes), lanes, -Activation::kInfinity));
  });
  largest = hn::MaxOfLanes(kFloats, largest);
  const float total = SumOf(count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    const Vec power = ExpOfNegative(hn::Sub(LoadUpTo(in + i, lanes), largest));
    if (!logarithm) StoreUpTo(power, out + i, lanes);
    return power;
  });
  const Vec norm = Splat(logarithm ? std::log(total) : 1 / total);
  if (logarithm) return PTERON_MAP(hn::Sub(hn::Sub(x, largest), norm));
  in = out;
  PTERON_MAP(hn::Mul(x, norm));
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

RowStatistics NormalizeRow(const float* in, const float* weight, const float* bias, float epsilon,
                           bool centre, float* out, int64_t count) {
  const auto size = static_cast<float>(count);
  const auto load = [&](int64_t i, int64_t lanes) HWY_ATTR { return LoadUpTo(in + i, lanes); };
  const Vec mean = Splat(centre ? SumOf(count, load) / size : 0);
  const float squares = SumOf(count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    const Vec deviation = hn::Sub(load(i, lanes), mean);
    return hn::Mul(deviation, deviation);
  });
  const Vec scale = Splat(1 / std::sqrt(squares / size + epsilon));
  // Adding negative zero changes nothing, not even the sign of a zero.
  PTERON_MAP(hn::MulAdd(hn::Mul(hn::Sub(x, mean), scale),
                        weight == nullptr ? Splat(1) : LoadUpTo(weight + i, lanes),
                        bias == nullptr ? Splat(-0.0F) : LoadUpTo(bias + i, lanes)));
  return {hn::GetLane(mean), hn::GetLane(scale)};
}

#undef PTERON_MAP_INTERLEAVED
#undef PTERON_MAP

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ActivateRow);
HWY_EXPORT(SoftmaxOfColumns);
HWY_EXPORT(SoftmaxRow);
HWY_EXPORT(NormalizeRow);
HWY_EXPORT(RoundRowToGrid);

void Activate(Activation activation, const float* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(ActivateRow)(activation, in, out, count);
}

void Softmax(const float* in, bool logarithm, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(SoftmaxRow)(in, logarithm, out, count);
}

void SoftmaxColumns(const float* in, bool logarithm, float* out, int64_t rows, int64_t columns,
                    int64_t stride) {
  HWY_DYNAMIC_DISPATCH(SoftmaxOfColumns)(in, logarithm, out, rows, columns, stride);
}

void RoundToGrid(const float* in, float step, float low, float high, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(RoundRowToGrid)(in, step, low, high, out, count);
}

RowStatistics Normalize(const float* in, const float* weight, const float* bias, float epsilon,
                        bool centre, float* out, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(NormalizeRow)(in, weight, bias, epsilon, centre, out, count);
}

}  // namespace pteron::kernels::simd
#endif
