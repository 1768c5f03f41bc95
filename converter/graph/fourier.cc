#include "converter/graph/fourier.h"

#include <complex>
#include <numbers>

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"

namespace pteron::converter {
namespace {

// A transform is a product with its matrix, which at this length has 256 MiB.
constexpr int64_t kLongestTransform = 4096;

// The points of the unit circle at each 1/count of a turn. Those on the axes are exact, so that a
// bin that must be real is real.
std::vector<std::complex<double>> RootsOfUnity(int64_t count) {
  constexpr std::complex<double> kQuarters[] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
  std::vector<std::complex<double>> roots;
  for (int64_t i = 0; i < count; ++i) {
    const double beyond = static_cast<double>(4 * i % count) / static_cast<double>(4 * count);
    roots.push_back(kQuarters[4 * i / count] * std::polar(1.0, 2 * std::numbers::pi * beyond));
  }
  return roots;
}

// Cuts [..., samples, 1 or 2] to `count` samples, or pads it with zeros.
Value WithSamples(Value x, Expr count) {
  Dims after(x.rank());
  after[x.Axis(-2)] = count - x.dim(-2);
  return Pad(x, Dims(x.rank()), after, ScalarLike(x, 0));
}

}  // namespace

Value FourierTransform(Value x, Expr size, bool one_sided, bool inverse) {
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

Value Frames(Value x, int64_t axis, Expr length, Expr step) {
  Graph& graph = x.graph();
  const Value starts =
      Arange(graph, FloorDiv(x.dim(axis) - length, step) + 1) * IntegerScalar(graph, step);
  return Take(x, axis, Unsqueeze(starts, {1}) + Arange(graph, length));
}

}  // namespace pteron::converter
