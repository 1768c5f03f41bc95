// RNN, GRU and LSTM.
#include <cctype>

#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

using Kind = Activation::Kind;

// Three for each direction, as the kernel takes them.
std::vector<std::vector<double>> ReadActivations(const Context& c, int64_t directions) {
  std::vector<std::string_view> names = {"Tanh"};
  if (c.op_type() != "RNN") names.insert(names.begin(), "Sigmoid");
  if (c.op_type() == "LSTM") names.emplace_back("Tanh");
  const size_t each = names.size();
  if (const AttributeProto* given = c.Attribute("activations")) names = given->strings;
  PTERON_EXPECT(!names.empty() && names.size() % each == 0,
                "it has the wrong number of activations");
  // Each function that has a parameter takes the next one from the list.
  size_t used[2] = {};
  const auto next = [&](size_t which, float absent) {
    const AttributeProto* list = c.Attribute(which == 0 ? "activation_alpha" : "activation_beta");
    return list != nullptr && used[which] < list->floats.size() ? list->floats[used[which]++]
                                                                : absent;
  };
  std::vector<std::vector<double>> lists(directions, std::vector<double>(9));
  for (size_t i = 0; i < directions * each; ++i) {
    std::string name(names[i % names.size()]);
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    Activation activation;
    if (name == "sigmoid") activation = {Kind::kSigmoid};
    if (name == "tanh") activation = {Kind::kTanh};
    if (name == "relu") activation = Activation::Relu();
    if (name == "leakyrelu") activation = {Kind::kLeakyRelu, next(0, 0.01F)};
    if (name == "hardsigmoid") activation = {Kind::kHardSigmoid, next(0, 0.2F), next(1, 0.5F)};
    if (activation.kind == Kind::kNone)
      Refuse("the activation ", Quoted(names[i % names.size()]), " is not supported");
    std::ranges::copy(Argument(activation).reals,
                      lists[i / each].begin() + static_cast<ptrdiff_t>(i % each * 3));
  }
  return lists;
}

std::string_view CellOf(const Context& c) {
  if (c.op_type() == "GRU")
    return c.Flag("linear_before_reset") ? "gru_linear_before_reset" : "gru";
  return c.op_type() == "LSTM" ? "lstm" : "rnn";
}

Values RunDirection(const Context& c, Value x, int64_t direction, bool reverse,
                    const std::vector<double>& activations) {
  const auto own = [&](size_t input, int axis = 0) {
    return c.Setting(input) ? Pick(c[input], axis, direction) : Value();
  };
  const Value hidden_weights = own(2);
  const Expr width = hidden_weights.dim(0);
  const Expr size = hidden_weights.dim(1);
  Value bias = own(3);
  Value hidden_bias;
  if (bias) {
    Value second = Slice(bias, 0, width, 2 * width);
    // A GRU's reset gate may scale the last part, so that cannot be added ahead.
    if (c.op_type() == "GRU") {
      hidden_bias = Slice(second, 0, 2 * size, width);
      second = Pad(Slice(second, 0, 0, 2 * size), {0}, {size}, ScalarLike(second, 0));
    }
    bias = Slice(bias, 0, 0, width) + second;
  }
  const int state_axis = c.Flag("layout") ? 1 : 0;
  const Type state{x.dtype(), {x.dim(1), size}};
  return EmitMany(
      c.graph(), native::kRecurrent,
      {.inputs = Linear(x, own(1), bias),
       .weights = hidden_weights,
       .hidden_bias = hidden_bias,
       .initial_hidden = own(5, state_axis),
       .initial_cell = own(6, state_axis),
       .lengths = c.Setting(4) ? Cast(c[4], DType::kInt64) : Value(),
       .peepholes = own(7),
       .cell = CellOf(c),
       .reverse = reverse,
       .activations = activations,
       .clip = c.Attribute("clip") != nullptr ? std::optional<Number>(c.Float("clip", 0))
                                              : std::nullopt,
       .couple_forget = c.Flag("input_forget")},
      {{x.dtype(), {x.dim(0), x.dim(1), size}}, state, state});
}

Results Recurrent(const Context& c) {
  PTERON_EXPECT(c[0].rank() == 3, "its input is ", c[0].TypeText(), ", and must have rank 3");
  const bool batch_first = c.Flag("layout");
  const Value x = batch_first ? Permute(c[0], {1, 0, 2}) : c[0];
  const int direction = c.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == 2 ? 2 : 1;
  const std::vector<std::vector<double>> activations = ReadActivations(c, directions);
  Values parts[3];
  for (int64_t i = 0; i < directions; ++i) {
    const Values results = RunDirection(c, x, i, direction == 1 || i == 1, activations[i]);
    for (size_t k = 0; k < 3; ++k) parts[k].push_back(Unsqueeze(results[k], {-3}));
  }
  Values results;
  for (const Values& part : parts) {
    const Value joined = Concat(part, -3);
    results.push_back(batch_first ? MoveAxis(joined, -2, 0) : joined);
  }
  return results;
}

constexpr std::string_view kAttributes =
    "activation_alpha activation_beta activations clip direction hidden_size input_forget layout "
    "linear_before_reset";
constexpr std::string_view kLimits =
    "no float64; the activations Sigmoid, Tanh, Relu, LeakyRelu and HardSigmoid";

constexpr Operator kRecurrentOperators[] = {
    {"RNN", kAttributes, Recurrent, Halves::kWidened, kLimits},
    {"GRU", kAttributes, Recurrent, Halves::kWidened, kLimits},
    {"LSTM", kAttributes, Recurrent, Halves::kWidened, kLimits},
};

}  // namespace

OperatorList RecurrentOperators() { return kRecurrentOperators; }

}  // namespace pteron::converter::onnx
