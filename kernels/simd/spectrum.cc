// A real frame is taken as half as many complex numbers. Stockham's passes transform those from one
// array into the other, in natural order, and a last pass parts the even samples from the odd.
#include "kernels/simd/targets.h"

#include <utility>

#include "kernels/simd/spectrum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/spectrum.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// An implicit constructor would not be compiled for the target.
struct Point {
  HWY_INLINE Point() : Point(Splat(0), Splat(0)) {}
  HWY_INLINE Point(Vec real_part, Vec imaginary_part)
      : real(real_part), imaginary(imaginary_part) {}

  Vec real;
  Vec imaginary;
};

HWY_INLINE Point PointAt(const float* points, int64_t i) {
  return {hn::LoadU(kFloats, points + 2 * i * kLanes),
          hn::LoadU(kFloats, points + (2 * i + 1) * kLanes)};
}
HWY_INLINE Point RootAt(const float* roots, int64_t i) {
  return {Splat(roots[2 * i]), Splat(roots[2 * i + 1])};
}

HWY_INLINE Point Sum(Point a, Point b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imaginary, b.imaginary)};
}
HWY_INLINE Point Difference(Point a, Point b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)};
}
HWY_INLINE Point Product(Point a, Point b) {
  return {hn::NegMulAdd(a.imaginary, b.imaginary, hn::Mul(a.real, b.real)),
          hn::MulAdd(a.imaginary, b.real, hn::Mul(a.real, b.imaginary))};
}
HWY_INLINE Point Scaled(float factor, Point a) {
  return {hn::Mul(Splat(factor), a.real), hn::Mul(Splat(factor), a.imaginary)};
}
// a + factor * b
HWY_INLINE Point WithScaled(Point a, float factor, Point b) {
  return {hn::MulAdd(Splat(factor), b.real, a.real),
          hn::MulAdd(Splat(factor), b.imaginary, a.imaginary)};
}
// Sets a - i b and a + i b.
HWY_INLINE void Cross(Point a, Point b, Point& minus, Point& plus) {
  minus = {hn::Add(a.real, b.imaginary), hn::Sub(a.imaginary, b.real)};
  plus = {hn::Sub(a.real, b.imaginary), hn::Add(a.imaginary, b.real)};
}

// The transforms of a few points, in place.
HWY_INLINE void Butterfly(Point (&x)[2]) {
  const Point sum = Sum(x[0], x[1]);
  x[1] = Difference(x[0], x[1]);
  x[0] = sum;
}
HWY_INLINE void Butterfly(Point (&x)[3]) {
  const Point sum = Sum(x[1], x[2]);
  Cross(WithScaled(x[0], -0.5F, sum), Scaled(0.866025404F, Difference(x[1], x[2])), x[1], x[2]);
  x[0] = Sum(x[0], sum);
}
HWY_INLINE void Butterfly(Point (&x)[4]) {
  const Point even = Sum(x[0], x[2]);
  const Point odd = Sum(x[1], x[3]);
  Cross(Difference(x[0], x[2]), Difference(x[1], x[3]), x[1], x[3]);
  x[0] = Sum(even, odd);
  x[2] = Difference(even, odd);
}
HWY_INLINE void Butterfly(Point (&x)[5]) {
  // Of one and two fifths of a turn.
  constexpr float kCos[] = {0.309016994F, -0.809016994F};
  constexpr float kSin[] = {0.951056516F, 0.587785252F};
  const Point sums[] = {Sum(x[1], x[4]), Sum(x[2], x[3])};
  const Point gaps[] = {Difference(x[1], x[4]), Difference(x[2], x[3])};
  Cross(WithScaled(WithScaled(x[0], kCos[0], sums[0]), kCos[1], sums[1]),
        WithScaled(Scaled(kSin[0], gaps[0]), kSin[1], gaps[1]), x[1], x[4]);
  Cross(WithScaled(WithScaled(x[0], kCos[1], sums[0]), kCos[0], sums[1]),
        WithScaled(Scaled(kSin[1], gaps[0]), -kSin[0], gaps[1]), x[2], x[3]);
  x[0] = Sum(x[0], Sum(sums[0], sums[1]));
}

// Turns `stride` interleaved transforms into kRadix times as many, and returns that number.
template <int kRadix>
HWY_NOINLINE int64_t Pass(const float* in, int64_t points, int64_t stride, const float* roots,
                          float* out) {
  const int64_t apart = points / kRadix;
  for (int64_t first = 0; first < apart; first += stride) {
    Point turns[kRadix];
    PTERON_UNROLL for (int r = 0; r < kRadix; ++r) turns[r] = RootAt(roots, 2 * first * r);
    for (int64_t i = 0; i < stride; ++i) {
      Point x[kRadix];
      PTERON_UNROLL for (int r = 0; r < kRadix; ++r) x[r] = PointAt(in, first + i + r * apart);
      Butterfly(x);
      PTERON_UNROLL for (int r = 0; r < kRadix; ++r) {
        const Point y = r == 0 ? x[r] : Product(x[r], turns[r]);
        float* const to = out + 2 * (kRadix * first + r * stride + i) * kLanes;
        hn::StoreU(y.real, kFloats, to);
        hn::StoreU(y.imaginary, kFloats, to + kLanes);
      }
    }
  }
  return stride * kRadix;
}

HWY_INLINE void PartSamples(const FrameTransform& transform, const float* in, float* out) {
  const int64_t points = transform.length / 2;
  const bool interleaved = transform.result == FrameTransform::Result::kInterleaved;
  const int64_t step = interleaved ? 2 * kLanes : kLanes;
  float* const imaginary = out + (interleaved ? 1 : points + 1) * kLanes;
  const auto store = [&](int64_t bin, Point x) PTERON_INLINED {
    hn::StoreU(x.real, kFloats, out + bin * step);
    hn::StoreU(x.imaginary, kFloats, imaginary + bin * step);
  };
  const Point first = PointAt(in, 0);
  store(0, {hn::Add(first.real, first.imaginary), Splat(0)});
  store(points, {hn::Sub(first.real, first.imaginary), Splat(0)});
  for (int64_t k = 1; 2 * k <= points; ++k) {
    const Point a = Scaled(0.5F, PointAt(in, k));
    const Point b = Scaled(0.5F, PointAt(in, points - k));
    // Adding zero makes the bins of silence +0, as a plain sum does. Their phase shows the sign.
    const Point even =
        Sum({hn::Add(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)}, {Splat(0), Splat(0)});
    const Point odd = Product({hn::Add(a.imaginary, b.imaginary), hn::Sub(b.real, a.real)},
                              RootAt(transform.roots, k));
    store(k, Sum(even, odd));
    store(points - k, {hn::Sub(even.real, odd.real),
                       hn::Add(hn::Sub(Splat(0), even.imaginary), odd.imaginary)});
  }
}

const float* TransformLanes(const FrameTransform& transform, float* frames, float* spare) {
  for (int64_t i = 0; i < transform.length; ++i) {
    float* const samples = frames + i * kLanes;
    hn::StoreU(hn::Mul(hn::LoadU(kFloats, samples), Splat(transform.window[i])), kFloats, samples);
  }
  const int64_t points = transform.length / 2;
  for (int64_t stride = 1; stride < points; std::swap(frames, spare)) {
    const int64_t rest = points / stride;
    const auto pass =
        rest % 4 == 0 ? Pass<4> : (rest % 2 == 0 ? Pass<2> : (rest % 3 == 0 ? Pass<3> : Pass<5>));
    stride = pass(frames, points, stride, transform.roots, spare);
  }
  using enum FrameTransform::Result;
  if (transform.result == kParts || transform.result == kInterleaved) {
    PartSamples(transform, frames, spare);
    return spare;
  }
  for (int64_t i = 0; transform.result == kConjugate && i < points; ++i)
    hn::StoreU(hn::Sub(Splat(0), PointAt(frames, i).imaginary), kFloats,
               frames + (2 * i + 1) * kLanes);
  return frames;
}

int64_t LaneCount() { return kLanes; }

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(TransformLanes);
HWY_EXPORT(LaneCount);

int64_t FramesAtOnce() { return HWY_DYNAMIC_DISPATCH(LaneCount)(); }

const float* TransformFrames(const FrameTransform& transform, float* frames, float* spare) {
  return HWY_DYNAMIC_DISPATCH(TransformLanes)(transform, frames, spare);
}

}  // namespace pteron::kernels::simd
#endif
