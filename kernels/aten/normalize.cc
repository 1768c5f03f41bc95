// Softmax and layer normalisation.
#include <cmath>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/core/transpose.h"
#include "kernels/simd/simd.h"
#include "ops/layers.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// Copies one line of a tensor to dense T, and back.
template <typename T>
class LineBuffer {
 public:
  static int64_t ScratchBytes(const Around& around) { return around.size * 2 * 8; }

  LineBuffer(const Around& around, std::byte* scratch)
      : around_(around), values_(reinterpret_cast<T*>(scratch)), raw_(scratch + around.size * 8) {}

  T* Read(const Tensor& x, int64_t line) {
    const std::byte* start = x.at(around_.StartOf(line));
    StridedCopy{x.element_size(), {around_.size}, start, {around_.inner}, raw_, {1}}.Run(nullptr);
    CastElements(x.dtype, raw_, kDTypeOf<T>, values_, around_.size);
    return values_;
  }

  void Write(const Tensor& out, int64_t line) {
    CastElements(kDTypeOf<T>, values_, out.dtype, raw_, around_.size);
    StridedCopy{out.element_size(), {around_.size}, raw_, {1}, out.at(around_.StartOf(line)),
                {around_.inner}}
        .Run(nullptr);
  }

 private:
  Around around_;
  T* values_;
  std::byte* raw_;
};

// Calls function(in, out, lines, size) on dense lines of T, where they lie if they are such.
template <typename T, typename Function>
absl::Status ForLines(Call& call, const Tensor& x, int dim, Function function) {
  const Around around(x.shape, dim);
  if (call.planning()) {
    PTERON_REQUIRE(IsFloating(x.dtype), "it takes floats, not ", x.dtype);
    return call.Declare(x.dtype, x.shape, {.per_thread = LineBuffer<T>::ScratchBytes(around)});
  }
  call.ForRanges(around.lines(), around.size * 2 + 32, [&](int64_t begin, int64_t end, int slot) {
    if (around.inner == 1 && x.dtype == kDTypeOf<T>) {
      return function(x.as<T>() + begin * around.size, call.output().as<T>() + begin * around.size,
                      end - begin, around.size);
    }
    LineBuffer<T> buffer(around, call.thread_scratch<std::byte>(slot));
    for (int64_t line = begin; line < end; ++line) {
      T* const values = buffer.Read(x, line);
      function(values, values, 1, around.size);
      buffer.Write(call.output(), line);
    }
  });
  return absl::OkStatus();
}

template <bool kLogarithm>
void PlainSoftmax(const double* in, double* out, int64_t rows, int64_t count) {
  for (; rows > 0 && count > 0; --rows, in += count, out += count) {
    const double largest = *std::max_element(in, in + count);
    double total = 0;
    for (int64_t i = 0; i < count; ++i) total += std::exp(in[i] - largest);
    const double shift = std::log(total);
    for (int64_t i = 0; i < count; ++i)
      out[i] = kLogarithm ? in[i] - largest - shift : std::exp(in[i] - largest) / total;
  }
}

// Shorter lines do not fill their vectors, and are better taken side by side.
constexpr int64_t kShortestLine = 24;
constexpr int64_t kLinesAtOnce = 64;

void SoftmaxOfShortRows(const Call& call, const float* in, const Around& around, bool logarithm) {
  const int64_t size = around.size;
  call.ForRanges(around.outer, size * 4, [&](int64_t begin, int64_t end, int) {
    alignas(64) float columns[kShortestLine * kLinesAtOnce];
    for (int64_t first = begin; first < end; first += kLinesAtOnce) {
      const int64_t count = std::min(kLinesAtOnce, end - first);
      Transpose32(in + first * size, size, count, size, columns, kLinesAtOnce);
      simd::SoftmaxColumns(columns, logarithm, columns, size, count, kLinesAtOnce);
      Transpose32(columns, kLinesAtOnce, size, count, call.output().as<float>() + first * size,
                  size);
    }
  });
}

void SoftmaxOfColumns(const Call& call, const float* in, const Around& around, bool logarithm) {
  const int64_t groups = CeilDiv(around.inner, kLinesAtOnce);
  const int64_t cost = around.size * std::min(around.inner, kLinesAtOnce) * 2;
  call.ForRanges(around.outer * groups, cost, [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % groups * kLinesAtOnce;
      const int64_t start = task / groups * around.size * around.inner + column;
      simd::SoftmaxColumns(in + start, logarithm, call.output().as<float>() + start, around.size,
                           std::min(kLinesAtOnce, around.inner - column), around.inner);
    }
  });
}

template <bool kLogarithm>
absl::Status Softmax(Call& call, const Args<aten::Softmax>& args) {
  const Tensor& x = args.self;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, std::max(x.rank(), 1)));
  if (x.dtype == DType::kFloat64) return ForLines<double>(call, x, dim, PlainSoftmax<kLogarithm>);
  const Around around(x.shape, dim);
  if (x.dtype != DType::kFloat32 || (around.inner == 1 && around.size >= kShortestLine)) {
    return ForLines<float>(call, x, dim,
                           [](const float* in, float* out, int64_t rows, int64_t count) {
                             simd::Softmax(in, kLogarithm, out, rows, count);
                           });
  }
  if (call.planning()) return call.Declare(x.dtype, x.shape);
  (around.inner == 1 ? SoftmaxOfShortRows : SoftmaxOfColumns)(call, x.as<float>(), around,
                                                              kLogarithm);
  return absl::OkStatus();
}

absl::Status LayerNorm(Call& call, const Args<native::LayerNorm>& args) {
  const Tensor& x = args.input;
  PTERON_REQUIRE(x.rank() > 0, "a scalar has no dimension to normalise");
  for (const Tensor* parameter : {args.weight, args.bias}) {
    PTERON_REQUIRE(parameter == nullptr || parameter->shape == Shape({x.shape.back()}),
                   "parameters of shape ", parameter->shape, " do not fit an input of shape ",
                   x.shape);
  }
  return ForLines<float>(call, x, x.rank() - 1,
                         [&](const float* in, float* out, int64_t rows, int64_t count) {
                           simd::Normalize({FloatsOf(args.weight), FloatsOf(args.bias),
                                            static_cast<float>(args.epsilon.real()), args.centre},
                                           in, out, rows, count);
                         });
}

constexpr Kernel kNormalizeKernels[] = {
    PTERON_KERNEL(aten::kSoftmax, Softmax<false>(call, args)),
    PTERON_KERNEL(aten::kLogSoftmax, Softmax<true>(call, args)),
    PTERON_KERNEL(native::kLayerNorm, LayerNorm(call, args)),
};

}  // namespace

KernelList NormalizeKernels() { return {kLinked<kNormalizeKernels>}; }

}  // namespace pteron::kernels
