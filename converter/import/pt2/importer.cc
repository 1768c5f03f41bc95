#include "converter/import/pt2/importer.h"

#include "converter/import/pt2/formula.h"

namespace pteron::converter::pt2 {
namespace {

using Kind = Operand::Kind;

// A loop's body is lowered again whenever a size turns out to vary, and so is each loop within it.
constexpr int kMostWalks = 256;

bool IsComplexTensor(const Scope& scope, const Operand& operand) {
  return operand.kind == Kind::kComplex ||
         (operand.kind == Kind::kTensor && IsComplex(scope.MetaOf(operand).dtype));
}

const Operand* ArgumentNamed(const Statement& statement, std::string_view name) {
  const auto found = std::ranges::find(statement.arguments, name, &NamedOperand::name);
  return found == statement.arguments.end() ? nullptr : &found->operand;
}

// The tensor that a node overwrites, if any.
const Operand* DestinationOf(const Statement& statement, const Target& target) {
  const Operand* const out = target.is_in_place && !statement.arguments.empty()
                                 ? &statement.arguments[0].operand
                                 : ArgumentNamed(statement, "out");
  PTERON_EXPECT(out == nullptr || (out->kind == Kind::kTensor && statement.results.size() == 1),
                "it must write to one tensor");
  return out;
}

bool GivesView(const Scope& scope, const Statement& statement, const Target& target,
               const TensorMeta& result) {
  if (target.is_copy || target.row->use < Use::kViews) return false;
  if (statement.arguments.empty() || statement.arguments[0].operand.kind != Kind::kTensor)
    return false;
  const Operand* const copy = ArgumentNamed(statement, "copy");
  return target.row->use == Use::kViews ||
         ((copy == nullptr || copy->integer == 0) &&
          CanBeView(scope.MetaOf(statement.arguments[0].operand), result));
}

}  // namespace

Binding Importer::NewTensor(Value value, const TensorMeta* meta, Value imaginary) {
  return {&aliases_.emplace_back(value, meta),
          imaginary ? &aliases_.emplace_back(imaginary, meta) : nullptr};
}

Bindings Importer::Run(const Function& function, const Bindings& inputs) {
  PTERON_EXPECT(inputs.size() == function.inputs.size(), "a graph takes ",
                Counted(function.inputs.size(), "input"), ", and is given ", inputs.size());
  if (++walks_[&function] > kMostWalks)
    Refuse("its loops are nested so that a body is lowered more often than the limit of ",
           kMostWalks);
  Scope& scope = scopes_.emplace_back(graph_, function);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Operand& name = function.inputs[i];
    Binding input = inputs[i];
    if (name.kind == Kind::kSymbol && input.tensor != nullptr)
      input = {.number = NumberOf(scope, name, input.tensor->Read())};
    if (name.kind == Kind::kTensor && input.tensor != nullptr)
      sizes_.Learn(scope.MetaOf(name), input.tensor->Read());
    scope.Bind(name, input);
  }
  const std::string origin = graph_.origin;
  for (const Statement& statement : function.statements) {
    graph_.origin = statement.name;
    const auto [entry, is_new] = targets_.try_emplace(statement.target);
    if (is_new) entry->second = FindTarget(statement.target);
    Bindings results;
    const bool is_known = entry->second.row != nullptr;
    if (!is_known) missing_.Add(statement);
    const absl::Status status = Catch([&] {
      if (is_known) results = Lower(scope, statement);
    });
    if (absl::IsUnimplemented(status)) obstacles_.Add(PlaceOf(statement), status);
    // After an obstacle, any other error may only be its consequence.
    if (!status.ok() && obstacles_.empty() && missing_.empty())
      Check(At(PlaceOf(statement), status));
    for (size_t i = 0; i < statement.results.size(); ++i) {
      const Operand& name = statement.results[i];
      scope.Bind(name, is_known && status.ok() ? results[i] : StandIn(scope, name));
    }
  }
  graph_.origin = origin;
  Bindings outputs;
  for (const Operand& output : function.outputs) {
    if (output.kind != Kind::kNone && output.kind != Kind::kText)
      outputs.push_back(scope.Resolve(output));
  }
  return outputs;
}

void Importer::RefuseIfObstructed() {
  obstacles_.Add("", missing_.status());
  Check(obstacles_.status());
}

Values Importer::RunInBlock(const Function& function, Bindings inputs) {
  const Scope empty(graph_, function);
  for (Binding& input : inputs) {
    if (input.tensor != nullptr) input = NewTensor(empty.ValueOf(input), input.tensor->meta());
  }
  Values outputs;
  sizes_.Temporarily([&] {
    for (const Binding& output : Run(function, inputs)) outputs.push_back(empty.ValueOf(output));
  });
  for (const Binding& input : inputs) {
    if (input.tensor != nullptr && input.tensor->was_written())
      Refuse("its body writes to a tensor from outside; return the new value instead");
  }
  return outputs;
}

Bindings Importer::Lower(const Scope& scope, const Statement& statement) {
  const Target& target = targets_[statement.target];
  const auto lower = [&](const Operator& row, Call::Part part) {
    const Call call(*this, scope, statement, row, target.name, part);
    Results results = row.lower(call);
    call.RefuseUnreadArguments();
    return results;
  };
  const auto is_complex = [&](const Operand& operand) { return IsComplexTensor(scope, operand); };
  const bool gives_complex = std::ranges::any_of(statement.results, is_complex);
  const bool has_complex_form =
      target.complex_form != nullptr &&
      (gives_complex ||
       std::ranges::any_of(statement.arguments, is_complex, &NamedOperand::operand));
  if (gives_complex && !has_complex_form && target.row->use >= Use::kLinear) {
    const Values real = lower(*target.row, Call::Part::kReal).values;
    const Values imaginary = lower(*target.row, Call::Part::kImaginary).values;
    Values values;
    for (size_t i = 0; i < real.size(); ++i) values.insert(values.end(), {real[i], imaginary[i]});
    return Stored(scope, statement, target, values);
  }
  Results results =
      lower(has_complex_form ? *target.complex_form : *target.row, Call::Part::kWhole);
  if (results.bindings.empty()) return Stored(scope, statement, target, std::move(results.values));
  PTERON_EXPECT(results.bindings.size() >= statement.results.size(), "it has too many results");
  return results.bindings;
}

Bindings Importer::Stored(const Scope& scope, const Statement& statement, const Target& target,
                          Values values) {
  const Operand* const destination = DestinationOf(statement, target);
  Bindings results;
  size_t next = 0;
  const auto take = [&] { return next < values.size() ? values[next++] : Value(); };
  for (const Operand& name : statement.results) {
    Binding& result = results.emplace_back();
    Value parts[2] = {take()};
    if (name.kind == Kind::kSymbol) result.number = NumberOf(scope, name, parts[0]);
    if (name.kind != Kind::kTensor) continue;
    const TensorMeta& meta = scope.MetaOf(name);
    if (IsComplex(meta.dtype)) {
      parts[1] = take();
      if (!parts[1]) Refuse("it does not give complex numbers");
    }
    for (Value& part : parts) part = part ? Conformed(part, meta) : part;
    if (destination == nullptr && !GivesView(scope, statement, target, meta)) {
      result = NewTensor(parts[0], &meta, parts[1]);
      if (target.row->use == Use::kRecasts) {
        result.tensor->Freeze();
        if (Alias* source = scope.Resolve(statement.arguments[0].operand).tensor) source->Freeze();
      }
      continue;
    }
    result = scope.Resolve(destination != nullptr ? *destination : statement.arguments[0].operand);
    PTERON_EXPECT((result.imaginary != nullptr) == IsComplex(meta.dtype),
                  "its result is declared with another dtype");
    for (const auto& [alias, value] :
         {std::pair(&result.tensor, parts[0]), {&result.imaginary, parts[1]}}) {
      if (*alias == nullptr) continue;
      if (destination == nullptr) {
        *alias = ViewOf(scope, statement, target, results.size() - 1, **alias, value);
        continue;
      }
      const Value old = (*alias)->Read();
      PTERON_EXPECT(value.dtype() == old.dtype() && value.rank() == old.rank(), "it cannot write ",
                    value.TypeText(), " to ", old.TypeText());
      (*alias)->Write(View(value, old.dims()));
    }
  }
  return results;
}

Alias* Importer::ViewOf(const Scope& scope, const Statement& statement, const Target& target,
                        size_t result, Alias& viewed, Value value) {
  // as_strided sees the memory, not its argument.
  Alias& parent = target.name == "as_strided" ? viewed.root() : viewed;
  const Value whole = parent.Read();
  if (value == whole || (value->unrounded && value->unrounded == whole->unrounded)) return &parent;
  const auto view = [this, &scope, &statement, &target, result, dims = value.dims()](Value x) {
    const Call call(*this, scope, statement, *target.row, target.name, Call::Part::kReal, x);
    return Narrow(View(target.row->lower(call).values[result], dims), x.dtype());
  };
  return &aliases_.emplace_back(value, parent, view);
}

// Our own sizes stay, since the archive's assume that none is 0 or 1. A fixed one takes over only
// where it says more.
Value Importer::Conformed(Value value, const TensorMeta& meta) {
  Dims dims = value.dims();
  bool fits = dims.size() == meta.sizes.size();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    const auto& [size, formula] = meta.sizes[axis];
    if (!formula.empty()) continue;
    fits = MayBeEqual(dims[axis], size);
    if (size <= 1 || dims[axis].range().max > size) dims[axis] = size;
  }
  if (!fits) {
    Ints example;
    for (const Size& size : meta.sizes) example.push_back(size.example);
    Fail("its result is ", value.TypeText(), ", where the archive declares the shape ", example);
  }
  value = View(value, dims);
  sizes_.Learn(meta, value);
  return Cast(Narrow(value, RealPartOf(meta.dtype)), RealPartOf(meta.dtype));
}

Numeral Importer::NumberOf(const Scope& scope, const Operand& name, Value value) {
  if (IsFloating(value.dtype()))
    return {DType::kFloat64, Ratio::Unknown(), Cast(View(value, {}), DType::kFloat64)};
  if (value.dtype() == DType::kBool)
    return Numeral::Truth(ReadScalar(Cast(value, DType::kInt64), {0, 1}));
  const auto formula = scope.function().formulas.find(name.text);
  const std::string_view symbol =
      formula == scope.function().formulas.end() ? "" : SymbolOf(formula->second);
  const Expr number = ReadScalar(value, sizes_.RangeOf(symbol));
  sizes_.Define(symbol, number);
  return Numeral::Integer(number);
}

// Lets the walk go on to further obstacles.
Binding Importer::StandIn(const Scope& scope, const Operand& name) {
  if (name.kind != Kind::kTensor) return {.number = Numeral::Integer(graph_.NewSymbol("size"))};
  const TensorMeta& meta = scope.MetaOf(name);
  Dims dims = sizes_.Of(meta.sizes);
  for (Expr& dim : dims) dim = dim.is_defined() ? dim : graph_.NewSymbol("size");
  const Value value = graph_.NewValue({RealPartOf(meta.dtype), dims});
  sizes_.Learn(meta, value);
  return NewTensor(value, &meta, IsComplex(meta.dtype) ? value : Value());
}

}  // namespace pteron::converter::pt2
