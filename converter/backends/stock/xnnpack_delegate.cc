// Numbers the values of a delegate, gives them their types, and stores the weights.
#include "converter/backends/stock/xnnpack_delegate.h"

#include <map>

#include "base/hash.h"
#include "converter/backends/stock/xnnpack_nodes.h"
#include "converter/core/error.h"
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/nibbles.h"
#include "converter/graph/recipe.h"
#include "serializer/xnnpack_writer.h"

namespace pteron::converter {
namespace {

using xnnpack::Datatype;
using xnnpack::kNoValue;
using xnnpack::Op;

// Below this, a segment and a key of its own take more room than a second copy.
constexpr uint64_t kLeastShared = 256;

// XNNPACK's weights cache takes equal keys for equal weights, in all the programs of a process.
std::string KeyOfContents(const Rope& bytes) {
  Hasher hasher;
  Check(bytes.ForEachBlock(1 << 20, [&](Bytes block) {
    hasher.Update(block);
    return absl::OkStatus();
  }));
  return Text("weight_", bytes.size(), "_", hasher.Digest());
}

class DelegateMaker {
 public:
  DelegateMaker(const StaticGrids& grids, Output& output, WidenedWeights& widened)
      : grids_(grids), output_(output), widened_(widened) {}

  void Add(const Node& node) {
    Translation translation = Translate(node);
    const Value result = node.outputs[0];
    if (node.Is(native::kRoundToGrid)) return AddRounding(node.input(0), result);
    if (const auto product = MatchPart<native::Product>(node))
      return AddProduct(*product, translation);
    for (const Value& input : translation.inputs)
      translation.node.inputs.push_back(IsBytes(result) ? BytesOf(input) : FloatsOf(input));
    Append(translation.node, NewResult(result));
  }

  XnnpackDelegate Finish(std::span<const Node* const> nodes, const HashSet<int64_t>& escaping) {
    for (const Node* node : nodes) {
      if (!escaping.contains(node->outputs[0]->id)) continue;
      const uint32_t id = FloatsOf(node->outputs[0]);
      graph_.values[id].is_output = true;
      graph_.values[id].argument =
          static_cast<uint32_t>(delegate_.inputs.size() + delegate_.outputs.size());
      delegate_.outputs.push_back(node->outputs[0]);
    }
    delegate_.blob = Check(SerializeXnnpackBlob(graph_, constants_));
    return std::move(delegate_);
  }

 private:
  bool IsBytes(Value value) const { return grids_.contains(value->id); }

  uint32_t Append(xnnpack::Node node, uint32_t result) {
    node.outputs = {result};
    graph_.nodes.push_back(std::move(node));
    return result;
  }
  uint32_t Convert(uint32_t from, uint32_t to) {
    return Append({.op = Op::kConvert, .inputs = {from}}, to);
  }

  uint32_t NewValue(Value like, Datatype datatype = Datatype::kFloat32,
                    const xnnpack::Quantization& quantization = {}) {
    xnnpack::Value& added =
        graph_.values.emplace_back(xnnpack::Value{.id = static_cast<uint32_t>(graph_.values.size()),
                                                  .datatype = datatype,
                                                  .quantization = quantization});
    for (const Expr& dim : like.dims()) added.dims.push_back(dim.range().max);
    if (added.dims.empty()) added.dims = {1};
    return added.id;
  }

  uint32_t NewResult(Value value) {
    if (!IsBytes(value)) return floats_[value->id] = NewValue(value);
    const StaticGrid grid = grids_.at(value->id);
    return bytes_[value->id] = NewValue(value, Datatype::kInt8,
                                        {.scales = {grid.scale}, .zero_point = grid.zero_point});
  }

  // The stock runtime frees a blob once its weights are packed, so any other constant is an input.
  uint32_t FloatsOf(Value value) {
    if (const auto known = floats_.find(value->id); known != floats_.end()) return known->second;
    const uint32_t id = floats_[value->id] = NewValue(value);
    if (bytes_.contains(value->id)) return Convert(bytes_.at(value->id), id);
    graph_.values[id].is_input = true;
    graph_.values[id].argument = static_cast<uint32_t>(delegate_.inputs.size());
    delegate_.inputs.push_back(value);
    return id;
  }

  uint32_t BytesOf(Value value) {
    if (const auto known = bytes_.find(value->id); known != bytes_.end()) return known->second;
    const uint32_t floats = FloatsOf(value);
    return Convert(floats, NewResult(value));
  }

  void AddRounding(Value x, Value result) {
    if (bytes_.contains(x->id) && grids_.at(x->id) == grids_.at(result->id)) {
      const uint32_t same = bytes_.at(x->id);
      bytes_[result->id] = same;
      return;
    }
    const uint32_t floats = FloatsOf(x);
    Convert(floats, NewResult(result));
  }

  // Leaves the bytes in `in_blob` unless they go to the data file, or other methods may have them.
  xnnpack::Constant Store(Value value, const Ints& sizes, Rope& in_blob) {
    const Rope bytes = ToRope(value->constant);
    xnnpack::Constant constant{.size = bytes.size()};
    if (output_.has_data_file() && !value->sources.empty()) {
      constant.key = output_.UniqueKey(KeyOf(value, false), RecipeTextOf(value));
      output_.StoreNamed(*constant.key, schema::TensorType::RowMajor(value.dtype(), sizes), bytes);
    } else if (output_.shares_weights && !output_.has_data_file() && bytes.size() >= kLeastShared) {
      constant.key = output_.UniqueKey(KeyOfContents(bytes));
      output_.StoreNamed(*constant.key, std::nullopt, bytes);
    } else {
      in_blob = bytes;
    }
    return constant;
  }

  // Stores `weight` once for each type and shape, as `elements`, with `scales` if it has any.
  uint32_t WeightOf(Value weight, xnnpack::Value form, Value elements, Value scales = {}) {
    form.id = static_cast<uint32_t>(graph_.values.size());
    const auto [entry, is_new] =
        weights_.try_emplace({weight->id, form.datatype, form.dims}, form.id);
    if (!is_new) return entry->second;
    const Ints own_sizes = Fixed(elements.dims());
    form.constant = Store(elements, StorageOf(form.datatype) ? form.dims : own_sizes,
                          constants_[form.id].elements);
    if (scales) {
      form.quantization.stored_scales =
          Store(scales, {Fixed(scales.element_count())}, constants_[form.id].scales);
    }
    graph_.values.push_back(std::move(form));
    return entry->second;
  }

  uint32_t FloatBias(Value bias) {
    return bias ? WeightOf(bias, {.dims = Fixed(bias.dims())}, bias) : kNoValue;
  }

  uint32_t IntegerBias(Value bias, Value scales) {
    if (!bias) return kNoValue;
    const Value steps = Cast(Round(bias / scales), DType::kInt32);
    return WeightOf(steps,
                    {.datatype = Datatype::kInt32PerChannel,
                     .dims = Fixed(bias.dims()),
                     .quantization = {.axis = 0}},
                    steps, scales);
  }

  uint32_t IntegerFilter(Value weights, const SymmetricWeights& integers, bool as_nibbles,
                         const Translation& translation) {
    xnnpack::Value form{.datatype = Datatype::kInt8PerChannel,
                        .dims = translation.weight_sizes,
                        .quantization = {.axis = translation.node.op == Op::kDepthwiseConv ? 3 : 0,
                                         .group_size = static_cast<int32_t>(integers.group)}};
    ConstantPtr elements = integers.elements->constant;
    if (as_nibbles) {
      form.datatype = integers.group == 0 ? Datatype::kInt4PerChannel : Datatype::kInt4PerGroup;
      elements = PackedNibbles(elements, NibbleOrder::kLowFirst);
    }
    const Value scales =
        Cast(integers.scales, integers.group == 0 ? DType::kFloat32 : DType::kBFloat16);
    return WeightOf(weights, form, StoredPart(weights, elements, DatatypeName(form.datatype)),
                    StoredPart(weights, scales->constant, "scales"));
  }

  // Fails with the reason why the weights have to be widened, and then adds nothing.
  absl::Status AddIntegerProduct(const Matched<native::Product>& product,
                                 Translation& translation) {
    PTERON_ASSIGN_OR_RETURN(const SymmetricWeights integers, SymmetricWeightsOf(product));
    xnnpack::Node& node = translation.node;
    const Value x = product.input;
    const Value result = product.node->outputs[0];
    const bool is_linear = node.op == Op::kFullyConnected;
    const auto filter = [&] {
      const bool as_nibbles = integers.bits == 4 && is_linear && !IsBytes(result);
      return IntegerFilter(product.weights, integers, as_nibbles, translation);
    };
    // Without a fixed grid for its result, a product has to choose the grid of its input.
    if (IsBytes(result)) {
      node.inputs = {BytesOf(x), filter(),
                     IntegerBias(product.bias, BiasScales(integers.scales, grids_.at(x->id)))};
    } else if (EncodingOf(product.weights)->allows_integer_inputs &&
               node.op != Op::kDepthwiseConv) {
      const uint32_t floats = FloatsOf(x);
      const uint32_t bytes = NewValue(x, Datatype::kInt8Dynamic, {.inner_rank = is_linear ? 1 : 3});
      node.inputs = {Convert(floats, bytes), filter(), FloatBias(product.bias)};
    } else if (is_linear && integers.group == 0) {
      node.inputs = {FloatsOf(x), filter(), kNoValue};
      // With a float32 input, XNNPACK would scale the bias too.
      if (product.bias) {
        const uint32_t sums = Append(node, NewValue(result));
        node = {.op = Op::kAdd, .inputs = {sums, FloatsOf(product.bias)}};
      }
    } else {
      if (node.op == Op::kDepthwiseConv)
        return Unsupported("XNNPACK's depthwise ones need fixed scales before and after them");
      return Unsupported("XNNPACK takes them only with an input that may be rounded to 8 bits");
    }
    return absl::OkStatus();
  }

  void AddProduct(const Matched<native::Product>& product, Translation& translation) {
    const Value weights = product.weights;
    const Encoding* const encoding = EncodingOf(weights);
    absl::Status kept = Unsupported("XNNPACK has no type for them");
    if (encoding != nullptr && encoding->is_integer())
      kept = AddIntegerProduct(product, translation);
    if (!kept.ok()) {
      const bool is_half = encoding != nullptr && encoding->elements->dtype() == DType::kFloat16;
      if (!is_half) widened_.Add(weights, MessageOf(kept));
      translation.node.inputs = {
          FloatsOf(product.input),
          WeightOf(weights,
                   {.datatype = is_half ? Datatype::kFloat16 : Datatype::kFloat32,
                    .dims = translation.weight_sizes},
                   is_half ? StoredPart(weights, encoding->elements, "float16") : weights),
          FloatBias(product.bias)};
    }
    Append(translation.node, NewResult(product.node->outputs[0]));
  }

  const StaticGrids& grids_;
  Output& output_;
  WidenedWeights& widened_;
  xnnpack::Graph graph_;
  std::map<uint32_t, XnnpackBytes> constants_;
  // XNNPACK's ids, by ours. A value may have both forms.
  HashMap<int64_t, uint32_t> floats_;
  HashMap<int64_t, uint32_t> bytes_;
  std::map<std::tuple<int64_t, Datatype, Ints>, uint32_t> weights_;
  XnnpackDelegate delegate_;
};

}  // namespace

size_t XnnpackArgumentCount(std::span<const Node* const> nodes, const HashSet<int64_t>& escaping) {
  HashSet<int64_t> known;
  size_t count = 0;
  for (const Node* node : nodes) {
    Translation translation = Translate(*node);
    if (!translation.weight_sizes.empty()) {
      // Its bias may become an input.
      count += EncodingOf(translation.inputs[1]) != nullptr ? 1 : 0;
      translation.inputs.resize(1);
    }
    for (const Value& input : translation.inputs) count += known.insert(input->id).second ? 1 : 0;
    known.insert(node->outputs[0]->id);
    count += escaping.count(node->outputs[0]->id);
  }
  return count;
}

XnnpackDelegate MakeXnnpackDelegate(std::span<const Node* const> nodes,
                                    const HashSet<int64_t>& escaping, const StaticGrids& grids,
                                    Output& output, WidenedWeights& widened) {
  DelegateMaker maker(grids, output, widened);
  for (const Node* node : nodes) maker.Add(*node);
  return maker.Finish(nodes, escaping);
}

}  // namespace pteron::converter
