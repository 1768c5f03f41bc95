// If, Loop and Scan.
#include "converter/graph/control_flow.h"
#include "converter/import/onnx/importer.h"

namespace pteron::converter::onnx {
namespace {

// Lowers both branches with `lower`, which is given the branch's graph.
std::optional<Values> Branch(const Context& c, absl::FunctionRef<Values(const GraphProto&)> lower) {
  const GraphProto* graphs[] = {&c.Subgraph("then_branch"), &c.Subgraph("else_branch")};
  return Choose(c[0], [&](bool holds) { return lower(*graphs[holds ? 0 : 1]); });
}

Results Loop(const Context& c) {
  const GraphProto& body = c.Subgraph("body");
  Values initial;
  for (size_t i = 2; i < c.inputs().size(); ++i) initial.push_back(c[i]);
  PTERON_EXPECT(body.inputs.size() == initial.size() + 2, "its body takes ",
                Counted(body.inputs.size(), "input"), ", and is given ", initial.size() + 2);
  // As in ONNX Runtime, the body's condition counts even if the node is given none.
  const Value condition = c.Setting(1) ? c[1] : Scalar(c.graph(), DType::kBool, 1);
  return Repeat(c.graph(), c.Setting(0), condition, initial, Expr::Undefined(), [&](Values inputs) {
    for (size_t i = 0; i < 2; ++i) {
      if (const auto& shape = body.inputs[i].shape)
        inputs[i] = View(inputs[i], Dims(shape->size(), 1));
    }
    return c.importer().ImportSubgraph(body, c.scope(), inputs);
  });
}

Results Scan(const Context& c) {
  if (c.opset() < 9) Refuse("the batched form of opset 8 is not supported");
  const int64_t count = c.Int("num_scan_inputs");
  PTERON_EXPECT(count > 0 && count <= std::ssize(c.inputs()), "it cannot scan ",
                Counted(count, "input"));
  const size_t states = c.inputs().size() - count;
  PTERON_EXPECT(c.output_count() >= states, "it has fewer outputs than states");
  const Ints axes = c.IntList("scan_input_axes", count, 0);
  const Ints backwards = c.IntList("scan_input_directions", count, 0);
  const Expr length = c[states].dim(axes[0]);
  Values sequences;
  for (int64_t i = 0; i < count; ++i) {
    const Value sequence = MoveAxis(c[states + i], axes[i], 0);
    if (sequence.dim(0) != length) {
      Require(IntegerScalar(c.graph(), IsEqual(sequence.dim(0), length)),
              "the scanned inputs differ in length");
    }
    sequences.push_back(backwards[i] != 0 ? Flip(sequence, 0) : sequence);
  }
  const Values initial(c.inputs().begin(), c.inputs().end() - count);
  Values results = Repeat(
      c.graph(), IntegerScalar(c.graph(), length), {}, initial, length, [&](const Values& inputs) {
        Values arguments(inputs.begin() + 2, inputs.end());
        for (const Value& sequence : sequences) arguments.push_back(Take(sequence, 0, inputs[0]));
        Values outputs = c.importer().ImportSubgraph(c.Subgraph("body"), c.scope(), arguments);
        outputs.insert(outputs.begin(), inputs[1]);
        return outputs;
      });
  const Ints result_axes = c.IntList("scan_output_axes", results.size() - states, 0);
  const Ints prepends = c.IntList("scan_output_directions", results.size() - states, 0);
  for (size_t i = 0; i < result_axes.size(); ++i) {
    Value& stacked = results[states + i];
    stacked = MoveAxis(prepends[i] != 0 ? Flip(stacked, 0) : stacked, 0, result_axes[i]);
  }
  return results;
}

constexpr Operator kControlFlowOperators[] = {
    // The importer lowers it itself, since it may take the rest of the graph along.
    {"If", "then_branch else_branch", nullptr, Halves::kKept,
     "the graph's outputs must have one rank in both branches"},
    {"Loop", "body", Loop, Halves::kKept, "a carried value keeps its rank"},
    {"Scan",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions directions",
     Scan, Halves::kKept, "from opset 9"},
};

}  // namespace

std::optional<Values> LowerIf(const Context& context) {
  return Branch(context, [&](const GraphProto& branch) {
    return context.importer().ImportSubgraph(branch, context.scope(), {});
  });
}

Values LowerIfWithRemainder(const Context& context, const NodeProto& node, Remainder rest) {
  const std::optional<Values> outputs = Branch(context, [&](const GraphProto& branch) {
    const Values results = context.importer().ImportSubgraph(branch, context.scope(), {});
    Scope scope{context.scope().frame, &context.scope()};
    return context.importer().Resume(node, results, scope, rest);
  });
  if (!outputs) Refuse("the rank or dtype of the graph's outputs depends on which branch runs");
  return *outputs;
}

OperatorList ControlFlowOperators() { return kControlFlowOperators; }

}  // namespace pteron::converter::onnx
