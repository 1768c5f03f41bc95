// Operators that take graphs. Their arguments have no names.
#include "converter/graph/control_flow.h"
#include "converter/import/pt2/importer.h"

namespace pteron::converter::pt2 {
namespace {

using Kind = Operand::Kind;

const Function& FunctionAt(const Call& c, size_t position) {
  PTERON_EXPECT(c.At(position).kind == Kind::kFunction, "its argument ", position, " is no graph");
  return *c.At(position).function;
}

// The arguments from `first` up to `last`, with lists spelled out. Each is read here, so that no
// view is first taken inside a block.
Bindings OperandsOf(const Call& c, size_t first, size_t last) {
  Bindings operands;
  for (size_t i = first; i < last; ++i) {
    const Operand& given = c.At(i);
    for (const Operand& each :
         given.kind == Kind::kList ? std::span(given.items) : std::span(&given, 1)) {
      const Binding& operand = operands.emplace_back(c.scope().Resolve(each));
      if (operand.tensor != nullptr) operand.tensor->Read();
    }
  }
  return operands;
}

Values ValuesAt(const Call& c, size_t position) {
  Values values;
  for (const Binding& each : OperandsOf(c, position, position + 1))
    values.push_back(c.scope().ValueOf(each));
  return values;
}

Values RunOn(const Call& c, const Function& body, std::span<const Value> own,
             const Bindings& shared) {
  Bindings inputs;
  for (const Value& value : own) inputs.push_back(c.importer().NewTensor(value, nullptr));
  inputs.insert(inputs.end(), shared.begin(), shared.end());
  return c.importer().RunInBlock(body, inputs);
}

// (settings..., graph, operands...). The archive has the dtypes that autocast chose.
Results Inline(const Call& c) {
  size_t position = 0;
  while (c.At(position).kind != Kind::kFunction) ++position;
  const Bindings operands = OperandsOf(c, position + 1, c.statement().arguments.size());
  Bindings results = c.importer().Run(FunctionAt(c, position), operands);
  // A None among its outputs is one among ours.
  for (size_t i = 0; i < c.result_count() && i <= results.size(); ++i) {
    if (c.statement().results[i].kind == Kind::kNone && results.size() < c.result_count())
      results.insert(results.begin() + static_cast<ptrdiff_t>(i), Binding());
  }
  return results;
}

// (predicate, if true, if false, operands)
Results Cond(const Call& c) {
  const Bindings operands = OperandsOf(c, 3, 4);
  const Function* const branches[] = {&FunctionAt(c, 2), &FunctionAt(c, 1)};
  const std::optional<Values> results =
      Choose(View(Cast(c.self(), DType::kBool), {}),
             [&](bool holds) { return RunOn(c, *branches[holds ? 1 : 0], {}, operands); });
  PTERON_EXPECT(results, "its branches differ in the rank or the dtype of a result");
  return *results;
}

// (test, body, carried, operands)
Results WhileLoop(const Call& c) {
  const Bindings operands = OperandsOf(c, 3, 4);
  const auto test = [&](const Values& carried) {
    const Values results = RunOn(c, FunctionAt(c, 0), carried, operands);
    PTERON_EXPECT(results.size() == 1, "its test has ", Counted(results.size(), "result"));
    return View(Cast(results[0], DType::kBool), {});
  };
  const Values initial = ValuesAt(c, 2);
  return Repeat(c.graph(), {}, test(initial), initial, Expr::Undefined(),
                [&](const Values& inputs) {
                  Values next = RunOn(c, FunctionAt(c, 1), std::span(inputs).subspan(2), operands);
                  PTERON_EXPECT(next.size() == initial.size(), "its body has ",
                                Counted(next.size(), "result"));
                  next.insert(next.begin(), test(next));
                  return next;
                });
}

// scan is (body, carried, sequences, operands), and map the same without the carried.
Results Scan(const Call& c) {
  const size_t at = c.name() == "higher_order.scan" ? 2 : 1;
  const Values initial = at == 2 ? ValuesAt(c, 1) : Values();
  const Values sequences = ValuesAt(c, at);
  const Bindings operands = OperandsOf(c, at + 1, at + 2);
  PTERON_EXPECT(!sequences.empty(), "it has nothing to go through");
  const Expr length = sequences[0].dim(0);
  return Repeat(c.graph(), IntegerScalar(c.graph(), length), {}, initial, length,
                [&](const Values& inputs) {
                  Values own(inputs.begin() + 2, inputs.end());
                  for (const Value& sequence : sequences)
                    own.push_back(Take(sequence, 0, inputs[0]));
                  Values next = RunOn(c, FunctionAt(c, 0), own, operands);
                  next.insert(next.begin(), inputs[1]);
                  return next;
                });
}

constexpr Operator kControlOperators[] = {
    {"higher_order.wrap_with_set_grad_enabled higher_order.wrap_with_autocast", Inline},
    {"higher_order.cond", Cond},
    {"higher_order.while_loop", WhileLoop},
    {"higher_order.scan higher_order.map_impl", Scan},
};

}  // namespace

OperatorList ControlOperators() { return kControlOperators; }

}  // namespace pteron::converter::pt2
