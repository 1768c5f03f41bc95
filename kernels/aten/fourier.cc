// Fourier transforms of any length, in double precision.
#include <bit>
#include <numbers>

#include "kernels/aten/complex_steps.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "ops/elementwise.h"
#include "ops/fourier.h"
#include "ops/index.h"
#include "ops/rearrange.h"

namespace pteron::kernels {
namespace {

constexpr int64_t kLongestLine = int64_t{1} << 30;

// Forward transforms of one length n. One that is no power of two goes by Bluestein's method: with
// c[k] = exp(-pi i k^2 / n), the transform of x is c times the convolution of c x with conj(c), and
// transforms of a power of two compute that.
class Transform {
 public:
  static int64_t WorkingSize(int64_t n) {
    const auto size = static_cast<uint64_t>(n);
    return static_cast<int64_t>(std::has_single_bit(size) ? size : std::bit_ceil(2 * size));
  }
  static int64_t ScratchCount(int64_t n) { return 4 * WorkingSize(n); }

  Transform(int64_t n, Complex* scratch)
      : n_(n),
        size_(WorkingSize(n)),
        line_(scratch),
        roots_(line_ + size_),
        chirp_(roots_ + size_),
        filter_(chirp_ + size_) {
    for (int64_t k = 0; k < size_ / 2; ++k) roots_[k] = Turn(k, size_);
    if (size_ == n_) return;
    std::fill_n(filter_, size_, 0);
    for (int64_t k = 0; k < n_; ++k) {
      chirp_[k] = Turn(k * k % (2 * n_), 2 * n_);
      filter_[k] = filter_[(size_ - k) % size_] = conj(chirp_[k]) / static_cast<double>(size_);
    }
    InPlace(filter_);
  }

  // The inverse, without its division by n, is the same on the conjugates.
  void Apply(Complex* first, int64_t stride, bool inverse) const {
    const auto mirrored = [&](Complex x) { return inverse ? conj(x) : x; };
    for (int64_t k = 0; k < n_; ++k) line_[k] = mirrored(first[k * stride]);
    size_ == n_ ? InPlace(line_) : ByConvolution();
    for (int64_t k = 0; k < n_; ++k) first[k * stride] = mirrored(line_[k]);
  }

 private:
  // exp(-2 pi i k / n), exactly at the quarter turns.
  static Complex Turn(int64_t k, int64_t n) {
    constexpr Complex kQuarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    const double rest = static_cast<double>(4 * k % n) / static_cast<double>(n);
    return kQuarters[4 * k / n] * std::polar(1.0, -std::numbers::pi / 2 * rest);
  }

  void InPlace(Complex* x) const {
    for (int64_t i = 1, reversed = 0; i < size_; ++i) {
      int64_t bit = size_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed ^= bit;
      if (i < reversed) std::swap(x[i], x[reversed]);
    }
    for (int64_t half = 1; half < size_; half *= 2) {
      for (Complex* part = x; part != x + size_; part += 2 * half) {
        for (int64_t k = 0; k < half; ++k) {
          const Complex odd = part[half + k] * roots_[k * (size_ / half / 2)];
          part[half + k] = part[k] - odd;
          part[k] += odd;
        }
      }
    }
  }

  void ByConvolution() const {
    for (int64_t k = 0; k < size_; ++k) line_[k] = k < n_ ? line_[k] * chirp_[k] : 0;
    InPlace(line_);
    for (int64_t k = 0; k < size_; ++k) line_[k] = conj(line_[k] * filter_[k]);
    InPlace(line_);
    for (int64_t k = 0; k < n_; ++k) line_[k] = conj(line_[k]) * chirp_[k];
  }

  int64_t n_;
  int64_t size_;
  Complex* line_;
  Complex* roots_;
  Complex* chirp_;
  Complex* filter_;
};

// Transforms wide pairs where they lie.
void TransformAlong(ComplexSteps& steps, const Tensor& pairs, int dim, bool inverse,
                    int64_t normalization) {
  const Around around(ComplexSteps::ShapeOf(pairs), dim);
  if (around.size < 1 || around.size > kLongestLine)
    return steps.Fail(Invalid("cannot transform ", Counted(around.size, "point")));
  const Tensor& scratch =
      steps.Temporary(DType::kComplex128, {Transform::ScratchCount(around.size)});
  if (!steps.running()) return;
  const Transform transform(around.size, scratch.as<Complex>());
  for (int64_t line = 0; line < around.lines(); ++line)
    transform.Apply(pairs.as<Complex>() + around.StartOf(line), around.inner, inverse);
  const auto length = static_cast<double>(around.size);
  const double divisor = normalization == 0 ? 1 : (normalization == 1 ? std::sqrt(length) : length);
  for (double& part : std::span(pairs.as<double>(), pairs.element_count())) part /= divisor;
}

absl::StatusOr<Shape> AxesOf(const auto& args) {
  PTERON_REQUIRE(args.normalization >= 0 && args.normalization <= 2, "unknown normalization ",
                 args.normalization);
  PTERON_REQUIRE(
      !args.dim.empty() && std::ssize(args.dim) <= args.self.rank() && args.self.rank() < kMaxRank,
      "cannot transform ", args.self.shape, " along ", args.dim);
  Shape axes;
  for (const int64_t dim : args.dim) {
    PTERON_ASSIGN_OR_RETURN(const int axis, ResolveDim(dim, args.self.rank()));
    axes.push_back(axis);
  }
  return axes;
}

// The first term of a real line's spectrum is real, and so is the middle one.
void ClearImaginaryEnds(const Tensor& pairs, int dim) {
  const Around around(ComplexSteps::ShapeOf(pairs), dim);
  for (int64_t line = 0; line < around.lines(); ++line) {
    Complex* const first = pairs.as<Complex>() + around.StartOf(line);
    first->imag(0);
    if (around.size % 2 == 0) first[around.size / 2 * around.inner].imag(0);
  }
}

absl::Status RealToComplex(Call& call, const Args<aten::FftR2c>& args) {
  PTERON_REQUIRE(IsComplex(call.output().dtype), "its result cannot be ", call.output().dtype);
  PTERON_ASSIGN_OR_RETURN(const Shape axes, AxesOf(args));
  const auto last = static_cast<int>(axes.back());
  ComplexSteps steps(call);
  const Tensor* pairs = &steps.WidePairs(args.self);
  TransformAlong(steps, *pairs, last, false, args.normalization);
  if (steps.running()) ClearImaginaryEnds(*pairs, last);
  if (args.onesided)
    pairs = &steps.Make(aten::kSliceCopy,
                        {.self = *pairs, .dim = last, .end = pairs->shape[last] / 2 + 1},
                        pairs->dtype, pairs->rank());
  for (const int64_t axis : axes.Slice(0, axes.rank() - 1))
    TransformAlong(steps, *pairs, static_cast<int>(axis), false, args.normalization);
  steps.StorePairs(*pairs);
  return steps.Finish();
}

absl::Status ComplexToReal(Call& call, const Args<aten::FftC2r>& args) {
  PTERON_REQUIRE(IsComplex(args.self.dtype), "it takes complex numbers, not ", args.self.dtype);
  PTERON_ASSIGN_OR_RETURN(const Shape axes, AxesOf(args));
  const auto last = static_cast<int>(axes.back());
  const int64_t length = args.last_dim_size;
  PTERON_REQUIRE(length > 0 && args.self.shape[last] > length / 2, "a spectrum of ",
                 Counted(args.self.shape[last], "term"), " does not give ",
                 Counted(length, "point"));
  ComplexSteps steps(call);
  const Tensor& half = steps.WidePairs(args.self);
  for (const int64_t axis : axes.Slice(0, axes.rank() - 1))
    TransformAlong(steps, half, static_cast<int>(axis), true, args.normalization);
  Shape shape = half.shape;
  shape[last] = length;
  const Tensor& whole = steps.Temporary(DType::kFloat64, shape);
  const Around from(args.self.shape, last);
  const Around to(ComplexSteps::ShapeOf(whole), last);
  for (int64_t line = 0; steps.running() && line < to.lines(); ++line) {
    for (int64_t k = 0; k < length; ++k) {
      const Complex term =
          half.as<Complex>()[from.StartOf(line) + std::min(k, length - k) * from.inner];
      whole.as<Complex>()[to.StartOf(line) + k * to.inner] = 2 * k > length ? conj(term) : term;
    }
  }
  TransformAlong(steps, whole, last, true, args.normalization);
  steps.StorePairs(whole);
  return steps.Finish();
}

constexpr Kernel kFourierKernels[] = {
    PTERON_KERNEL(aten::kFftR2c, RealToComplex(call, args)),
    PTERON_KERNEL(aten::kFftC2r, ComplexToReal(call, args)),
};

constexpr auto kFourierParts = NamesOf(aten::kConstantPadNd, aten::kPermuteCopy, aten::kSelectCopy,
                                       aten::kSliceCopy, aten::kToCopy);

}  // namespace

KernelList FourierKernels() { return {kLinked<kFourierKernels>, kFourierParts}; }

}  // namespace pteron::kernels
