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
void TransformWeights(const float* weights, int64_t tap_stride, int64_t taps, int64_t count,
                      float* out, int64_t stride) {
  using P = Points<kTaps>;
  ForVectors(count, [&](int64_t i, int64_t lanes) PTERON_INLINED {
    Vec g[kTaps];
    PTERON_UNROLL for (int tap = 0; tap < kTaps; ++tap) g[tap] =
        tap < taps ? LoadUpTo(weights + tap * tap_stride + i, lanes) : Splat(0);
    const auto store = [&](int64_t point, Vec value)
                           PTERON_INLINED { StoreUpTo(value, out + point * stride + i, lanes); };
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
  });
}

// Calls visit(index, line, position) for each tile, with the position of its first result.
template <typename Visitor>
HWY_INLINE void ForEachTile(const LineLayer& layer, const LineTiles& tiles, Visitor visit) {
  int64_t line = tiles.first / layer.tiles_per_line;
  int64_t tile = tiles.first % layer.tiles_per_line;
  int64_t turn = tile % layer.dilation;
  for (int64_t i = 0; i < tiles.count; ++i) {
    visit(i, line, (tile - turn) * kLineTile + turn);
    if (++turn == layer.dilation) turn = 0;
    if (++tile < layer.tiles_per_line) continue;
    tile = turn = 0;
    ++line;
  }
}

template <int kTaps>
HWY_INLINE void TransformRows(const float* const (&rows)[Points<kTaps>::kCount], int64_t count,
                              float* out, int64_t stride) {
  using P = Points<kTaps>;
  ForVectors(count, [&](int64_t c, int64_t lanes) PTERON_INLINED {
    Vec d[P::kCount];
    PTERON_UNROLL for (int i = 0; i < P::kCount; ++i) d[i] = LoadUpTo(rows[i] + c, lanes);
    float* target = out + c;
    const auto store_next = [&](Vec value) PTERON_INLINED {
      StoreUpTo(value, target, lanes);
      Advance(target, stride);
    };
    ForConstants<P::kPairs>([&](auto pair) PTERON_INLINED {
      constexpr int kPair = pair;
      const Vec low = Combined<P, P::kZeros, kPair>(d);
      const Vec high = Combined<P, P::kZeros + 1, kPair>(d);
      store_next(hn::MulAdd(Splat(P::At(kPair)), low, high));
      store_next(hn::NegMulAdd(Splat(P::At(kPair)), low, high));
    });
    if constexpr (P::kZeros > 0) store_next(Combined<P, 0>(d));
    store_next(Combined<P, P::kZeros>(d));
  });
}

template <int kTaps>
void TransformInput(const LineLayer layer, const LineTiles tiles) {
  const LineParts& parts = layer.parts;
  for (int64_t part = 0; part < parts.count; ++part) {
    const int64_t offset = parts.FirstTap(part) * layer.dilation - layer.pad_before;
    ForEachTile(layer, tiles, [&](int64_t tile, int64_t line, int64_t position) PTERON_INLINED {
      const float* rows[Points<kTaps>::kCount];
      int64_t at = position * parts.stride + offset;
      PTERON_UNROLL for (const float*& row : rows) {
        row = at < 0 || at >= layer.length
                  ? layer.zeros
                  : layer.input + (line * layer.length + at) * layer.row_floats + tiles.start;
        at += parts.stride * layer.dilation;
      }
      TransformRows<kTaps>(rows, tiles.floats,
                           tiles.data + (tile * parts.count + part) * tiles.pitch,
                           tiles.point_stride);
    });
  }
}

template <int kTaps>
void FinishTiles(const LineLayer layer, const LineTiles sums) {
  using P = Points<kTaps>;
  const InlineClamp clamp(layer.activation);
  const int64_t step = layer.dilation * layer.out_row_floats;
  ForEachTile(layer, sums, [&](int64_t tile, int64_t line, int64_t position) PTERON_INLINED {
    int64_t results = 1;
    while (results < kLineTile && position + results * layer.dilation < layer.out_length) ++results;
    const int64_t first = (line * layer.out_length + position) * layer.out_row_floats + sums.start;
    ForVectors(sums.floats, [&](int64_t c, int64_t lanes) PTERON_INLINED {
      const auto load = [&](int64_t point) PTERON_INLINED {
        return LoadUpTo(sums.data + point * sums.point_stride + tile * sums.pitch + c, lanes);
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
    const int64_t joined = step == sums.floats ? results : 1;
    for (int64_t i = 0; clamp.needs_pass && i < results; i += joined) {
      float* const row = layer.out + first + i * step;
      Activate(layer.activation, row, row, joined * sums.floats);
    }
  });
}

void TransformAnyWeights(const LineParts& parts, const float* weights, int64_t taps, int64_t count,
                         float* out, int64_t stride) {
  constexpr std::array kFunctions = {TransformWeights<2>, TransformWeights<3>, TransformWeights<4>,
                                     TransformWeights<5>};
  kFunctions[parts.taps - kFewestLineTaps](weights, parts.stride * count, taps, count, out, stride);
}

void TransformAnyInput(const LineLayer& layer, const LineTiles& tiles) {
  constexpr std::array kFunctions = {TransformInput<2>, TransformInput<3>, TransformInput<4>,
                                     TransformInput<5>};
  kFunctions[layer.parts.taps - kFewestLineTaps](layer, tiles);
}

void FinishAnyTiles(const LineLayer& layer, const LineTiles& sums) {
  constexpr std::array kFunctions = {FinishTiles<2>, FinishTiles<3>, FinishTiles<4>,
                                     FinishTiles<5>};
  kFunctions[layer.parts.taps - kFewestLineTaps](layer, sums);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(TransformAnyWeights);
HWY_EXPORT(TransformAnyInput);
HWY_EXPORT(FinishAnyTiles);

void TransformLineWeights(const LineParts& parts, const float* weights, int64_t taps, int64_t count,
                          float* out, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(TransformAnyWeights)(parts, weights, taps, count, out, point_stride);
}

void TransformLineInput(const LineLayer& layer, const LineTiles& tiles) {
  HWY_DYNAMIC_DISPATCH(TransformAnyInput)(layer, tiles);
}

void FinishLineTiles(const LineLayer& layer, const LineTiles& sums) {
  HWY_DYNAMIC_DISPATCH(FinishAnyTiles)(layer, sums);
}

}  // namespace pteron::kernels::simd
#endif
