#include "converter/graph/fourier.h"

#include <numbers>

#include "converter/graph/constant_parts.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "kernels/simd/spectrum.h"

namespace pteron::converter {
namespace {

// At this length, the matrix of a transform has 256 MiB.
constexpr int64_t kLongestTransform = 4096;
// A shorter one has a matrix that stays in the nearest cache.
constexpr int64_t kShortestSpectrum = 32;

// Cuts [..., samples, 1 or 2] to `count` samples, or pads it with zeros.
Value WithSamples(Value x, Expr count) {
  Dims after(x.rank());
  after[x.Axis(-2)] = count - x.dim(-2);
  return Pad(x, Dims(x.rank()), after, ScalarLike(x, 0));
}

Value TransformByMatrix(Value x, Expr size, bool one_sided, bool inverse) {
  if (!size.is_constant() || size.offset() > kLongestTransform || !x.dim(-1).is_constant())
    Refuse("the length of a transform must be fixed, and at most ", kLongestTransform);
  if (x.dtype() != DType::kFloat32) Refuse("a transform of ", x.dtype(), " is not supported");
  const int64_t length = size.offset();
  const int64_t parts = x.dim(-1).offset();
  PTERON_EXPECT(length > 0 && (parts == 1 || parts == 2), "it cannot transform ", x.TypeText());
  const bool to_real = one_sided && inverse;
  const int64_t inputs = to_real ? length / 2 + 1 : length;
  const int64_t outputs = one_sided && !inverse ? length / 2 + 1 : length;
  const int64_t output_parts = to_real ? 1 : 2;
  const std::vector<std::complex<double>> roots = RootsOfUnity(length);
  std::vector<float> matrix;
  for (int64_t row = 0; row < outputs * output_parts; ++row) {
    for (int64_t column = 0; column < inputs * parts; ++column) {
      const int64_t input = column / parts;
      std::complex<double> weight = roots[row / output_parts * input % length];
      weight = inverse ? weight / static_cast<double>(length) : std::conj(weight);
      if (to_real && 2 * input % length != 0) weight *= 2;  // for its mirror image, too
      if (column % parts == 1) weight = {-weight.imag(), weight.real()};
      matrix.push_back(static_cast<float>(row % output_parts == 0 ? weight.real() : weight.imag()));
    }
  }
  const Dims batch = Part(x.dims(), 0, x.rank() - 2);
  const Value result =
      Linear(View(WithSamples(x, inputs), Joined({batch, {inputs * parts}})),
             FloatTensor(x.graph(), {outputs * output_parts, inputs * parts}, matrix), {});
  return View(result, Joined({batch, {outputs, output_parts}}));
}

// All the bins of a real signal, from those up to the middle one. Zeros stay positive.
Value WithMirrorImage(Value bins) {
  const Value rest = Flip(Slice(bins, -2, 1, bins.dim(-2) - 1), -2);
  return Concat({bins, rest * FloatTensor(bins.graph(), {2}, {1, -1}) +
                           FloatTensor(bins.graph(), {2}, {0, 0})},
                -2);
}

}  // namespace

Value FourierTransform(Value x, Expr size, bool one_sided, bool inverse) {
  if (x.dtype() == DType::kFloat32 && SuitsSpectrum(size)) {
    if (x.dim(-1) == 1 && !inverse)
      return Squeeze(ShortTimeTransform(WithSamples(x, size), {}, size, size, one_sided), {-3});
    if (x.dim(-1) == 2 && (inverse || !one_sided)) {
      const Value input = WithSamples(x, one_sided ? FloorDiv(size, 2) + 1 : size);
      const Value roots = SpectrumRoots(x.graph(), 2 * Fixed(size));
      return Emit(
          native::kComplexTransform, {input, roots, inverse, one_sided},
          {DType::kFloat32, Joined({Part(x.dims(), 0, x.rank() - 2), {size, one_sided ? 1 : 2}})});
    }
  }
  return TransformByMatrix(x, size, one_sided, inverse);
}

Value ShortTimeTransform(Value x, Value window, Expr length, Expr step, bool one_sided) {
  if (x.dtype() != DType::kFloat32 || x.dim(-1) != 1 || !SuitsSpectrum(length)) {
    const Value frames = Frames(x, x.rank() - 2, length, step);
    return FourierTransform(window ? frames * Unsqueeze(window, {1}) : frames, length, one_sided,
                            false);
  }
  if (!window) window = Expand(ScalarLike(x, 1), {length});
  const Value roots = SpectrumRoots(x.graph(), Fixed(length));
  Value bins = SpectrumOf({Squeeze(x, {-1}), window, roots, step, true});
  bins = View(bins, Joined({Part(bins.dims(), 0, bins.rank() - 1), {FloorDiv(length, 2) + 1, 2}}));
  return one_sided ? bins : WithMirrorImage(bins);
}

bool SuitsSpectrum(Expr length) {
  return length.is_constant() && length.offset() >= kShortestSpectrum &&
         length.offset() <= kLongestTransform && kernels::simd::IsFastLength(length.offset());
}

Value SpectrumRoots(Graph& graph, int64_t length) {
  std::vector<float> parts;
  for (const std::complex<double> root : RootsOfUnity(length))
    parts.insert(parts.end(), {static_cast<float>(root.real()), static_cast<float>(-root.imag())});
  return FloatTensor(graph, {length, 2}, parts);
}

Value SpectrumOf(const Args<native::Spectrum>& args) {
  const Expr length = args.window.dim(0);
  Dims dims = args.input.dims();
  dims.back() = FloorDiv(dims.back() - length, args.step) + 1;
  dims.push_back(length + 2);
  return Emit(native::kSpectrum, args, {DType::kFloat32, dims});
}

Value SpectrumByMatrix(const Args<native::Spectrum>& spectrum) {
  const Value signal = spectrum.input;
  const Expr length = spectrum.window.dim(0);
  Value frames = signal.dim(-1) == length
                     ? Unsqueeze(signal, {-2})
                     : Frames(signal, signal.rank() - 1, length, spectrum.step);
  const bool is_flat = spectrum.window.is_constant() &&
                       AllOf(*spectrum.window->constant, [](float x) { return x == 1; });
  if (!is_flat) frames = frames * spectrum.window;
  const Value bins = TransformByMatrix(Unsqueeze(frames, {-1}), length, true, false);
  return View(spectrum.interleaved ? bins : Transpose(bins),
              Joined({Part(bins.dims(), 0, bins.rank() - 2), {length + 2}}));
}

Value ComplexTransformByMatrix(const Args<native::ComplexTransform>& transform) {
  return TransformByMatrix(transform.input, FloorDiv(transform.roots.dim(0), 2), transform.to_real,
                           transform.inverse);
}

std::vector<std::complex<double>> RootsOfUnity(int64_t count) {
  constexpr std::complex<double> kQuarters[] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
  std::vector<std::complex<double>> roots;
  for (int64_t i = 0; i < count; ++i) {
    const double beyond = static_cast<double>(4 * i % count) / static_cast<double>(4 * count);
    roots.push_back(kQuarters[4 * i / count] * std::polar(1.0, 2 * std::numbers::pi * beyond));
  }
  return roots;
}

Value Frames(Value x, int64_t axis, Expr length, Expr step) {
  Graph& graph = x.graph();
  const Value starts =
      Arange(graph, FloorDiv(x.dim(axis) - length, step) + 1) * IntegerScalar(graph, step);
  return Take(x, axis, Unsqueeze(starts, {1}) + Arange(graph, length));
}

}  // namespace pteron::converter
