#include "converter/import/onnx/state_sizes.h"

#include "converter/core/hash_tables.h"
#include "converter/import/onnx/inputs.h"
#include "shape/compile.h"
#include "shape/pool.h"

namespace pteron::converter::onnx {
namespace {

std::vector<const shape::Atom*> SymbolsOf(Expr size) {
  shape::FormulaCompiler compiler;
  compiler.Add(size);
  return compiler.symbols();
}

bool Mentions(Expr size, Expr symbol) {
  return std::ranges::count(SymbolsOf(size), shape::SoleAtom(symbol)) > 0;
}

// A symbol, or several that broadcast together.
bool IsPassedOn(Expr size) {
  const shape::Atom* const atom = shape::SoleAtom(size);
  return atom != nullptr && (atom->operation == shape::Operation::kSymbol ||
                             (atom->operation == shape::Operation::kBroadcast &&
                              std::ranges::all_of(atom->operands, IsPassedOn)));
}

class Inference {
 public:
  Inference(const GraphProto& proto, Graph& trial, size_t state_count, ConvertOptions& options,
            std::vector<std::string>& warnings)
      : proto_(proto), trial_(trial), options_(options), given_(options.dims), warnings_(warnings) {
    const Values& inputs = trial.main.inputs;
    HashSet<std::string> plain;
    for (const Value& input : std::span(inputs).first(inputs.size() - state_count)) {
      plain.insert(input->name);
      for (const int axis : input->binding_dims)
        by_symbol_[shape::SoleAtom(input.dim(axis))] = {StateSize::Kind::kInput, input->name,
                                                        size_t(axis)};
    }
    for (const ValueInfoProto& input : proto.inputs) {
      if (!plain.contains(std::string(input.name)) || !input.shape) continue;
      for (size_t axis = 0; axis < input.shape->size(); ++axis) {
        if ((*input.shape)[axis].value < 0)
          by_name_.try_emplace(DimName(input, axis, options),
                               StateSize{StateSize::Kind::kInput, std::string(input.name), axis});
      }
    }
  }

  std::vector<StateSize> SizesOf(const StatePair& pair, Value state) {
    Values results;
    ForEachAlternative(trial_.main.outputs[pair.output], [&](Value& each) {
      if (!IsPlaceholder(each) && each.rank() == state.rank()) results.push_back(each);
    });
    std::vector<StateSize> sizes;
    for (int axis = 0; axis < state.rank(); ++axis) {
      Dims next;
      for (const Value& result : results) next.push_back(result.dim(axis));
      sizes.push_back(state.dim(axis).is_constant() ? Fixed(state.dim(axis).offset())
                                                    : SizeOf(pair, axis, state.dim(axis), next));
    }
    return sizes;
  }

 private:
  static StateSize Fixed(int64_t size) { return {.range = {size, size}}; }

  // As the model declares the output.
  ValueInfoProto::Dim DeclaredResult(const StatePair& pair, size_t axis) const {
    const ValueInfoProto& output = proto_.outputs[pair.output];
    return output.shape && axis < output.shape->size() ? (*output.shape)[axis]
                                                       : ValueInfoProto::Dim();
  }

  StateSize Growing(const std::string& name, const std::string& result_name) {
    StateSize size{StateSize::Kind::kOwn, name, 0, kSizeRange};
    for (const std::string& each : {name, result_name}) {
      const auto given = given_.find(each);
      if (given == given_.end()) continue;
      size.range.max = std::min(size.range.max, given->second.max);
      if (given->second.min == given->second.max) options_.dims[each].min = 0;
      if (each != name && !by_name_.contains(each)) options_.dims.erase(each);
    }
    PTERON_EXPECT(size.range.max > 0, Quoted(name), " grows, so its bound cannot be 0");
    return size;
  }

  StateSize SizeOf(const StatePair& pair, size_t axis, Expr own, const Dims& next) {
    const std::string name = DimName(*pair.input, axis, options_);
    const auto changes = [&](Expr size) { return Mentions(size, own) && !IsPassedOn(size); };
    if (std::ranges::any_of(next, changes))
      return Growing(name, std::string(DeclaredResult(pair, axis).name));

    const auto given = given_.find(name);
    if (given != given_.end() && given->second.min == given->second.max)
      return Fixed(given->second.min);
    if (!next.empty() && next[0].is_constant() && std::ranges::count(next, next[0]) == ssize(next))
      return Fixed(next[0].offset());
    if (const auto namesake = by_name_.find(name); namesake != by_name_.end())
      return namesake->second;
    for (const Expr& size : next) {
      if (!IsPassedOn(size)) continue;
      for (const shape::Atom* symbol : SymbolsOf(size)) {
        if (const auto input = by_symbol_.find(symbol); input != by_symbol_.end())
          return input->second;
      }
    }
    const auto is_own = [&](Expr size) { return Mentions(size, own); };
    const auto other = std::ranges::find_if_not(next, is_own);
    if (other == next.end() && DeclaredResult(pair, axis).value >= 0)
      return Fixed(DeclaredResult(pair, axis).value);
    if (given != given_.end())
      return {StateSize::Kind::kOwn, name, 0, {given->second.min, given->second.max}};
    if (other != next.end()) return {StateSize::Kind::kOwn, name, 0, kSizeRange};
    if (warned_.insert(name).second) {
      warnings_.push_back(
          Text("nothing gives the size ", Quoted(name), " of state ", Quoted(pair.input->name),
               ", so it starts as 1; to change that, add ", "--dim ", Printable(name), "=N"));
    }
    return {StateSize::Kind::kOwn, name, 0, {1, kLargestDim}};
  }

  const GraphProto& proto_;
  Graph& trial_;
  ConvertOptions& options_;
  const std::map<std::string, DimRange> given_;
  std::vector<std::string>& warnings_;
  // The free sizes of the inputs that are no state.
  HashMap<const shape::Atom*, StateSize> by_symbol_;
  HashMap<std::string, StateSize> by_name_;
  HashSet<std::string> warned_;
};

}  // namespace

void InferStateSizes(const GraphProto& proto, Graph& trial, std::span<StatePair> pairs,
                     ConvertOptions& options, std::vector<std::string>& warnings) {
  Inference inference(proto, trial, pairs.size(), options, warnings);
  const std::span<const Value> states = std::span(trial.main.inputs).last(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i].sizes = inference.SizesOf(pairs[i], states[i]);
}

}  // namespace pteron::converter::onnx
