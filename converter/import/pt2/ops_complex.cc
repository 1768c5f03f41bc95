// Complex numbers and Fourier transforms. An operator that is linear, or only moves elements, needs
// nothing here: it is applied to each part.
#include <cmath>

#include "converter/graph/fourier.h"
#include "converter/graph/index_ops.h"
#include "converter/graph/sampling_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

struct Complex {
  Value real;
  Value imaginary;
};

Value Zeros(Value like) { return Expand(ScalarLike(like, 0), like.dims()); }

Complex ComplexOf(const Call& c, std::string_view name) {
  const auto [real, imaginary] = c.Parts(name);
  return {real, imaginary ? imaginary : Zeros(real)};
}

// [..., 1 or 2]
Value Interleaved(std::pair<Value, Value> parts) {
  const Value real = Unsqueeze(parts.first, {-1});
  return parts.second ? Concat({real, Unsqueeze(parts.second, {-1})}, -1) : real;
}

Values Apart(Value x) {
  return x.dim(-1) == 1 ? Values{Squeeze(x, {-1})} : Values{Pick(x, -1, 0), Pick(x, -1, 1)};
}

Values Polar(Value size, Value angle) {
  return {size * Unary(aten::kCos, angle), size * Unary(aten::kSin, angle)};
}
Value SquaredSize(Complex x) { return x.real * x.real + x.imaginary * x.imaginary; }

Values Times(const Call& c, Value (*product)(Value, Value), bool conjugates = false) {
  const Complex a = ComplexOf(c, "self");
  auto [real, imaginary] = c.Parts("other mat2");
  if (!imaginary) return {product(a.real, real), product(a.imaginary, real)};
  if (conjugates) imaginary = -imaginary;
  return {product(a.real, real) - product(a.imaginary, imaginary),
          product(a.imaginary, real) + product(a.real, imaginary)};
}

Value Multiply(Value a, Value b) { return a * b; }

Results DivideComplex(const Call& c) {
  const Values product = Times(c, Multiply, true);
  const Value size = SquaredSize(ComplexOf(c, "other"));
  return {product[0] / size, product[1] / size};
}

Results FromParts(const Call& c) {
  const Dims dims = BroadcastDims(c["real"].dims(), c["imag"].dims());
  return {Expand(c.Term("real"), dims), Expand(c.Term("imag"), dims)};
}

Results OnePart(const Call& c) {
  const Binding x = c.scope().Resolve(c.At(0));
  Alias* const part = c.name() == "real" ? x.tensor : x.imaginary;
  PTERON_EXPECT(part != nullptr, "its input has no such part");
  return Bindings{{part}};
}

Results Conjugate(const Call& c) {
  const auto [real, imaginary] = c.Parts("self");
  return {real, imaginary ? -imaginary : imaginary};
}

// With the sum divided by its length to the power of `shrink`.
Value Transformed(Value x, int64_t axis, Expr length, bool one_sided, bool inverse, double shrink) {
  const int own = Squeeze(Slice(x, -1, 0, 1), {-1}).Axis(axis);
  const Value y =
      MoveAxis(FourierTransform(MoveAxis(x, own, -2), length, one_sided, inverse), -2, own);
  return y * std::pow(static_cast<double>(Fixed(length)), (inverse ? 1 : 0) - shrink);
}

// Over several axes. The last of them is the one that is halved, for real samples.
Values TransformAll(Value x, const Ints& axes, Dims lengths, bool is_real, bool inverse,
                    double shrink) {
  PTERON_EXPECT(!axes.empty() && (lengths.empty() || lengths.size() == axes.size()),
                "its sizes do not fit its dims");
  lengths.resize(axes.size(), -1);
  const Value first = Squeeze(Slice(x, -1, 0, 1), {-1});
  for (size_t step = 0; step < axes.size(); ++step) {
    const size_t i = inverse ? step : axes.size() - 1 - step;
    const bool halves = is_real && i + 1 == axes.size();
    const Expr size = first.dim(axes[i]);
    const Expr length = lengths[i] != -1 ? lengths[i] : (halves && inverse ? (size - 1) * 2 : size);
    x = Transformed(x, axes[i], length, halves, inverse, shrink);
  }
  return Apart(x);
}

// "fft_" [i] [r] "fft" [2 or n]
Results Fft(const Call& c) {
  const Value x = Interleaved(c.Parts("self"));
  const bool inverse = c.name().starts_with("fft_i");
  const Dims lengths = c.IntList("n s");
  const int64_t every = lengths.empty() ? x.rank() - 1 : std::ssize(lengths);
  const int64_t count = c.name().ends_with('n') ? every : (c.name().ends_with('2') ? 2 : 1);
  const double shrink = c.Choice("norm", {"backward", "ortho", "forward"}) / 2.0;
  return TransformAll(x, c.Has("dim") ? Fixed(c.IntList("dim")) : Iota(-count, 0), lengths,
                      c.name().find('r') != std::string_view::npos, inverse,
                      inverse ? 1 - shrink : shrink);
}

Results CoreFft(const Call& c) {
  const Ints axes = Fixed(c.IntList("dim"));
  const bool to_real = c.name() == "_fft_c2r";
  Dims lengths(axes.size(), -1);
  if (to_real && !axes.empty()) lengths.back() = c.Int("last_dim_size");
  return TransformAll(Interleaved(c.Parts("self")), axes, lengths, c.Flag("onesided", to_real),
                      !c.Flag("forward", !to_real),
                      static_cast<double>(c.Setting("normalization")) / 2);
}

// In the middle of a frame.
Value WindowOf(const Call& c, Expr frame) {
  const Expr length = c.Int("win_length", frame);
  const Value window = Expand(c.Term("window", 1), {length});
  const Expr before = FloorDiv(frame - length, 2);
  return Pad(window, {before}, {frame - length - before}, ScalarLike(window, 0));
}

Results Stft(const Call& c) {
  Value x = c.x();
  const Expr frame = c.Int("n_fft");
  const int border = c.Choice("pad_mode", {"reflect", "replicate", "circular", "constant"});
  if (c.Flag("center", c.statement().target == "aten.stft.center")) {
    Dims pads(x.rank());
    const Expr half = pads[x.Axis(-1)] = FloorDiv(frame, 2);
    x = border == 3 ? Pad(x, pads, pads, ScalarLike(x, 0))
                    : PadFromSelf(x, x.Axis(-1), half, half, static_cast<Border>(border));
  }
  const Value window = WindowOf(c, frame);
  Value bins =
      ShortTimeTransform(Unsqueeze(x, {-1}), window, frame, c.Int("hop_length", FloorDiv(frame, 4)),
                         c.Flag("onesided", true));
  if (c.Flag("normalized")) bins = bins / std::sqrt(static_cast<double>(Fixed(frame)));
  bins = MoveAxis(bins, -2, -3);
  return IsComplex(c.declared().dtype) ? Apart(bins) : Values{bins};
}

Results InverseStft(const Call& c) {
  if (c.Flag("return_complex")) Refuse("it does not give complex numbers");
  const Value bins = WithRank(Interleaved(c.Parts("self")), 4);
  const Expr frame = c.Int("n_fft");
  const int64_t hop = Fixed(c.Int("hop_length", FloorDiv(frame, 4)));
  const Value window = Unsqueeze(WindowOf(c, frame), {1});
  const Value frames =
      Squeeze(Transformed(bins, 1, frame, true, true, c.Flag("normalized") ? 0.5 : 1), {-1});
  const Expr total = frame + (bins.dim(2) - 1) * hop;
  const auto added = [&](Value x) {
    return Squeeze(AddUpPatches(x, {total}, {{frame}, {hop}, {0, 0}, {1}}), {1});
  };
  const Value signal =
      added(frames * window) / added(Expand(window * window, {1, frame, bins.dim(2)}));
  const Expr margin = c.Flag("center", true) ? FloorDiv(frame, 2) : 0;
  const Expr length = c.Int("length", total - margin * 2);
  const Value cut = Pad(signal, {0, -margin}, {0, margin + length - total}, ScalarLike(signal, 0));
  return c.declared().sizes.size() == 1 ? Squeeze(cut, {0}) : cut;
}

Results Angle(const Call& c) {
  const Complex x = ComplexOf(c, "self");
  return Binary(aten::kAtan2, x.imaginary, x.real);
}

constexpr Operator kForms[] = {
    {"mul", PTERON_TORCH(Times(c, Multiply))},
    {"matmul mm bmm", PTERON_TORCH(Times(c, Matmul))},
    {"div", DivideComplex},
    {"abs", PTERON_TORCH(Sqrt(SquaredSize(ComplexOf(c, "self"))))},
    {"exp", PTERON_TORCH(Polar(Exp(ComplexOf(c, "self").real), ComplexOf(c, "self").imaginary))},
};

constexpr Operator kComplexOperators[] = {
    {"view_as_real", PTERON_TORCH(Interleaved(c.Parts("self"))), Use::kRecasts},
    {"view_as_complex", PTERON_TORCH(Apart(c.x())), Use::kRecasts},
    {"conj _conj", Conjugate, Use::kRecasts},
    {"view_as_real_copy", PTERON_TORCH(Interleaved(c.Parts("self")))},
    {"conj_physical _conj_physical", Conjugate},
    {"real imag", OnePart},
    {"complex", FromParts},
    {"polar", PTERON_TORCH(Polar(c.Term("abs"), c.Term("angle")))},
    {"angle", Angle},
    {"fft_fft fft_ifft fft_rfft fft_irfft fft_fft2 fft_ifft2 fft_rfft2 fft_irfft2 fft_fftn "
     "fft_ifftn fft_rfftn fft_irfftn",
     Fft},
    {"_fft_r2c _fft_c2r _fft_c2c", CoreFft},
    {"stft", Stft, Use::kComputes, "return_complex"},
    {"istft", InverseStft, Use::kComputes, "onesided"},
};

}  // namespace

OperatorList ComplexOperators() { return kComplexOperators; }
OperatorList ComplexForms() { return kForms; }

}  // namespace pteron::converter::pt2
