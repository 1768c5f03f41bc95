// Python's numbers: sizes, elements that are read, arithmetic on those, and assertions.
#include "converter/import/pt2/importer.h"
#include "converter/import/pt2/words.h"

namespace pteron::converter::pt2 {
namespace {

// What the sizes cannot express is computed by each run, in float64.
Value InDoubles(std::string_view function, const Values& x) {
  const auto is = [&](std::string_view names, size_t count) {
    return HasWord(names, function) && x.size() == count;
  };
  if (is("pos sym_float", 1)) return x[0];
  if (is("neg", 1)) return -x[0];
  if (is("trunc sym_int", 1)) return Unary(aten::kTrunc, x[0]);
  if (is("floor", 1)) return Floor(x[0]);
  if (is("ceil", 1)) return Unary(aten::kCeil, x[0]);
  if (is("sqrt sym_sqrt _sym_sqrt", 1)) return Sqrt(x[0]);
  if (is("add", 2)) return x[0] + x[1];
  if (is("sub", 2)) return x[0] - x[1];
  if (is("mul", 2)) return x[0] * x[1];
  if (is("truediv", 2)) return x[0] / x[1];
  if (is("floordiv", 2)) return RoundedQuotient(x[0], x[1], "floor");
  if (is("mod", 2)) return Binary(aten::kRemainder, x[0], x[1]);
  if (is("pow", 2)) return Power(x[0], x[1]);
  if (is("sym_min", 2)) return Minimum(x[0], x[1]);
  if (is("sym_max", 2)) return Maximum(x[0], x[1]);
  if (is("eq ne", 2)) return function == "eq" ? Equal(x[0], x[1]) : Not(Equal(x[0], x[1]));
  if (is("lt gt", 2)) return function == "lt" ? Less(x[0], x[1]) : Less(x[1], x[0]);
  if (is("le ge", 2)) return function == "le" ? LessEqual(x[0], x[1]) : LessEqual(x[1], x[0]);
  if (is("sym_ite", 3)) return Where(Cast(x[0], DType::kBool), x[1], x[2]);
  Refuse("it is not supported with these operands");
}

Results Arithmetic(const Call& c) {
  std::string_view function = c.name().substr(c.name().find('.') + 1);
  Bindings operands;
  std::vector<Ratio> ratios;
  bool has_real = false;
  bool has_only_truths = true;
  for (size_t i = 0; i < c.statement().arguments.size(); ++i) {
    const Binding& operand = operands.emplace_back(c.scope().Resolve(c.At(i)));
    PTERON_EXPECT(operand.tensor == nullptr, "it takes numbers, not tensors");
    ratios.push_back(operand.number.ratio);
    has_real |= operand.number.dtype == DType::kFloat64;
    has_only_truths &= operand.number.dtype == DType::kBool;
  }
  // On integers these two work bit by bit.
  if (function.ends_with('_') && has_only_truths) function.remove_suffix(1);
  const Ratio exact = Compute(function, ratios);
  const bool is_truth = HasWord("eq ne lt le gt ge and or sym_not", function);
  const bool is_real = !is_truth && !HasWord("trunc floor ceil sym_int", function) &&
                       (has_real || HasWord("truediv sym_float sqrt sym_sqrt _sym_sqrt", function));
  if (!is_real && exact.whole().is_defined())
    return is_truth ? Numeral::Truth(exact.top) : Numeral::Integer(exact.top);
  Values doubles;
  for (const Binding& x : operands) doubles.push_back(Cast(c.scope().ValueOf(x), DType::kFloat64));
  const Value result = InDoubles(function, doubles);
  if (is_real) return Numeral{DType::kFloat64, exact, result};
  return is_truth ? result : Cast(result, DType::kInt64);
}

size_t AxisOf(const TensorMeta& meta, int64_t axis) {
  const int64_t rank = std::ssize(meta.sizes);
  PTERON_EXPECT(axis >= -rank && axis < rank, "there is no axis ", axis, " at rank ", rank);
  return (axis + rank) % rank;
}

Results Stride(const Call& c) {
  const TensorMeta& meta = c.scope().MetaOf(c.At(0));
  const Expr value = c.importer().sizes().Of(
      c.name() == "sym_stride" ? meta.strides[AxisOf(meta, c.Setting("dim"))] : meta.offset);
  if (!value.is_defined()) Refuse("it cannot be told ahead");
  return Numeral::Integer(value);
}

// As the example lay.
Results IsContiguous(const Call& c) {
  const TensorMeta& meta = c.scope().MetaOf(c.At(0));
  constexpr int64_t kContiguousFormat = 1;
  if (c.Setting("memory_format", kContiguousFormat) != kContiguousFormat)
    Refuse("it asks about another memory format");
  TensorMeta dense = meta;
  uint64_t step = 1;
  for (size_t axis = meta.sizes.size(); axis-- > 0; step *= meta.sizes[axis].example)
    dense.strides[axis].example = static_cast<int64_t>(step);
  return Numeral::Truth(CanBeView(meta, dense) ? 1 : 0);
}

// Of either part of a complex tensor.
Value ShapeHolder(const Call& c) {
  Binding binding = c.scope().Resolve(c.At(0));
  binding.imaginary = nullptr;
  return c.scope().ValueOf(binding);
}

Results Demand(Value condition, std::string_view message) {
  if (KnownScalar(condition).value_or(0) == 0) Require(Cast(condition, DType::kBool), message);
  return Values();
}

Results Constrain(const Call& c) {
  const Expr size = c.Int("size");
  const Expr least = c.Int("min", c.name() == "sym_constrain_range" ? size : 0);
  const Expr above = IsLess(c.Int("max", size), size);
  const Expr outside = Max(IsLess(size, least), above);
  return Demand(IntegerScalar(c.graph(), 1 - outside),
                "a number that the model reads is outside the range that it was exported for");
}

constexpr Operator kNumberOperators[] = {
    {"_operator.add _operator.sub _operator.mul _operator.truediv _operator.floordiv _operator.mod "
     "_operator.pow _operator.neg _operator.pos _operator.eq _operator.ne _operator.lt "
     "_operator.le "
     "_operator.gt _operator.ge _operator.and_ _operator.or_ _operator.lshift _operator.rshift "
     "math.trunc math.floor math.ceil math.sqrt torch.sym_not torch.sym_int torch.sym_float "
     "torch.sym_ite torch.sym_max torch.sym_min torch.sym_sqrt torch._sym_sqrt",
     Arithmetic},
    {"sym_size size", PTERON_TORCH(Numeral::Integer(ShapeHolder(c).dim(c.Setting("dim"))))},
    {"sym_numel numel", PTERON_TORCH(Numeral::Integer(ShapeHolder(c).element_count()))},
    {"sym_stride sym_storage_offset", Stride},
    {"item _local_scalar_dense", PTERON_TORCH(c.self())},
    {"is_nonzero", PTERON_TORCH(Cast(c.self(), DType::kBool))},
    {"_assert_scalar _assert_async",
     PTERON_TORCH(Demand(c.self(), c.String("assert_msg", "an assertion of the model fails")))},
    {"sym_constrain_range sym_constrain_range_for_size", Constrain},
    {"_assert_tensor_metadata", PTERON_TORCH(Values()), Use::kComputes, "a size stride"},
    {"sym_is_contiguous", IsContiguous},
};

}  // namespace

OperatorList NumberOperators() { return kNumberOperators; }

}  // namespace pteron::converter::pt2
