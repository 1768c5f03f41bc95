// Loss functions.
#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

Value NegativeLogLikelihood(const Context& c, Value log_probabilities) {
  Value classes = Cast(c[1], DType::kInt64);
  Value weights = ScalarLike(log_probabilities, 1);
  Value ignored;
  if (c.Attribute("ignore_index") != nullptr) {
    ignored = Equal(classes, IntegerScalar(c.graph(), c.Int("ignore_index")));
    classes = Where(ignored, ScalarLike(classes, 0), classes);
  }
  weights = c.Setting(2) ? Take(c[2], 0, classes) : Expand(weights, classes.dims());
  Value losses = -Squeeze(TakeAlong(log_probabilities, 1, Unsqueeze(classes, {1})), {1}) * weights;
  if (ignored) {
    losses = Where(ignored, ScalarLike(losses, 0), losses);
    weights = Where(ignored, ScalarLike(losses, 0), weights);
  }
  const int reduction = c.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return losses;
  const Ints axes = Iota(0, losses.rank());
  const Value total = Reduce(Reduction::kSum, losses, axes, false);
  return reduction == 1 ? total : total / Reduce(Reduction::kSum, weights, axes, false);
}

Results SoftmaxCrossEntropy(const Context& c) {
  const Value log_probabilities = LogSoftmax(c[0], 1);
  return {NegativeLogLikelihood(c, log_probabilities), log_probabilities};
}

constexpr Operator kLossOperators[] = {
    {"NegativeLogLikelihoodLoss", "ignore_index reduction",
     PTERON_LOWER(NegativeLogLikelihood(c, c[0]))},
    {"SoftmaxCrossEntropyLoss", "ignore_index reduction", SoftmaxCrossEntropy},
};

}  // namespace

OperatorList LossOperators() { return kLossOperators; }

}  // namespace pteron::converter::onnx
