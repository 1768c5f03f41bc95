#include "converter/import/onnx/inputs.h"

#include "converter/graph/input_options.h"
#include "shape/pool.h"

namespace pteron::converter::onnx {
namespace {

// Exporters write these for "any size". Two of them are not the same size.
bool IsAnonymous(Name name) {
  return name.empty() || name == "?" || name == "None" || name == "none" || name == "-1" ||
         name == "unk" || name == "*";
}

std::string PositionalName(const ValueInfoProto& input, size_t axis) {
  return Text(input.name, "_dim", axis);
}

std::string ModelsName(const ValueInfoProto& input, size_t axis) {
  const Name name = input.shape && axis < input.shape->size() ? (*input.shape)[axis].name : Name();
  return IsAnonymous(name) ? PositionalName(input, axis) : std::string(name);
}

class Declarations {
 public:
  Declarations(const ConvertOptions& options, Graph& graph,
               absl::FunctionRef<size_t(size_t)> group_of)
      : options_(options),
        graph_(graph),
        group_of_(group_of),
        ranges_(options.dims.begin(), options.dims.end()) {}

  // A given shape also fixes the same dimensions of the other inputs.
  void ApplyShape(const ValueInfoProto& input) {
    const std::optional<Ints> given = GivenShape(options_, std::string(input.name));
    if (!given || !input.shape) return;
    bool fits = given->size() == input.shape->size();
    std::vector<std::string> declared;
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      const int64_t fixed = (*input.shape)[axis].value;
      declared.push_back(fixed >= 0 ? Text(fixed) : Printable(DimName(input, axis)));
      fits = fits && (fixed < 0 || fixed == (*given)[axis]);
    }
    PTERON_EXPECT(fits, "the shape ", *given, " does not fit the model's [", Join(declared), "]");
    for (size_t axis = 0; axis < given->size(); ++axis) {
      if ((*input.shape)[axis].value >= 0) continue;
      const int64_t size = (*given)[axis];
      DimRange& range =
          ranges_.try_emplace(DimName(input, axis), DimRange{size, size}).first->second;
      PTERON_EXPECT(size >= range.min && size <= range.max, "the shape ", *given, " gives ",
                    Quoted(DimName(input, axis)), " the size ", size,
                    ", which contradicts another option");
      range = {size, size};
    }
  }

  Value Declare(const ValueInfoProto& input) {
    if (!input.is_tensor)
      Refuse("it is not a tensor; sequences, maps and optionals are not supported");
    const DType dtype = ToDType(input.data_type);
    if (const auto given = options_.constants.find(std::string(input.name));
        given != options_.constants.end()) {
      return GivenConstant(graph_, given->second, dtype);
    }
    Dims dims;
    std::vector<int> binding;
    if (const std::optional<Ints> given = GivenShape(options_, std::string(input.name))) {
      dims.assign(given->begin(), given->end());
    } else {
      if (!input.shape)
        Refuse("the model does not give its rank; give its shape with --shape ",
               Printable(input.name), "=...");
      for (const ValueInfoProto::Dim& dim : *input.shape) {
        dims.push_back(dim.value >= 0 ? dim.value
                                      : FreeDim(DimName(input, dims.size()),
                                                static_cast<int>(dims.size()), binding));
      }
    }
    const Value value = graph_.main.inputs.emplace_back(graph_.NewValue({dtype, dims}));
    value->binding_dims = binding;
    return value;
  }

  Value DeclareState(const ValueInfoProto& input, std::span<const StateSize> sizes,
                     const Scope& scope) {
    Dims dims;
    std::vector<int> binding;
    for (const StateSize& size : sizes) {
      if (size.kind != StateSize::Kind::kOwn) {
        dims.push_back(size.kind == StateSize::Kind::kFixed
                           ? size.range.min
                           : scope.values.at(size.name).dims()[size.axis]);
        continue;
      }
      const auto [symbol, is_new] =
          state_symbols_.try_emplace({size.name, size.range.min, size.range.max});
      if (is_new) {
        symbol->second = graph_.NewSymbol(size.name, size.range);
        binding.push_back(static_cast<int>(dims.size()));
      }
      dims.push_back(symbol->second);
    }
    const Value value =
        graph_.main.inputs.emplace_back(graph_.NewValue({ToDType(input.data_type), dims}));
    value->binding_dims = binding;
    return value;
  }

 private:
  std::string DimName(const ValueInfoProto& input, size_t axis) const {
    return onnx::DimName(input, axis, options_);
  }

  // The first input that has a symbol gives it its value.
  Expr FreeDim(const std::string& name, int axis, std::vector<int>& binding) {
    const DimRange range = ranges_.try_emplace(name, DimRange{0, kLargestDim}).first->second;
    PTERON_EXPECT(range.min >= 0 && range.min <= range.max && range.max <= kLargestDim,
                  Quoted(name), " cannot range from ", range.min, " to ", range.max,
                  "; sizes go from 0 to ", kLargestDim);
    if (range.min == range.max) return range.min;
    const auto [symbol, is_new] = symbols_.try_emplace({name, group_of_(free_sizes_++)});
    if (is_new) {
      const shape::Atom* namesake = SoleAtom(graph_.pool().FindSymbol(name));
      symbol->second = namesake != nullptr ? graph_.pool().NewNamesake(*namesake)
                                           : graph_.NewSymbol(name, {range.min, range.max});
      binding.push_back(axis);
    }
    return symbol->second;
  }

  const ConvertOptions& options_;
  Graph& graph_;
  absl::FunctionRef<size_t(size_t)> group_of_;
  size_t free_sizes_ = 0;
  HashMap<std::string, DimRange> ranges_;
  HashMap<std::pair<std::string, size_t>, Expr> symbols_;
  std::map<std::tuple<std::string, int64_t, int64_t>, Expr> state_symbols_;
};

}  // namespace

std::string DimName(const ValueInfoProto& input, size_t axis, const ConvertOptions& options) {
  std::string positional = PositionalName(input, axis);
  return options.dims.contains(positional) ? positional : ModelsName(input, axis);
}

std::set<std::string> FreeDimNames(const ValueInfoProto& input) {
  std::set<std::string> names;
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    if ((*input.shape)[axis].value < 0)
      names.insert({ModelsName(input, axis), PositionalName(input, axis)});
  }
  return names;
}

void DeclareInputs(const GraphProto& proto, const ConvertOptions& options,
                   std::span<const StatePair> states, Graph& graph, Scope& scope,
                   absl::FunctionRef<size_t(size_t)> group_of, Obstacles* obstacles) {
  Obstacles own;
  Obstacles& found = obstacles != nullptr ? *obstacles : own;
  // Older exporters list the weights among the inputs. They stay weights unless given a new value.
  HashSet<Name> weights;
  for (const TensorProto& tensor : proto.initializers) weights.insert(tensor.name);
  std::vector<const ValueInfoProto*> inputs;
  HashSet<std::string> input_names;
  HashSet<std::string> dim_names;
  for (const ValueInfoProto& input : proto.inputs) {
    if (weights.contains(input.name) && !options.constants.contains(std::string(input.name)))
      continue;
    PTERON_EXPECT(input_names.emplace(input.name).second, "two inputs are named ",
                  Quoted(input.name));
    inputs.push_back(&input);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].value >= 0) continue;
      dim_names.insert(ModelsName(input, axis));
      if (options.dims.contains(PositionalName(input, axis)))
        dim_names.insert(PositionalName(input, axis));
    }
  }
  found.Try("", [&] { CheckInputOptions(options, input_names, dim_names); });

  Declarations declarations(options, graph, group_of);
  for (const ValueInfoProto* input : inputs)
    found.Try("input " + Quoted(input->name), [&] { declarations.ApplyShape(*input); });
  const auto declare = [&](const ValueInfoProto& input, const StatePair* state) {
    found.Try("input " + Quoted(input.name), [&] {
      const Value value = state != nullptr && state->sizes
                              ? declarations.DeclareState(input, *state->sizes, scope)
                              : declarations.Declare(input);
      (scope.values[input.name] = value)->name = input.name;
      if (state != nullptr) scope.states.push_back(value);
    });
  };
  HashSet<const ValueInfoProto*> kept;
  for (const StatePair& state : states) kept.insert(state.input);
  for (const ValueInfoProto* input : inputs) {
    if (!kept.contains(input)) declare(*input, nullptr);
  }
  // A state's sizes may be those of an input that has failed.
  for (const StatePair& state : states) {
    if (!state.sizes || found.empty()) declare(*state.input, &state);
  }
  Check(own.status());
}

}  // namespace pteron::converter::onnx
