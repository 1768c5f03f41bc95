#include "converter/import/pt2/inputs.h"

#include "converter/graph/input_options.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/import/pt2/formula.h"
#include "shape/expr_text.h"

namespace pteron::converter::pt2 {
namespace {

using Kind = Operand::Kind;
using shape::Range;

struct Input {
  size_t position;
  std::string name;
  TensorMeta meta;  // a number is a tensor of rank 0
  bool is_number = false;
};

std::string DimName(const Input& input, size_t axis) { return Text(input.name, "_dim", axis); }

// factor * symbol + offset, as PyTorch's derived dimensions are.
struct LinearSize {
  // The symbol is empty for any other formula.
  explicit LinearSize(std::string_view formula) {
    bool has_one = true;
    const auto at = [&](int64_t value) {
      return Evaluate(formula, [&](const std::string& name) {
        has_one = has_one && (symbol.empty() || symbol == name);
        symbol = name;
        return value;
      });
    };
    constexpr int64_t kFar = 1009;
    offset = at(0);
    factor = at(1) - offset;
    if (at(kFar) != factor * kFar + offset || !has_one || !factor.is_constant() ||
        factor.offset() <= 0)
      symbol.clear();
  }

  std::string symbol;
  Expr factor;
  Expr offset;
};

class Declarations {
 public:
  Declarations(const ConvertOptions& options, Graph& graph, Sizes& sizes)
      : options_(options), graph_(graph), sizes_(sizes) {}

  // A given size also holds wherever else the archive has the same formula.
  void ApplyOptions(const Input& input) {
    const std::optional<Ints> given = GivenShape(options_, input.name);
    const std::vector<Size>& declared = input.meta.sizes;
    bool fits = !given || given->size() == declared.size();
    std::vector<std::string> names;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const Size& size = declared[axis];
      names.push_back(size.formula.empty() ? Text(size.example) : Printable(DimName(input, axis)));
      if (given && fits && size.formula.empty()) fits = (*given)[axis] == size.example;
      if (size.formula.empty()) continue;
      Range& range = ranges_.try_emplace(size.formula, ExportedRange(size.formula)).first->second;
      const auto narrow = [&](DimRange wanted) {
        PTERON_EXPECT(
            wanted.min <= wanted.max && wanted.max >= range.min && wanted.max <= range.max,
            Quoted(DimName(input, axis)), " cannot range from ", wanted.min, " to ", wanted.max,
            "; the export and the other options allow ", range.min, " to ", range.max);
        range = {std::max(range.min, wanted.min), wanted.max};
      };
      for (const std::string& name : {DimName(input, axis), std::string(SymbolOf(size.formula))}) {
        if (options_.dims.contains(name)) narrow(options_.dims.at(name));
      }
      if (given && fits) narrow({(*given)[axis], (*given)[axis]});
    }
    PTERON_EXPECT(fits, "the shape ", *given, " does not fit the model's [", Join(names), "]");
  }

  Value Declare(const Input& input) {
    if (IsComplex(input.meta.dtype))
      Refuse("it is complex; export the model with torch.view_as_real of it");
    Dims dims;
    std::vector<int> binding;
    for (const Size& size : input.meta.sizes) {
      const std::string name = DimName(input, dims.size());
      const Range range =
          size.formula.empty() ? Range{size.example, size.example} : ranges_[size.formula];
      const auto [entry, is_new] = symbols_.try_emplace(size.formula);
      if (is_new && !range.is_point()) {
        entry->second = graph_.NewSymbol(name, range);
        binding.push_back(static_cast<int>(dims.size()));
      }
      dims.push_back(range.is_point() ? range.min : entry->second);
      sizes_.Define(name, dims.back());
      sizes_.Define(SymbolOf(size.formula), dims.back());
    }
    if (const auto given = options_.constants.find(input.name); given != options_.constants.end())
      return GivenConstant(graph_, given->second, input.meta.dtype);
    const Value value = graph_.main.inputs.emplace_back(graph_.NewValue({input.meta.dtype, dims}));
    value->name = input.name;
    value->binding_dims = binding;
    return value;
  }

  // A size that is a formula has got a symbol of its own, which must agree with that.
  Value WithDerivedSizes(const Input& input, Value value) {
    Dims dims = value.dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const Size& size = input.meta.sizes[axis];
      if (size.formula.empty() || !SymbolOf(size.formula).empty()) continue;
      const LinearSize line(size.formula);
      sizes_.Define(line.symbol, FloorDiv(dims[axis] - line.offset, line.factor));
      const Expr derived = sizes_.Of(size);
      if (!derived.is_defined()) continue;
      // The view below is planned before any check runs, so its place tells the cause too.
      graph_.origin = Text("exported for ", DimName(input, axis), " = ", shape::ToString(derived));
      Demand(IsEqual(dims[axis], derived), "the model was " + graph_.origin);
      if (!dims[axis].is_constant()) dims[axis] = derived;
    }
    return View(value, dims);
  }

  void ApplyGuard(const std::string& guard) {
    Expr holds = Expr::Undefined();
    const absl::Status status = Catch([&] {
      holds = EvaluateGuard(guard, [&](const std::string& name) { return sizes_.Find(name); });
    });
    if (status.ok() && holds.is_defined())
      return Demand(holds, "the model was exported only for sizes with " + guard);
    // Our tensors are dense, and the graph does not depend on how the example lay.
    if (guard.find("stride(") == std::string::npos &&
        guard.find("storage_offset(") == std::string::npos)
      graph_.warnings.push_back(
          Text("the export assumes ", Quoted(guard), ", which is not checked"));
  }

 private:
  // PyTorch gives a least size of 2 where it means 0.
  Range ExportedRange(const std::string& formula) const {
    const LinearSize line(formula);
    if (line.symbol.empty()) return kSizeRange;
    Range range = sizes_.RangeOf(line.symbol);
    if (range.min <= 2) range.min = 0;
    range = range * line.factor.range() + line.offset.range();
    PTERON_EXPECT(range.max >= 0 && range.min <= kLargestDim, "a size cannot range from ",
                  range.min, " to ", range.max);
    return {std::max<int64_t>(range.min, 0), std::min(range.max, kLargestDim)};
  }

  void Demand(Expr holds, const std::string& message) {
    PTERON_EXPECT(holds != 0, Printable(message));
    if (!holds.is_constant()) Require(IntegerScalar(graph_, holds), message);
  }

  const ConvertOptions& options_;
  Graph& graph_;
  Sizes& sizes_;
  // By formula.
  std::map<std::string, Range> ranges_;
  std::map<std::string, Expr> symbols_;
};

std::vector<Input> UserInputs(const Program& program) {
  std::vector<Input> inputs;
  for (size_t i = 0; i < program.main.inputs.size(); ++i) {
    const Operand& input = program.main.inputs[i];
    if (program.input_roles[i].kind != Role::Kind::kUser) continue;
    if (input.kind == Kind::kSymbol) {
      if (!program.main.formulas.contains(input.text))
        Refuse("input ", Quoted(input.text), ": of Python's numbers, only an int may vary");
      inputs.push_back({i, input.text, {DType::kInt64}, true});
    }
    if (input.kind != Kind::kTensor) continue;
    const auto meta = program.main.tensors.find(input.text);
    PTERON_EXPECT(meta != program.main.tensors.end(), "input ", Quoted(input.text), " has no type");
    inputs.push_back({i, input.text, meta->second});
  }
  return inputs;
}

void CheckOptions(const std::vector<Input>& inputs, const ConvertOptions& options) {
  HashSet<std::string> names;
  HashSet<std::string> dims;
  for (const Input& input : inputs) {
    PTERON_EXPECT(names.insert(input.name).second, "two inputs are named ", Quoted(input.name));
    for (size_t axis = 0; axis < input.meta.sizes.size(); ++axis) {
      const std::string& formula = input.meta.sizes[axis].formula;
      if (!formula.empty()) dims.insert(DimName(input, axis));
      if (const std::string symbol(SymbolOf(formula)); options.dims.contains(symbol))
        dims.insert(symbol);
    }
  }
  CheckInputOptions(options, names, dims);
}

}  // namespace

Values DeclareInputs(const Program& program, const ConvertOptions& options, Graph& graph,
                     Sizes& sizes) {
  const std::vector<Input> inputs = UserInputs(program);
  CheckOptions(inputs, options);
  Declarations declarations(options, graph, sizes);
  Values values(program.main.inputs.size());
  const auto for_each = [&](absl::FunctionRef<void(const Input&, Value&)> step) {
    for (const Input& input : inputs) {
      graph.origin = input.name;
      Check(At("input " + Quoted(input.name), Catch([&] { step(input, values[input.position]); })));
    }
  };
  for_each([&](const Input& input, Value& /*value*/) { declarations.ApplyOptions(input); });
  for_each([&](const Input& input, Value& value) { value = declarations.Declare(input); });
  for_each([&](const Input& input, Value& value) {
    if (!input.is_number) return;
    const std::string_view symbol = SymbolOf(program.main.formulas.at(input.name));
    Range range = sizes.RangeOf(symbol);
    if (range.min <= 2) range.min = std::min<int64_t>(range.min, 0);
    const Expr number = ReadScalar(value, range);
    sizes.Define(symbol, number);
    sizes.Define(input.name, number);
    value = IntegerScalar(graph, number);
  });
  for_each([&](const Input& input, Value& value) {
    value = declarations.WithDerivedSizes(input, value);
  });
  graph.origin = "guard";
  for (const std::string& guard : program.guards) declarations.ApplyGuard(guard);
  return values;
}

}  // namespace pteron::converter::pt2
