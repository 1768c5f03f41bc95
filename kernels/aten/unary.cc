// Elementwise operators of one tensor.
#include <cmath>
#include <numbers>

#include "kernels/core/elementwise.h"
#include "kernels/core/table.h"
#include "kernels/simd/simd.h"
#include "ops/elementwise.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

using Kind = Activation::Kind;
using simd::ElementOp;

double PlainActivation(Kind kind, double alpha, double beta, double x) {
  const auto clamp = [](double value, double low, double high) {
    return std::min(std::max(value, low), high);
  };
  switch (kind) {
    case Kind::kNone:
      break;
    case Kind::kClamp:
      return clamp(x, alpha, beta);
    case Kind::kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Kind::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Kind::kSilu:
      return x / (1 + std::exp(-x));
    case Kind::kHardSwish:
      return x * clamp(alpha * x + beta, 0, 1);
    case Kind::kHardSigmoid:
      return clamp(alpha * x + beta, 0, 1);
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
  }
  return x;
}

absl::Status Activate(Call& call, const Tensor& x, Kind kind, double alpha = 0, double beta = 0) {
  const auto fast = [&](const float* const* in, float* out, int64_t count) {
    simd::Activate({kind, static_cast<float>(alpha), static_cast<float>(beta)}, in[0], out, count);
    return true;
  };
  const auto plain = [&](const double* const* in, double* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) out[i] = PlainActivation(kind, alpha, beta, in[0][i]);
    return true;
  };
  return RunElementwise(call, {x}, {fast, plain});
}

absl::Status AnyActivation(Call& call, const Args<native::Activate>& args) {
  PTERON_ASSIGN_OR_RETURN(const Activation checked, Activation::FromList(args.activation));
  return Activate(call, args.input, checked.kind, args.activation[1], args.activation[2]);
}

absl::Status Gelu(Call& call, const Args<aten::Gelu>& args) {
  PTERON_REQUIRE(args.approximate == "none" || args.approximate == "tanh", "unknown approximation ",
                 Quoted(args.approximate));
  return Activate(call, args.self, args.approximate == "tanh" ? Kind::kGeluTanh : Kind::kGelu);
}

absl::Status Elu(Call& call, const Args<aten::Elu>& args) {
  const double alpha = args.alpha.real();
  const double scale = args.scale.real();
  const double input_scale = args.input_scale.real();
  const auto row = [&]<typename T>(const T* const* in, T* out, int64_t count) {
    if constexpr (std::is_same_v<T, float>) {
      if (alpha > 0 && input_scale > 0) {
        simd::Elu(in[0], static_cast<float>(alpha), static_cast<float>(scale),
                  static_cast<float>(input_scale), out, count);
        return true;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const double x = in[0][i];
      out[i] = static_cast<T>(scale * (x > 0 ? x : alpha * std::expm1(x * input_scale)));
    }
    return true;
  };
  return RunElementwise(call, {args.self}, {row, row});
}

absl::Status Logit(Call& call, const Args<aten::Logit>& args) {
  const auto row = []<typename T>(const T* const* in, T* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const T x =
          in[1] == nullptr ? in[0][i] : std::min(std::max(in[0][i], in[1][i]), 1 - in[1][i]);
      out[i] = std::log(x / (1 - x));
    }
    return true;
  };
  return RunElementwise(call, {args.self, args.eps}, {row, row});
}

absl::Status Invert(Call& call, const Tensor& x) {
  if (x.dtype == DType::kBool)
    return RunElementwise(call, {x},
                          RowsOf<ElementOp::kNot, Domain::kAll>([](auto a) { return a == 0; }));
  return RunElementwise(call, {x}, RowsOf<1, Domain::kIntegers>([](auto a) { return ~a; }));
}

absl::Status Convert(Call& call, const Tensor& x) {
  const Tensor& out = call.output();
  if (call.planning()) return call.Declare(out.dtype, x.shape);
  call.ForRanges(x.element_count(), 1, [&](int64_t begin, int64_t end, int) {
    simd::Cast(x.dtype, x.at(begin), out.dtype, out.at(begin), end - begin);
  });
  return absl::OkStatus();
}

template <typename T>
auto Magnitude(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fabs(x);
  } else {
    return x < T{1} ? -Wrapping(x) : Wrapping(x);
  }
}

template <typename T>
T Sign(T x) {
  return x > 0 ? 1 : (x == 0 || std::isnan(static_cast<double>(x)) ? x : static_cast<T>(-1));
}

// Only an infinity, or a zero, is its own double.
bool FindInfinities(const float* const* in, float* out, int64_t count) {
  simd::Binary(ElementOp::kAdd, in[0], in[0], out, count);
  simd::Binary(ElementOp::kEqual, in[0], out, out, count);
  simd::Binary(ElementOp::kAnd, in[0], out, out, count);
  return true;
}

// The arguments after `op` are those of RowsOf.
#define PTERON_UNARY(op, how, domain, ...) \
  PTERON_KERNEL(op, RunElementwise(call, {args.self}, RowsOf<how, Domain::domain>(__VA_ARGS__)))
// Integers are whole already, and may be too large to pass through a float.
#define PTERON_WHOLE(how) \
  []<typename T>(T x) { return std::is_integral_v<T> ? x : static_cast<T>(std::how(x)); }
#define PTERON_LIBM(op, how, name) \
  PTERON_UNARY(op, how, kFloats, [](auto x) { return std::name(x); })

constexpr Kernel kUnaryKernels[] = {
    PTERON_KERNEL(native::kActivate, AnyActivation(call, args)),
    PTERON_KERNEL(aten::kToCopy, Convert(call, args.self)),
    PTERON_UNARY(aten::kAbs, ElementOp::kAbs, kAll, [](auto x) { return Magnitude(x); }),
    PTERON_UNARY(aten::kNeg, ElementOp::kNeg, kAll, [](auto x) { return -Wrapping(x); }),
    PTERON_UNARY(aten::kSign, 1, kAll, [](auto x) { return Sign(x); }),
    PTERON_UNARY(aten::kLogicalNot, ElementOp::kNot, kAll, [](auto x) { return x == 0; }),
    PTERON_UNARY(aten::kReciprocal, ElementOp::kReciprocal, kFloats, [](auto x) { return 1 / x; }),
    PTERON_UNARY(aten::kRsqrt, ElementOp::kRsqrt, kFloats, [](auto x) { return 1 / std::sqrt(x); }),
    PTERON_UNARY(
        aten::kRelu, 1, kAll, []<typename T>(T x) { return x <= T{0} ? T{0} : x; },
        [](const float* const* in, float* out, int64_t count) {
          simd::Activate(Activation::Relu(), in[0], out, count);
          return true;
        }),
    PTERON_UNARY(aten::kRound, ElementOp::kRound, kAll, PTERON_WHOLE(nearbyint)),
    PTERON_UNARY(aten::kCeil, ElementOp::kCeil, kAll, PTERON_WHOLE(ceil)),
    PTERON_UNARY(aten::kFloor, ElementOp::kFloor, kAll, PTERON_WHOLE(floor)),
    PTERON_UNARY(aten::kTrunc, ElementOp::kTrunc, kAll, PTERON_WHOLE(trunc)),
    PTERON_KERNEL(aten::kSigmoid, Activate(call, args.self, Kind::kSigmoid)),
    PTERON_KERNEL(aten::kTanh, Activate(call, args.self, Kind::kTanh)),
    PTERON_KERNEL(aten::kLeakyRelu,
                  Activate(call, args.self, Kind::kLeakyRelu, args.negative_slope.real())),
    PTERON_KERNEL(aten::kGelu, Gelu(call, args)),
    PTERON_KERNEL(aten::kElu, Elu(call, args)),
    PTERON_KERNEL(aten::kLogit, Logit(call, args)),
    PTERON_KERNEL(aten::kBitwiseNot, Invert(call, args.self)),
    PTERON_KERNEL(aten::kToDimOrderCopy, Convert(call, args.self)),
    PTERON_LIBM(aten::kExp, ElementOp::kExp, exp),
    PTERON_LIBM(aten::kErf, ElementOp::kErf, erf),
    PTERON_LIBM(aten::kSqrt, ElementOp::kSqrt, sqrt),
    PTERON_LIBM(aten::kAcos, ElementOp::kAcos, acos),
    PTERON_LIBM(aten::kAcosh, 1, acosh),
    PTERON_LIBM(aten::kAsin, ElementOp::kAsin, asin),
    PTERON_LIBM(aten::kAsinh, 1, asinh),
    PTERON_LIBM(aten::kAtan, ElementOp::kAtan, atan),
    PTERON_LIBM(aten::kAtanh, 1, atanh),
    PTERON_LIBM(aten::kCos, ElementOp::kCos, cos),
    PTERON_LIBM(aten::kCosh, 1, cosh),
    PTERON_LIBM(aten::kExpm1, ElementOp::kExpm1, expm1),
    PTERON_UNARY(
        aten::kIsinf, 1, kFloats, [](auto x) { return std::isinf(x); }, FindInfinities),
    PTERON_UNARY(
        aten::kIsnan, 1, kFloats, [](auto x) { return std::isnan(x); },
        [](const float* const* in, float* out, int64_t count) {
          simd::Binary(ElementOp::kUnequal, in[0], in[0], out, count);
          return true;
        }),
    PTERON_LIBM(aten::kLog, ElementOp::kLog, log),
    PTERON_LIBM(aten::kLog10, ElementOp::kLog10, log10),
    PTERON_LIBM(aten::kLog1p, ElementOp::kLog1p, log1p),
    PTERON_LIBM(aten::kLog2, ElementOp::kLog2, log2),
    PTERON_LIBM(aten::kSin, ElementOp::kSin, sin),
    PTERON_LIBM(aten::kSinh, 1, sinh),
    PTERON_LIBM(aten::kTan, 1, tan),
};

}  // namespace

KernelList UnaryKernels() { return {kLinked<kUnaryKernels>}; }

}  // namespace pteron::kernels
