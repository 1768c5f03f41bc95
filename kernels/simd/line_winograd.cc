#include "kernels/simd/targets.h"

#include <algorithm>
#include <array>

#include "kernels/simd/line_winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/line_winograd.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

using Coefficients = std::array<float, 9>;  // of a polynomial, from its lowest power

// The points are pairs of +a and -a, then 0 if their number is even, and then infinity.
template <int kTaps>
struct Points {
  static constexpr int kCount = kTaps + kLineTile - 1;
  static constexpr int kPairs = (kCount - 1) / 2;
  static constexpr int kZeros = 1 - kCount % 2;

  static constexpr float At(int pair) {
    return kPairs == 2 ? std::array{0.625F, 1.5F}[pair] : std::array{0.5F, 1.0F, 2.0F}[pair];
  }
  static constexpr float Power(int pair, int exponent) {
    return exponent == 0 ? 1 : At(pair) * Power(pair, exponent - 1);
  }

  // x^shift times x^2 - a^2 for each pair but one.
  static constexpr Coefficients Product(int shift, int left_out = -1) {
    Coefficients product{};
    product[shift] = 1;
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int i = 8; pair != left_out && i >= 0; --i)
        product[i] = (i >= 2 ? product[i - 2] : 0) - Power(pair, 2) * product[i];
    }
    return product;
  }

  // Lagrange's, for +a. That for -a differs at most in its sign.
  static constexpr float Denominator(int pair) {
    float value = 0;
    for (int i = 0; i < 9; ++i) value += Product(kZeros, pair)[i] * Power(pair, i);
    return 2 * At(pair) * value;
  }
};

// The sum of the products of x with the coefficients of a Points::Product.
template <typename P, int kShift, int kLeftOut = -1>
HWY_INLINE Vec Combined(const Vec (&x)[P::kCount]) {
  constexpr Coefficients kOf = P::Product(kShift, kLeftOut);
  constexpr int kHighest = kShift + 2 * (P::kPairs - (kLeftOut < 0 ? 0 : 1));
  Vec sum = x[kHighest];
  PTERON_UNROLL for (int i = kHighest - 2; i >= kShift; i -= 2) sum =
      hn::MulAdd(Splat(kOf[i]), x[i], sum);
  return sum;
}

// Calls body(constant) for each number below kEnd.
template <int kEnd, typename Body>
HWY_INLINE void ForConstants(Body body) {
  if constexpr (kEnd > 0) {
    ForConstants<kEnd - 1>(body);
    body(std::integral_constant<int, kEnd - 1>());
  }
}

template <int kTaps>
void TransformWeights(const float* weights, int64_t taps, int64_t count, float* out,
                      int64_t stride) {
  using P = Points<kTaps>;
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec g[kTaps];
    PTERON_UNROLL for (int tap = 0; tap < kTaps; ++tap) g[tap] =
        tap < taps ? hn::LoadU(kFloats, weights + tap * count + i) : Splat(0);
    const auto store = [&](int64_t point, Vec value)
                           PTERON_INLINED { hn::StoreU(value, kFloats, out + point * stride + i); };
    ForConstants<P::kPairs>([&](auto pair) PTERON_INLINED {
      Vec parts[2] = {Splat(0), Splat(0)};
      ForConstants<kTaps>([&](auto tap) PTERON_INLINED {
        constexpr float kFactor =
            P::Power(decltype(pair)(), tap) / P::Denominator(decltype(pair)());
        parts[tap % 2] = hn::MulAdd(Splat(kFactor), g[tap], parts[tap % 2]);
      });
      store(2 * pair, hn::Add(parts[0], parts[1]));
      store(2 * pair + 1,
            P::kZeros > 0 ? hn::Sub(parts[0], parts[1]) : hn::Sub(parts[1], parts[0]));
    });
    constexpr float kOverZero = 1 / P::Product(0)[0];
    if constexpr (P::kZeros > 0) store(P::kCount - 2, hn::Mul(g[0], Splat(kOverZero)));
    store(P::kCount - 1, g[kTaps - 1]);
  }
}

// Calls visit(index, outer, inner, position) for each slot, with the position of its first result.
template <typename Visitor>
HWY_INLINE void ForEachSlot(const LineLayer& layer, const LineSlots& slots, Visitor visit) {
  for (int64_t i = 0; i < slots.count;) {
    const int64_t line = (slots.first + i) / layer.slots_per_line;
    const int64_t phase = line % layer.dilation;
    const int64_t inner = line / layer.dilation % layer.inner;
    const int64_t outer = line / layer.dilation / layer.inner;
    for (int64_t tile = (slots.first + i) % layer.slots_per_line;
         tile < layer.slots_per_line && i < slots.count; ++tile, ++i)
      visit(i, outer, inner, phase + tile * kLineTile * layer.dilation);
  }
}

template <int kTaps>
void TransformInput(const LineLayer layer, const LineSlots slots) {
  using P = Points<kTaps>;
  ForEachSlot(
      layer, slots,
      [&](int64_t slot, int64_t outer, int64_t inner, int64_t position) PTERON_INLINED {
        const float* pixels[P::kCount];
        PTERON_UNROLL for (int i = 0; i < P::kCount; ++i) {
          const int64_t at = position - layer.pad_before + i * layer.dilation;
          pixels[i] = at < 0 || at >= layer.length
                          ? layer.zeros
                          : layer.input +
                                ((outer * layer.length + at) * layer.inner + inner) * layer.inputs;
        }
        ForVectors(layer.inputs, [&](int64_t c, int64_t lanes) PTERON_INLINED {
          Vec d[P::kCount];
          PTERON_UNROLL for (int i = 0; i < P::kCount; ++i) d[i] = LoadUpTo(pixels[i] + c, lanes);
          const auto store = [&](int64_t point, Vec value) PTERON_INLINED {
            StoreUpTo(value, slots.data + point * slots.stride + slot * layer.inputs + c, lanes);
          };
          ForConstants<P::kPairs>([&](auto pair) PTERON_INLINED {
            constexpr int kPair = pair;
            const Vec low = Combined<P, P::kZeros, kPair>(d);
            const Vec high = Combined<P, P::kZeros + 1, kPair>(d);
            store(2 * pair, hn::MulAdd(Splat(P::At(kPair)), low, high));
            store(2 * pair + 1, hn::NegMulAdd(Splat(P::At(kPair)), low, high));
          });
          if constexpr (P::kZeros > 0) store(P::kCount - 2, Combined<P, 0>(d));
          store(P::kCount - 1, Combined<P, P::kZeros>(d));
        });
      });
}

template <int kTaps>
void FinishTiles(const LineLayer layer, const LineSlots sums) {
  using P = Points<kTaps>;
  const InlineClamp clamp(layer.activation);
  const int64_t step = layer.dilation * layer.inner * layer.outputs;
  ForEachSlot(
      layer, sums,
      [&](int64_t slot, int64_t outer, int64_t inner, int64_t position) PTERON_INLINED {
        int64_t results = 0;
        while (results < kLineTile && position + results * layer.dilation < layer.out_length)
          ++results;
        if (results == 0) return;
        const int64_t first =
            ((outer * layer.out_length + position) * layer.inner + inner) * layer.outputs;
        ForVectors(layer.outputs, [&](int64_t c, int64_t lanes) PTERON_INLINED {
          const auto load = [&](int64_t point) PTERON_INLINED {
            return LoadUpTo(sums.data + point * sums.stride + slot * layer.outputs + c, lanes);
          };
          const Vec bias = layer.bias == nullptr ? Splat(0) : LoadUpTo(layer.bias + c, lanes);
          Vec y[kLineTile] = {P::kZeros > 0 ? load(P::kCount - 2) : Splat(0), Splat(0), Splat(0),
                              load(P::kCount - 1)};
          ForConstants<P::kPairs>([&](auto pair) PTERON_INLINED {
            const Vec parts[] = {hn::Add(load(2 * pair), load(2 * pair + 1)),
                                 hn::Sub(load(2 * pair), load(2 * pair + 1))};
            ForConstants<kLineTile>([&](auto i) PTERON_INLINED {
              constexpr float kFactor = P::Power(decltype(pair)(), i);
              y[i] = hn::MulAdd(Splat(kFactor), parts[i % 2], y[i]);
            });
          });
          PTERON_UNROLL for (int i = 0; i < kLineTile; ++i) {
            if (i >= results) break;
            const int64_t at = first + i * step + c;
            Vec result = hn::Add(y[i], bias);
            if (layer.residual != nullptr)
              result = hn::Add(result, LoadUpTo(layer.residual + at, lanes));
            StoreUpTo(ClampTo(result, Splat(clamp.low), Splat(clamp.high)), layer.out + at, lanes);
          }
        });
        const int64_t joined = step == layer.outputs ? results : 1;
        for (int64_t i = 0; clamp.needs_pass && i < results; i += joined) {
          float* const pixels = layer.out + first + i * step;
          Activate(layer.activation, pixels, pixels, joined * layer.outputs);
        }
      });
}

void TransformAnyWeights(int64_t group_taps, const float* weights, int64_t taps, int64_t count,
                         float* out, int64_t stride) {
  constexpr std::array kFunctions = {TransformWeights<3>, TransformWeights<4>, TransformWeights<5>};
  kFunctions[group_taps - 3](weights, taps, count, out, stride);
}

void TransformAnyInput(const LineLayer& layer, const LineSlots& slots) {
  constexpr std::array kFunctions = {TransformInput<3>, TransformInput<4>, TransformInput<5>};
  kFunctions[layer.group_taps - 3](layer, slots);
}

void FinishAnyTiles(const LineLayer& layer, const LineSlots& sums) {
  constexpr std::array kFunctions = {FinishTiles<3>, FinishTiles<4>, FinishTiles<5>};
  kFunctions[layer.group_taps - 3](layer, sums);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(TransformAnyWeights);
HWY_EXPORT(TransformAnyInput);
HWY_EXPORT(FinishAnyTiles);

void TransformLineWeights(int64_t group_taps, const float* weights, int64_t taps, int64_t count,
                          float* out, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(TransformAnyWeights)(group_taps, weights, taps, count, out, stride);
}

void TransformLineInput(const LineLayer& layer, const LineSlots& slots) {
  HWY_DYNAMIC_DISPATCH(TransformAnyInput)(layer, slots);
}

void FinishLineTiles(const LineLayer& layer, const LineSlots& sums) {
  HWY_DYNAMIC_DISPATCH(FinishAnyTiles)(layer, sums);
}

}  // namespace pteron::kernels::simd
#endif
