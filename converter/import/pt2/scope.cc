#include "converter/import/pt2/scope.h"

#include "converter/graph/emit.h"

namespace pteron::converter::pt2 {

using Kind = Operand::Kind;

const TensorMeta& Scope::MetaOf(const Operand& tensor) const {
  const auto found = function_.tensors.find(tensor.text);
  PTERON_EXPECT(tensor.kind == Kind::kTensor && found != function_.tensors.end(),
                "the archive gives no type for the tensor ", Quoted(tensor.text));
  return found->second;
}

Binding Scope::Resolve(const Operand& operand) const {
  if (operand.kind == Kind::kInt) return {.number = Numeral::Integer(operand.integer)};
  if (operand.kind == Kind::kBool) return {.number = Numeral::Truth(operand.integer)};
  if (operand.kind == Kind::kReal) {
    return {.number = {DType::kFloat64, Ratio::Of(operand.real),
                       Scalar(graph_, DType::kFloat64, operand.real)}};
  }
  if (operand.kind == Kind::kOther)
    Refuse("an argument ", Quoted(operand.text), " is not supported");
  if (operand.kind == Kind::kComplex) Refuse("it does not take complex numbers");
  PTERON_EXPECT(operand.kind == Kind::kTensor || operand.kind == Kind::kSymbol,
                "expected a tensor or a number");
  const auto found = bindings_.find(operand.text);
  PTERON_EXPECT(found != bindings_.end(), Quoted(operand.text), " is used before it is defined");
  PTERON_EXPECT((operand.kind == Kind::kTensor) == (found->second.tensor != nullptr),
                Quoted(operand.text), " is used both as a tensor and as a number");
  return found->second;
}

void Scope::Bind(const Operand& name, const Binding& binding) {
  if (name.kind != Kind::kTensor && name.kind != Kind::kSymbol) return;
  PTERON_EXPECT(bindings_.try_emplace(name.text, binding).second, Quoted(name.text),
                " is defined twice");
}

Value Scope::ValueOf(const Binding& binding) const {
  if (binding.imaginary != nullptr) Refuse("it does not take complex numbers");
  if (binding.tensor != nullptr) return binding.tensor->Read();
  const Numeral& number = binding.number;
  return number.real ? number.real : IntegerTensor(graph_, {}, {number.ratio.top}, number.dtype);
}

}  // namespace pteron::converter::pt2
