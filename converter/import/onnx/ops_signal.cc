// Window functions, mel filters and Fourier transforms.
#include <cmath>
#include <numbers>

#include "converter/graph/fourier.h"
#include "converter/import/onnx/context.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Value CosineWindow(const Context& c, double constant, double first, double second) {
  const Expr size = ReadScalar(c[0], kSizeRange);
  const Value period =
      Cast(IntegerScalar(c.graph(), c.Flag("periodic", true) ? size : size - 1), DType::kFloat64);
  const Value angle = Arange(c.graph(), size, DType::kFloat64) * kTurn / period;
  const Value fundamental = Unary(aten::kCos, angle) * -first;
  return Cast(fundamental + Unary(aten::kCos, angle * 2) * second + constant,
              ToDType(c.Int("output_datatype", 1)));
}

// Triangles between points that are evenly spaced in mels, and rounded down to bins.
Results MelWeightMatrix(const Context& c) {
  Graph& graph = c.graph();
  const auto real = [&](size_t input) { return Cast(View(c[input], {}), DType::kFloat64); };
  const auto mels = [](Value hertz) { return Unary(aten::kLog10, hertz / 700 + 1) * 2595; };
  const Expr filters = ReadScalar(c[0], kSizeRange);
  const Expr bins = FloorDiv(ReadScalar(c[1], kSizeRange), 2) + 1;
  const Value step = (mels(real(4)) - mels(real(3))) / (real(0) + 2);
  const Value points = Arange(graph, filters + 2, DType::kFloat64) * step + mels(real(3));
  const Value hertz = (Power(ScalarLike(points, 10), points / 2595) - 1) * 700;
  const Value corners = Floor((real(1) + 1) * hertz / real(2));
  const Value peaks = Slice(corners, 0, 1, filters + 1);
  const Value distance = Unsqueeze(Arange(graph, bins, DType::kFloat64), {1}) - peaks;
  const Value reach = Maximum(Where(IsNegative(distance), peaks - Slice(corners, 0, 0, filters),
                                    Slice(corners, 0, 2, filters + 2) - peaks),
                              ScalarLike(peaks, 1));
  return Cast(Maximum(reach - Abs(distance), ScalarLike(reach, 0)) / reach,
              ToDType(c.Int("output_datatype", 1)));
}

Results Dft(const Context& c) {
  const int64_t axis = c.opset() < 20 ? c.Int("axis", 1) : (c.Setting(2) ? c.FixedScalar(2) : -2);
  const Value x = MoveAxis(c[0], axis, -2);
  Expr length = c.Flag("inverse") && c.Flag("onesided") ? (x.dim(-2) - 1) * 2 : x.dim(-2);
  if (c.Setting(1)) length = c.FixedScalar(1);
  return MoveAxis(FourierTransform(x, length, c.Flag("onesided"), c.Flag("inverse")), -2, axis);
}

Results Stft(const Context& c) {
  const Value signal = c[0].rank() == 2 ? Unsqueeze(c[0], {2}) : c[0];
  const Expr step = ReadScalar(c[1], {1, kLargestDim});
  const Expr length = c.Setting(2) ? c[2].dim(0) : Expr(c.FixedScalar(3));
  return ShortTimeTransform(signal, c.Setting(2) ? c[2] : Value(), length, step,
                            c.Flag("onesided", true));
}

Results Hamming(const Context& c) {
  if (c.opset() >= 29) return CosineWindow(c, c.Float("alpha", 0.54), c.Float("beta", 0.46), 0);
  return CosineWindow(c, 25.0 / 46, 21.0 / 46, 0);
}

constexpr Operator kSignalOperators[] = {
    {"HannWindow", "output_datatype periodic", PTERON_LOWER(CosineWindow(c, 0.5, 0.5, 0))},
    {"HammingWindow", "alpha beta output_datatype periodic", Hamming},
    {"BlackmanWindow", "output_datatype periodic", PTERON_LOWER(CosineWindow(c, 0.42, 0.5, 0.08))},
    {"MelWeightMatrix", "output_datatype", MelWeightMatrix, Halves::kKept},
    {"DFT", "axis inverse onesided", Dft, Halves::kWidened,
     "no float64; a fixed length up to 4096"},
    {"STFT", "onesided", Stft, Halves::kWidened, "no float64; a fixed frame length up to 4096"},
};

}  // namespace

OperatorList SignalOperators() { return kSignalOperators; }

}  // namespace pteron::converter::onnx
