// A detector ends in convolutions of one image with a few outputs each, which leave most lanes of a
// vector idle. Those that fit one panel become one convolution, and slices of its result. If each
// is followed by a depthwise one, those are merged too.
#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"
#include "kernels/simd/simd.h"

namespace pteron::converter {
namespace {

using kernels::simd::kPanelWidth;

// A shorter sum costs no more than its slice would.
constexpr int64_t kLeastDepthToMerge = 32;

// What the two kinds of convolution have in common.
struct HeadLayer {
  const Node* node;
  Value weights;
  Value bias;
  Activation activation;
  Ints window;  // kernel, strides, pads and dilations
};

struct Head {
  HeadLayer product;
  std::optional<HeadLayer> filter;

  const HeadLayer& last() const { return filter ? *filter : product; }
  int64_t outputs() const { return Fixed(product.weights.dim(1)); }
};

struct Siblings {
  std::vector<Head> heads;
  int64_t outputs = 0;
  Value merged;
};

template <typename S>
std::optional<HeadLayer> LayerOf(const Matched<S>& call) {
  const std::optional<Ints> window =
      AsInts(Joined({call.kernel, call.strides, call.pads, call.dilations}));
  if (!window || call.residual || !call.weights.is_constant() ||
      EncodingOf(call.weights) != nullptr || (call.bias && !call.bias.is_constant()))
    return std::nullopt;
  return HeadLayer{call.node, call.weights, call.bias, call.activation, *window};
}

std::optional<HeadLayer> UngroupedLayerOf(const Node& node) {
  const auto call = Match(node, native::kConvolution);
  return call && !call->transposed && call->weights.dim(0) == 1 ? LayerOf(*call) : std::nullopt;
}

// That of a single channel is a plain convolution.
std::optional<HeadLayer> FilterOf(const Node& node) {
  if (const auto call = Match(node, native::kDepthwiseConvolution)) return LayerOf(*call);
  const std::optional<HeadLayer> layer = UngroupedLayerOf(node);
  return layer && node.input(0).dim(-1) == 1 && node.outputs[0].dim(-1) == 1 ? layer : std::nullopt;
}

std::vector<Head> HeadsOf(const Block& block) {
  std::vector<Head> heads;
  std::unordered_map<const Node*, size_t> places;
  for (const Node* node : block.nodes) {
    const std::optional<HeadLayer> filter = FilterOf(*node);
    const auto before = filter ? places.find(node->input(0)->producer) : places.end();
    if (before != places.end() && node->input(0)->uses == 1 &&
        heads[before->second].product.activation.kind == Activation::Kind::kNone) {
      heads[before->second].filter = filter;
    } else if (const std::optional<HeadLayer> layer = UngroupedLayerOf(*node)) {
      const int64_t outputs = Fixed(layer->weights.dim(1));
      if (outputs == 0 || outputs >= kPanelWidth ||
          Fixed(layer->weights.dim(2)) < kLeastDepthToMerge)
        continue;
      places[node] = heads.size();
      heads.push_back({*layer});
    }
  }
  return heads;
}

// About how many outputs could be had in the same time.
int64_t PaddedOutputs(int64_t outputs) { return outputs <= 2 ? 4 : (outputs <= 8 ? 8 : 16); }

std::vector<Siblings> SiblingsOf(const Block& block) {
  std::vector<Siblings> all;
  std::map<std::tuple<int64_t, Ints, Ints>, size_t> latest;
  for (const Head& head : HeadsOf(block)) {
    const std::tuple key{head.product.node->input(0)->id, head.product.window,
                         head.filter ? head.filter->window : Ints()};
    size_t& place = latest.try_emplace(key, all.size()).first->second;
    if (place < all.size() && all[place].outputs + head.outputs() > kPanelWidth) place = all.size();
    if (place == all.size()) all.emplace_back();
    all[place].heads.push_back(head);
    all[place].outputs += head.outputs();
  }
  std::erase_if(all, [](const Siblings& siblings) {
    int64_t apart = 0;
    for (const Head& head : siblings.heads) apart += PaddedOutputs(head.outputs());
    return apart <= PaddedOutputs(siblings.outputs);
  });
  return all;
}

// Otherwise each slice gets its own.
bool ShareActivation(const Siblings& siblings) {
  return std::ranges::all_of(siblings.heads, [&](const Head& head) {
    return Argument(head.last().activation) == Argument(siblings.heads[0].last().activation);
  });
}

Value BiasOf(const HeadLayer& layer, Expr outputs) {
  return layer.bias ? layer.bias : Expand(ScalarLike(layer.weights, 0), {outputs});
}

Type WithOutputs(const Node& node, int64_t outputs) {
  Type type = node.outputs[0]->type;
  type.dims.back() = outputs;
  return type;
}

// `like` is of a head that the rewrite has reached, and so has its present input.
Value MergeProducts(const Siblings& siblings, const HeadLayer& like) {
  Values weights;
  Values biases;
  for (const Head& head : siblings.heads) {
    weights.push_back(head.product.weights);
    biases.push_back(BiasOf(head.product, head.outputs()));
  }
  Args<native::Convolution> merged = *Match(*like.node, native::kConvolution);
  merged.weights = Concat(weights, 1);
  merged.bias = Concat(biases, 0);
  if (!ShareActivation(siblings)) merged.activation = {};
  return Emit(native::kConvolution, merged, WithOutputs(*like.node, siblings.outputs));
}

Value MergeFilters(const Siblings& siblings, const HeadLayer& like, Value input) {
  const Dims window(like.window.begin(), like.window.end());
  const int64_t axes = input.rank() - 2;
  const Dims kernel = Part(window, 0, axes);
  Values weights;
  Values biases;
  for (const Head& head : siblings.heads) {
    weights.push_back(View(head.last().weights, {shape::ProductOf(kernel), head.outputs()}));
    biases.push_back(BiasOf(head.last(), head.outputs()));
  }
  return Emit(native::kDepthwiseConvolution,
              {.input = input,
               .weights = Concat(weights, 1),
               .bias = Concat(biases, 0),
               .activation = ShareActivation(siblings) ? like.activation : Activation(),
               .kernel = kernel,
               .strides = Part(window, axes, 2 * axes),
               .pads = Part(window, 2 * axes, 4 * axes),
               .dilations = Part(window, 4 * axes, 5 * axes)},
              WithOutputs(*like.node, siblings.outputs));
}

Value ResultOf(Siblings& siblings, const Node& last) {
  int64_t offset = 0;
  auto head = siblings.heads.begin();
  for (; head->last().node != &last; ++head) offset += head->outputs();
  if (!siblings.merged) {
    siblings.merged = MergeProducts(siblings, head->product);
    if (head->filter) siblings.merged = MergeFilters(siblings, head->last(), siblings.merged);
  }
  const Value own = Slice(siblings.merged, -1, offset, offset + head->outputs());
  const Activation activation = head->last().activation;
  return ShareActivation(siblings) || activation.kind == Activation::Kind::kNone
             ? own
             : Activate(own, activation);
}

}  // namespace

void MergeNarrowHeads(Graph& graph) {
  if (!graph.MayCall({native::kConvolution}) || graph.swappable_weights) return;
  RemoveDeadNodes(graph);
  std::vector<Siblings> all = SiblingsOf(graph.main);
  std::unordered_map<const Node*, Siblings*> ends;
  for (Siblings& siblings : all) {
    for (const Head& head : siblings.heads) ends[head.last().node] = &siblings;
  }
  Rewrite(graph, [&](const Node& node) {
    const auto found = ends.find(&node);
    return found == ends.end() ? Value() : ResultOf(*found->second, node);
  });
}

}  // namespace pteron::converter
