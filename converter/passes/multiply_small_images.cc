// A pointwise convolution mixes channels, and a resize or an average pool mixes pixels. Either can
// go first, so the convolution goes where the image is smaller:
//
//   pool(conv(x))                becomes   conv(pool(x))
//   conv(enlarge(x))             becomes   enlarge(conv(x))
//   conv(join(enlarge(x), y))    becomes   enlarge(conv(x)) + conv(y), with the weights divided
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

using PointwiseArgs = Args<native::Convolution>;
using Resize = Args<native::Resize>;

// The products that are saved must repay one more pass over a tensor.
constexpr int64_t kFewestChannelsToMove = 24;

Value Convolved(PointwiseArgs dense, Value input) {
  Type type = input->type;
  type.dims.back() = dense.weights.dim(1);
  dense.input = input;
  return Emit(native::kConvolution, dense, type);
}

Value PoolFirst(Matched<native::AveragePool> pool) {
  const auto dense = MadeOnlyFor(pool.input, native::kConvolution);
  if (!dense || !IsPointwise(*dense) || dense->residual ||
      dense->activation.kind != Activation::Kind::kNone || !AllAre(pool.pads, 0) ||
      pool.ceil_mode || AllAre(pool.strides, 1) ||
      dense->weights.dim(1).range().min < kFewestChannelsToMove)
    return {};
  Type type = pool.node->outputs[0]->type;
  type.dims.back() = dense->input.dim(-1);
  pool.input = dense->input;
  return Convolved(*dense, Emit(native::kAveragePool, Args<native::AveragePool>(pool), type));
}

// An image, and the steps that enlarge it, from the last to the first.
struct Enlarged {
  explicit Enlarged(Value image) : source(image) {
    if (image.dim(-1).range().min < kFewestChannelsToMove) return;
    bool grows = false;
    while (const auto resize = MadeBy(source, native::kResize)) {
      const int axis = AxisOf(*resize);
      if (axis == source.rank() - 1 || !Enlarges(*resize)) break;
      grows |= ProvablyLessEqual(3 * resize->input.dim(axis), 2 * resize->size);
      steps.push_back(*resize);
      source = resize->input;
    }
    if (!grows) steps.clear();
  }

  bool OnlyRepeats() const {
    return std::ranges::none_of(
        steps, [](const Resize& step) { return step.mode == "linear" || step.mode == "cubic"; });
  }
  Value After(const PointwiseArgs& dense) const {
    Value x = Convolved(dense, source);
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      Resize resize = *step;
      resize.input = x;
      x = Resized(resize);
    }
    return x;
  }

  Value source;
  std::vector<Resize> steps;
};

Values ChannelParts(Value image) {
  const auto join = MadeBy(image, aten::kCat);
  const auto fits = [&](Value part) {
    return part.dtype() == image.dtype() && part.rank() == image.rank();
  };
  const bool joins_channels = join && image.Axis(Fixed(join->dim)) == image.rank() - 1 &&
                              std::ranges::all_of(join->tensors, fits);
  return joins_channels ? join->tensors : Values{image};
}

Value MultiplyFirst(const PointwiseArgs& dense) {
  const Values parts = ChannelParts(dense.input);
  if (std::ranges::all_of(parts, [](Value part) { return Enlarged(part).steps.empty(); }))
    return {};
  if (parts.size() == 1 && !dense.residual && Enlarged(parts[0]).OnlyRepeats())
    return Enlarged(parts[0]).After(dense);
  if (!HasOwnFloatWeights(dense)) return {};

  PointwiseArgs rest = dense;
  Values inputs;
  Values weights;
  Expr offset = 0;
  for (const Value& part : parts) {
    const Value own = Slice(dense.weights, 2, offset, offset + part.dim(-1));
    offset = offset + part.dim(-1);
    const Enlarged enlarged(part);
    if (enlarged.steps.empty()) {
      inputs.push_back(part);
      weights.push_back(own);
      continue;
    }
    PointwiseArgs plain = dense;
    plain.weights = own;
    plain.bias = std::exchange(rest.bias, {});
    plain.residual = {};
    plain.activation = {};
    const Value term = enlarged.After(plain);
    rest.residual = rest.residual ? rest.residual + term : term;
  }
  if (inputs.empty()) {
    return dense.activation.kind == Activation::Kind::kNone
               ? rest.residual
               : Activate(rest.residual, dense.activation);
  }
  rest.weights = Concat(weights, 2);
  return Convolved(rest, Concat(inputs, -1));
}

}  // namespace

void MultiplySmallImages(Graph& graph) {
  if (!graph.MayCall({native::kResize, native::kAveragePool}) || graph.swappable_weights) return;
  Rewrite(graph, [](const Node& node) {
    if (const auto pool = Match(node, native::kAveragePool)) return PoolFirst(*pool);
    const auto dense = Match(node, native::kConvolution);
    return dense && IsPointwise(*dense) ? MultiplyFirst(*dense) : Value();
  });
}

}  // namespace pteron::converter
