// Operators that make tensors from attributes, sizes or positions.
#include "converter/graph/index_ops.h"
#include "converter/import/onnx/context.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {
namespace {

Results ConstantValue(const Context& c) {
  if (const Value tensor = c.TensorAttribute("value")) return tensor;
  if (c.Attribute("value_int") != nullptr) return IntegerScalar(c.graph(), c.Int("value_int"));
  if (c.Attribute("value_float") != nullptr)
    return Scalar(c.graph(), DType::kFloat32, c.Float("value_float", 0));
  if (const AttributeProto* list = c.Attribute("value_floats")) {
    return FloatTensor(c.graph(), {std::ssize(list->floats)}, list->floats);
  }
  PTERON_EXPECT(c.Attribute("value_ints") != nullptr, "it has no value");
  const Ints list = c.IntList("value_ints");
  return IntegerTensor(c.graph(), {std::ssize(list)}, Dims(list.begin(), list.end()));
}

Results ConstantOfShape(const Context& c) {
  const Value given = c.TensorAttribute("value");
  const Value value = given ? View(given, {}) : Scalar(c.graph(), DType::kFloat32, 0);
  return Expand(value, ReadElements(c[0], kSizeRange));
}

Results Range(const Context& c) {
  const Value start = View(c[0], {});
  const Value limit = View(c[1], {});
  const Value delta = View(c[2], {});
  Expr count;
  if (IsFloating(start.dtype())) {
    const Value steps =
        Unary(aten::kCeil, (Cast(limit, DType::kFloat64) - Cast(start, DType::kFloat64)) /
                               Cast(delta, DType::kFloat64));
    count = ReadScalar(Cast(Maximum(steps, ScalarLike(steps, 0)), DType::kInt64), kSizeRange);
  } else if (KnownElements(start) && KnownElements(limit) && KnownElements(delta)) {
    count = Max(CeilDiv(ReadScalar(limit) - ReadScalar(start), ReadScalar(delta)), 0);
  } else {
    // Only the count is read, so that a start that moves in each run does not cause a new plan.
    const Value steps = -RoundedQuotient(Cast(start, DType::kInt64) - Cast(limit, DType::kInt64),
                                         Cast(delta, DType::kInt64), "floor");
    count = ReadScalar(Maximum(steps, ScalarLike(steps, 0)), kSizeRange);
  }
  const Value offsets = Arange(c.graph(), count, start.dtype()) * delta;
  return SettingOf(start) == 0 ? offsets : offsets + start;
}

Results EyeLike(const Context& c) {
  PTERON_EXPECT(c[0].rank() == 2, "it takes a matrix, not ", c[0].TypeText());
  const DType dtype = c.Attribute("dtype") != nullptr ? ToDType(c.Int("dtype")) : c[0].dtype();
  return Cast(Equal(Diagonals(c[0]), IntegerScalar(c.graph(), c.Int("k", 0))), dtype);
}

Results Trilu(const Context& c) {
  const Value k = c.Setting(1) ? View(c[1], {}) : IntegerScalar(c.graph(), 0);
  const Value diagonals = Diagonals(c[0]);
  return Where(c.Flag("upper", true) ? LessEqual(k, diagonals) : LessEqual(diagonals, k), c[0],
               ScalarLike(c[0], 0));
}

Results OneHot(const Context& c) {
  const Expr depth = ReadScalar(Cast(c[1], DType::kInt64), kSizeRange);
  const Value indices = Unsqueeze(Cast(c[0], DType::kInt64), {c.Int("axis", -1)});
  const Value wrapped = Where(Less(indices, ScalarLike(indices, 0)),
                              indices + IntegerScalar(c.graph(), depth), indices);
  const Value classes =
      AlongAxis(Arange(c.graph(), depth), indices.Axis(c.Int("axis", -1)), indices.rank());
  return Where(Equal(wrapped, classes), Pick(c[2], 0, 1), Pick(c[2], 0, 0));
}

constexpr Operator kCreationOperators[] = {
    {"Constant", "value value_int value_ints value_float value_floats", ConstantValue},
    {"ConstantOfShape", "value", ConstantOfShape},
    {"Range", "stash_type", Range},
    {"EyeLike", "dtype k", EyeLike, Halves::kKept},
    {"Trilu", "upper", Trilu},
    {"OneHot", "axis", OneHot, Halves::kKept},
};

}  // namespace

OperatorList CreationOperators() { return kCreationOperators; }

}  // namespace pteron::converter::onnx
