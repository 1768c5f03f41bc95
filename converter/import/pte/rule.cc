#include "converter/import/pte/rule.h"

#include "converter/graph/evaluate.h"
#include "converter/import/pte/lift.h"
#include "ops/language.h"
#include "shape/compile.h"
#include "shape/pool.h"

namespace pteron::converter {
namespace lift {

DType Call::working_dtype() const {
  return IsFloating(dtype()) && ElementSize(dtype()) < 4 ? DType::kFloat32 : dtype();
}

Value Call::Operand(Value tensor) const { return tensor ? Cast(tensor, working_dtype()) : tensor; }

Value Call::Operand(const Number& scalar) const {
  return scalar.is_real() ? Scalar(graph, working_dtype(), scalar.real)
                          : Operand(IntegerScalar(graph, scalar.integer));
}

Value Call::Giving(const Dims& dims) const {
  return EmitList(graph, kernel, arguments, {{dtype(), dims}})[0];
}

namespace {

Values ByRule(const Call& call) {
  for (const auto list : {MathRules, QuantizedRules, ShapeRules, LanguageRules}) {
    for (const Rule rule : list()) {
      if (std::optional<Values> results = rule(call)) return *std::move(results);
    }
  }
  return {};
}

// The file's word on the results is checked where the operands are largest, since a kernel plans
// only with numbers.
void ExpectDeclaredShapes(const Call& call, const Arguments& arguments) {
  KernelCall sample(call.kernel, arguments, call.declared);
  if (sample.is_concrete()) return;
  Ints largest;
  for (const shape::Atom* symbol : call.graph.pool().symbols()) {
    const auto [least, most] = symbol->range;
    largest.push_back(most < kLargestDim ? most : std::max<int64_t>(least, 1));
  }
  Tensor* input = sample.inputs().data();
  for (const Argument& argument : arguments) {
    for (const Value& tensor : argument.tensors) {
      for (int axis = 0; axis < tensor.rank(); ++axis)
        input->shape[axis] = std::max<int64_t>(Evaluate(tensor.dim(axis), largest).value_or(0), 0);
      PTERON_EXPECT(CheckedByteSize(input->dtype, input->shape.span()), "an operand is too large");
      ++input;
    }
  }
  sample.ExpectShapes(call.declared);
}

Values Apply(const Call& call, bool is_static) {
  Arguments checked = call.arguments;
  for (Argument& argument : checked) std::erase(argument.tensors, Value());
  Check(KernelCall(call.kernel, checked, call.declared).CheckSignature());

  const bool can_stay = is_static && call.kernel.trait < kernels::Trait::kRandom;
  if (Values results = ByRule(call); !results.empty()) return results;
  if (call.kernel.trait == kernels::Trait::kElementwise) {
    Dims dims;
    for (const Argument& argument : call.arguments) {
      if (argument.tensor()) dims = BroadcastDims(dims, argument.tensor().dims());
    }
    return {call.Giving(dims)};
  }
  if (!can_stay) Refuse("the size or the value of its result cannot be told ahead");
  ExpectDeclaredShapes(call, checked);
  return EmitList(call.graph, call.kernel, call.arguments, call.declared);
}

}  // namespace
}  // namespace lift

Values LiftCall(Graph& graph, const kernels::Kernel& kernel, const Arguments& arguments,
                const std::vector<Type>& declared, bool is_static) {
  PTERON_EXPECT(!declared.empty(), "it has no results");
  Values results = lift::Apply({graph, kernel, arguments, declared}, is_static);
  const size_t count = results.size() - llama::ChangedArguments(kernel).size();
  PTERON_EXPECT(count == declared.size(), "it has ", Counted(count, "result"), ", not ",
                declared.size());
  for (size_t i = 0; i < count; ++i) {
    if (!results[i]) continue;
    results[i] = Cast(results[i], declared[i].dtype);
    PTERON_EXPECT(results[i].rank() == std::ssize(declared[i].dims), "its result is ",
                  results[i].TypeText(), ", and must have rank ", declared[i].dims.size());
  }
  return results;
}

}  // namespace pteron::converter
