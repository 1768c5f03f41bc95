// Convolution and pooling.
#include "converter/graph/integer_ops.h"
#include "converter/graph/sampling_ops.h"
#include "converter/import/onnx/context.h"
#include "converter/import/onnx/window_attributes.h"

namespace pteron::converter::onnx {
namespace {

Results Conv(const Context& c) {
  return Convolution(c[0], c[1], c.Setting(2), ReadWindow(c, c[0], c[1]), c.Int("group", 1));
}

Results ConvTranspose(const Context& c) {
  const Value x = c[0];
  WindowSpec window = ExplicitWindow(c, Part(c[1].dims(), 2, c[1].rank()));
  const size_t rank = window.kernel.size();
  const Ints extra = c.IntList("output_padding", rank, 0);
  const Ints wanted = c.IntList("output_shape");
  PTERON_EXPECT(x.rank() == c[1].rank() && (wanted.empty() || wanted.size() >= rank),
                "its shapes differ in rank");
  const std::string_view mode = c.String("auto_pad", "NOTSET");
  for (size_t i = 0; i < rank; ++i) {
    const Expr size = x.dims()[i + 2];
    const Expr full = (size - 1) * window.strides[i] + window.Reach(i) + extra[i];
    Expr& before = window.pads[i];
    Expr& after = window.pads[rank + i];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Expr excess = wanted.empty() ? Max(full - size * window.strides[i], 0)
                                         : full - wanted[wanted.size() - rank + i];
      before = mode == "SAME_UPPER" ? FloorDiv(Max(excess, 0), 2) : CeilDiv(Max(excess, 0), 2);
      after = excess - before;
    }
    after = after - extra[i];
  }
  return TransposedConvolution(x, c[1], c.Setting(2), window, c.Int("group", 1));
}

Results DeformConv(const Context& c) {
  return DeformedConvolution(c[0], c[1], c.Setting(3), ReadWindow(c, c[0], c[1]), c.Int("group", 1),
                             {c[2], c.Setting(4), c.Int("offset_group", 1)});
}

// Positions within each image become positions within the whole tensor.
Value WholeTensorIndices(const Context& c, Value indices) {
  const Value x = c[0];
  const auto number = [&](Expr value) { return IntegerScalar(c.graph(), value); };
  if (c.Flag("storage_order")) {
    Value rest = indices;
    indices = number(0);
    for (int axis = x.rank() - 1; axis >= 2; --axis) {
      const Value size = number(x.dim(axis));
      indices = indices * size + Binary(aten::kRemainder, rest, size);
      rest = rest / size;
    }
  }
  const Value images = View(Arange(c.graph(), x.dim(0) * x.dim(1)),
                            Joined({Part(x.dims(), 0, 2), Dims(x.rank() - 2, 1)}));
  return indices + images * number(shape::ProductOf(Part(x.dims(), 2, x.rank())));
}

// Bytes are pooled on a grid whose step is 1, and so reach the integer kernel.
Results MaxPool(const Context& c) {
  const bool has_bytes = ElementSize(c[0].dtype()) == 1;
  const Value grid = has_bytes ? FloatTensor(c[0].graph(), {2}, {1, 0}) : Value();
  const Value x = has_bytes ? Dequantize(AsUnsigned(c[0]), grid) : c[0];
  const WindowSpec window = ReadWindow(c, x);
  Value largest = Pool(Pooling::kMax, x, window, c.Flag("ceil_mode"));
  if (has_bytes) largest = Quantize(largest, grid);
  if (c[0].dtype() == DType::kInt8) largest = AsSigned(largest);
  if (!c.Wants(1)) return largest;
  return {largest,
          WholeTensorIndices(c, Pool(Pooling::kMaxIndices, x, window, c.Flag("ceil_mode")))};
}

Results AveragePool(const Context& c) {
  return Pool(c.Flag("count_include_pad") ? Pooling::kAverageWithPads : Pooling::kAverage, c[0],
              ReadWindow(c, c[0]), c.Flag("ceil_mode"));
}

Results LpPool(const Context& c) {
  const Value x = c[0];
  const auto p = static_cast<double>(c.Int("p", 2));
  const Value powers = Power(Abs(x), ScalarLike(x, p));
  const Value sums = c.op_type() == "LpPool"
                         ? Pool(Pooling::kSum, powers, ReadWindow(c, x), c.Flag("ceil_mode"))
                         : Reduce(Reduction::kSum, powers, Iota(2, x.rank()));
  return Power(sums, ScalarLike(x, 1 / p));
}

Results MaxUnpool(const Context& c) {
  const Value x = c[0];
  const WindowSpec window = ReadWindow(c, x);
  const size_t rank = window.kernel.size();
  Dims dims = x.dims();
  for (size_t i = 0; i < rank; ++i) {
    dims[i + 2] = (dims[i + 2] - 1) * window.strides[i] + window.kernel[i] - window.pads[i] -
                  window.pads[rank + i];
  }
  if (c.Setting(2)) {
    const Dims wanted = ReadElements(c[2], kSizeRange);
    // The specification and ONNX Runtime disagree on what the indices then refer to.
    if (wanted != dims) Refuse("an output_shape other than the default is not supported");
  }
  const Value zeros = Expand(ScalarLike(x, 0), {shape::ProductOf(dims)});
  return View(
      PutAlong(zeros, 0, View(c[1], {x.element_count()}), View(x, {x.element_count()}), "none"),
      dims);
}

Results Col2Im(const Context& c) {
  const Dims image = ReadElements(c[1], kSizeRange);
  return AddUpPatches(c[0], image, ExplicitWindow(c, ReadElements(c[2], {1, kLargestDim})));
}

constexpr std::string_view kFloatsOnly = "no float64; up to 3 spatial dimensions";

constexpr Operator kWindowOperators[] = {
    {"Conv", "auto_pad dilations group kernel_shape pads strides", Conv, Halves::kWidened,
     kFloatsOnly},
    {"ConvTranspose",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     ConvTranspose, Halves::kWidened, kFloatsOnly},
    {"DeformConv", "dilations group kernel_shape offset_group pads strides", DeformConv,
     Halves::kWidened, kFloatsOnly},
    {"MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", MaxPool,
     Halves::kWidened, kFloatsOnly},
    {"AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     AveragePool, Halves::kWidened, kFloatsOnly},
    {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides", LpPool, Halves::kWidened,
     kFloatsOnly},
    {"GlobalLpPool", "p", LpPool},
    {"GlobalAveragePool", "", PTERON_LOWER(Reduce(Reduction::kMean, c[0], Iota(2, c[0].rank())))},
    {"GlobalMaxPool", "", PTERON_LOWER(Reduce(Reduction::kMax, c[0], Iota(2, c[0].rank())))},
    {"MaxUnpool", "kernel_shape pads strides", MaxUnpool, Halves::kWidened,
     "only the default output shape"},
    {"Col2Im", "dilations pads strides", Col2Im, Halves::kWidened, kFloatsOnly},
};

}  // namespace

OperatorList WindowOperators() { return kWindowOperators; }

}  // namespace pteron::converter::onnx
