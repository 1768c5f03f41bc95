// RNN, GRU and LSTM, as layers and as cells.
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

struct Weights {
  Value input;
  Value hidden;
  Value input_bias;  // the rest are optional
  Value hidden_bias;
  Value projection;
};

// From PyTorch's order of gates to the kernel's, which is ONNX's.
Value Reordered(Value gates, const Ints& order) {
  if (!gates) return gates;
  const Expr size = FloorDiv(gates.dim(0), std::ssize(order));
  Values parts;
  for (const int64_t gate : order) parts.push_back(Slice(gates, 0, size * gate, size * (gate + 1)));
  return Concat(parts, 0);
}

// One layer in one direction, on [steps, batch, features]. Gives what native::kRecurrent does.
Values Run(const Call& c, Value x, Weights weights, const Values& initial, bool reverse) {
  const bool is_lstm = c.name().starts_with("lstm");
  const bool is_gru = c.name().starts_with("gru");
  PTERON_EXPECT(initial.size() == (is_lstm ? 2U : 1U), "it has ", Counted(initial.size(), "state"));
  const Ints order = is_lstm ? Ints{0, 3, 1, 2} : (is_gru ? Ints{1, 0, 2} : Ints{0});
  for (Value* each : {&weights.input, &weights.hidden, &weights.input_bias, &weights.hidden_bias})
    *each = Reordered(*each, order);
  const Expr size = FloorDiv(weights.hidden.dim(0), std::ssize(order));
  Value early = weights.hidden_bias;
  Value late;
  // A GRU's reset gate scales the last part, so that cannot be added ahead.
  if (is_gru && early) {
    late = Slice(early, 0, 2 * size, 3 * size);
    early = Pad(Slice(early, 0, 0, 2 * size), {0}, {size}, ScalarLike(early, 0));
  }
  const Value bias = early && weights.input_bias ? early + weights.input_bias
                                                 : (early ? early : weights.input_bias);
  Value inputs = Linear(x, weights.input, bias);
  Value hidden = initial[0];
  // The kernel carries the state before its projection. The first one has none, so its product
  // joins the first step's inputs.
  if (weights.projection) {
    const Value first = Unsqueeze(Linear(std::exchange(hidden, {}), weights.hidden, {}), {0});
    const Dims rest = {x.dim(0) - 1, 0, 0};
    inputs =
        inputs + Pad(first, reverse ? rest : Dims(3), reverse ? Dims(3) : rest, ScalarLike(x, 0));
    weights.hidden = Matmul(weights.hidden, weights.projection);
  }
  const Activation curve =
      c.name().starts_with("rnn_relu") ? Activation::Relu() : Activation{Activation::Kind::kTanh};
  std::vector<double> activations;
  for (const Activation& each :
       {is_lstm || is_gru ? Activation{Activation::Kind::kSigmoid} : curve, curve, curve})
    std::ranges::copy(Argument(each).reals, std::back_inserter(activations));
  const Type state{x.dtype(), {x.dim(1), size}};
  Values results =
      EmitMany(c.graph(), native::kRecurrent,
               {.inputs = inputs,
                .weights = weights.hidden,
                .hidden_bias = late,
                .initial_hidden = hidden,
                .initial_cell = is_lstm ? initial[1] : Value(),
                .cell = is_lstm ? "lstm" : (is_gru ? "gru_linear_before_reset" : "rnn"),
                .reverse = reverse,
                .activations = activations},
               {{x.dtype(), {x.dim(0), x.dim(1), size}}, state, state});
  for (size_t i = 0; weights.projection && i < 2; ++i)
    results[i] = Linear(results[i], weights.projection, {});
  return results;
}

Results Layers(const Call& c) {
  if (!c.Has("input")) Refuse("it does not take packed sequences");
  if (c.Flag("train") && c.Real("dropout") > 0 && c.Setting("num_layers") > 1) RefuseTraining();
  const Values parameters = c.List("params");
  const Values initial = c.List("hx");
  const int64_t layers = c.Setting("num_layers");
  const int64_t directions = c.Flag("bidirectional") ? 2 : 1;
  const int64_t biases = c.Flag("has_biases") ? 2 : 0;
  const int64_t each = layers > 0 ? std::ssize(parameters) / layers / directions : 0;
  PTERON_EXPECT(each == 2 + biases || each == 3 + biases, "it has ",
                Counted(parameters.size(), "parameter"));
  const Ints order = c.Flag("batch_first") ? Ints{1, 0, 2} : Ints{0, 1, 2};
  Value x = Permute(c.x(), order);
  Values last[2];
  for (int64_t layer = 0; layer < layers; ++layer) {
    Values outputs;
    for (int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
      const Value* const own = &parameters[i * each];
      const Weights weights{own[0], own[1], biases > 0 ? own[2] : Value(),
                            biases > 0 ? own[3] : Value(),
                            each > 2 + biases ? own[each - 1] : Value()};
      Values start;
      for (const Value& state : initial) start.push_back(Pick(state, 0, i));
      const Values results = Run(c, x, weights, start, !outputs.empty());
      outputs.push_back(results[0]);
      for (size_t k = 0; k < 2; ++k) last[k].push_back(Unsqueeze(results[k + 1], {0}));
    }
    x = Concat(outputs, 2);
  }
  return {Permute(x, order), Concat(last[0], 0), Concat(last[1], 0)};
}

Results Cell(const Call& c) {
  const Values results =
      Run(c, Unsqueeze(c.x(), {0}), {c["w_ih"], c["w_hh"], c.Optional("b_ih"), c.Optional("b_hh")},
          c.List("hx"), false);
  return {results[1], results[2]};
}

constexpr Operator kRecurrentOperators[] = {
    {"lstm gru rnn_tanh rnn_relu", Layers, Use::kComputes, "dropout"},
    {"lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", Cell},
};

}  // namespace

OperatorList RecurrentOperators() { return kRecurrentOperators; }

}  // namespace pteron::converter::pt2
