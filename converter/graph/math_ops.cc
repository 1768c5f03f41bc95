#include "converter/graph/math_ops.h"

#include "converter/graph/shape_ops.h"
#include "shape/expr_text.h"

namespace pteron::converter {
namespace {

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

void ExpectSameDType(Value a, Value b) {
  PTERON_EXPECT(a.dtype() == b.dtype(), "the operands ", a.TypeText(), " and ", b.TypeText(),
                " differ in dtype");
}

// Whether `other` is a scalar with the given value that leaves the shape of `x` alone.
bool IsNeutral(Value other, double value, Value x) {
  return other.rank() <= x.rank() && other.dtype() == x.dtype() && KnownScalar(other) == value;
}

}  // namespace

bool MayBeEqual(Expr a, Expr b) { return IsEqual(a, b) != 0; }

Dims BroadcastDims(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Expr& dim = result[result.size() - shorter.size() + i];
    dim = Broadcast(dim, shorter[i]);
    PTERON_EXPECT(dim.is_defined(), "the shapes ", Printable(shape::ToString(a)), " and ",
                  Printable(shape::ToString(b)), " cannot be broadcast together");
  }
  return result;
}

Value Elementwise(std::string_view kernel, Arguments arguments, DType result) {
  Dims dims;
  for (const Argument& argument : arguments) {
    if (argument.tensor()) dims = BroadcastDims(dims, argument.tensor().dims());
  }
  return Emit(kernel, std::move(arguments), {result, dims});
}

Value Unary(std::string_view kernel, Value x) { return Elementwise(kernel, {x}, x.dtype()); }

Value Binary(std::string_view kernel, Value a, Value b, Arguments settings) {
  ExpectSameDType(a, b);
  settings.insert(settings.begin(), {a, b});
  return Elementwise(kernel, std::move(settings), a.dtype());
}

Value Compare(std::string_view kernel, Value a, Value b) {
  ExpectSameDType(a, b);
  return Elementwise(kernel, {a, b}, DType::kBool);
}

Value Cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x
                            : Elementwise("aten::_to_copy.out", {x, false, std::nullopt}, dtype);
}

Value Widen(Value x) {
  if (!x || !IsHalf(x.dtype())) return x;
  if (x->unrounded) return x->unrounded;
  const Value wide = Cast(x, DType::kFloat32);
  // A weight that is used twice is still stored once.
  if (wide.is_constant()) x->unrounded = wide;
  return wide;
}

Value Narrow(Value x, DType dtype) {
  if (!x || x.dtype() != DType::kFloat32 || !IsHalf(dtype)) return x;
  const Value narrow = Cast(x, dtype);
  narrow->unrounded = x;
  return narrow;
}

Value operator+(Value a, Value b) { return Binary("aten::add.out", a, b, {1}); }
Value operator-(Value a, Value b) {
  return IsNeutral(b, 0, a) ? a : Binary("aten::sub.out", a, b, {1});
}
Value operator*(Value a, Value b) { return IsNeutral(b, 1, a) ? a : Binary("aten::mul.out", a, b); }

Value operator/(Value a, Value b) {
  if (IsNeutral(b, 1, a)) return a;
  return IsFloating(a.dtype()) ? Binary("aten::div.out", a, b)
                               : Binary("aten::div.out_mode", a, b, {"trunc"});
}

Value operator-(Value x) { return Unary("aten::neg.out", x); }
Value operator+(Value a, double b) { return a + ScalarLike(a, b); }
Value operator-(Value a, double b) { return a - ScalarLike(a, b); }
Value operator*(Value a, double b) { return a * ScalarLike(a, b); }
Value operator/(Value a, double b) { return a / ScalarLike(a, b); }

Value Less(Value a, Value b) { return Compare("aten::lt.Tensor_out", a, b); }
Value LessEqual(Value a, Value b) { return Compare("aten::le.Tensor_out", a, b); }
Value Equal(Value a, Value b) { return Compare("aten::eq.Tensor_out", a, b); }
Value Not(Value x) { return Elementwise("aten::logical_not.out", {x}, DType::kBool); }
Value And(Value a, Value b) { return Compare("aten::logical_and.out", a, b); }

Value Where(Value condition, Value if_true, Value if_false) {
  ExpectSameDType(if_true, if_false);
  return Elementwise("aten::where.self_out", {condition, if_true, if_false}, if_true.dtype());
}

Value Maximum(Value a, Value b) { return Binary("aten::maximum.out", a, b); }
Value Minimum(Value a, Value b) { return Binary("aten::minimum.out", a, b); }

Value Power(Value base, Value exponent) {
  if (exponent.rank() <= base.rank() && KnownScalar(exponent) == 2) return base * base;
  return Elementwise("aten::pow.Tensor_Tensor_out", {base, exponent}, base.dtype());
}

Value Abs(Value x) { return Unary("aten::abs.out", x); }
Value Exp(Value x) { return Unary("aten::exp.out", x); }
Value Log(Value x) { return Unary("aten::log.out", x); }
Value Sqrt(Value x) { return Unary("aten::sqrt.out", x); }
Value Floor(Value x) { return IsFloating(x.dtype()) ? Unary("aten::floor.out", x) : x; }
Value Round(Value x) { return IsFloating(x.dtype()) ? Unary("aten::round.out", x) : x; }

Value Activate(Value x, Activation activation) {
  return Elementwise("pteron::activation", {x, activation}, x.dtype());
}

Value Clamp(Value x, double low, double high) {
  if (x.dtype() != DType::kFloat32)
    return Minimum(Maximum(x, ScalarLike(x, low)), ScalarLike(x, high));
  return Activate(x, {Activation::Kind::kClamp, static_cast<float>(low), static_cast<float>(high)});
}

Value Reduce(Reduction reduction, Value x, Ints axes, bool keep_dims) {
  if (axes.empty()) return x;
  Dims dims = x.dims();
  for (int64_t& axis : axes) dims[axis = x.Axis(axis)] = 1;
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (reduction == Reduction::kProduct) {
    for (const int64_t axis : axes) {
      dims = x.dims();
      dims[axis] = 1;
      x = Emit("aten::prod.int_out", {x, axis, true, std::nullopt}, {x.dtype(), dims});
    }
  } else if (reduction == Reduction::kMax || reduction == Reduction::kMin) {
    x = Emit(reduction == Reduction::kMax ? "aten::amax.out" : "aten::amin.out", {x, axes, true},
             {x.dtype(), dims});
  } else {
    x = Emit(reduction == Reduction::kSum ? "aten::sum.IntList_out" : "aten::mean.out",
             {x, axes, true, std::nullopt}, {x.dtype(), dims});
  }
  return keep_dims ? x : Squeeze(x, axes);
}

Value Softmax(Value x, int64_t axis) {
  return Emit("aten::_softmax.out", {x, x.Axis(axis), false}, x->type);
}
Value LogSoftmax(Value x, int64_t axis) {
  return Emit("aten::_log_softmax.out", {x, x.Axis(axis), false}, x->type);
}

Value LayerNorm(Value x, Value weight, Value bias, double epsilon, bool centre) {
  return Emit("pteron::layer_norm", {x, weight, bias, epsilon, centre}, x->type);
}

Value Matmul(Value a, Value b) {
  ExpectSameDType(a, b);
  PTERON_EXPECT(
      a.rank() > 0 && b.rank() > 0 && MayBeEqual(a.dim(-1), b.dim(b.rank() == 1 ? 0 : -2)),
      "cannot multiply ", a.TypeText(), " by ", b.TypeText());
  if (b.rank() == 1) return Squeeze(Matmul(a, Unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return Squeeze(Matmul(Unsqueeze(a, {0}), b), {-2});
  Dims dims =
      BroadcastDims({a.dims().begin(), a.dims().end() - 2}, {b.dims().begin(), b.dims().end() - 2});
  dims.insert(dims.end(), {a.dim(-2), b.dim(-1)});
  return Emit("pteron::matmul", {a, b, false}, {a.dtype(), dims});
}

Value Linear(Value x, Value weights, Value bias) {
  PTERON_EXPECT(weights.rank() == 2 && MayBeEqual(x.dim(-1), weights.dim(1)), "an input of ",
                x.TypeText(), " does not fit weights of ", weights.TypeText());
  Dims dims = x.dims();
  dims.back() = weights.dim(0);
  return Emit("pteron::linear", {x, weights, bias, std::nullopt, Activation()}, {x.dtype(), dims});
}

}  // namespace pteron::converter
