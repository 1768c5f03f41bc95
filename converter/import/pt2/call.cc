#include "converter/import/pt2/call.h"

#include "converter/import/pt2/importer.h"
#include "converter/import/pt2/words.h"

namespace pteron::converter::pt2 {

using Kind = Operand::Kind;

bool IsAboutPlacement(std::string_view argument) {
  return HasWord("dtype out_dtype layout device pin_memory memory_format non_blocking out",
                 argument);
}

void RefuseTraining() { Refuse("the model was exported for training; call eval() on it first"); }

Call::Call(Importer& importer, const Scope& scope, const Statement& statement, const Operator& row,
           std::string_view name, Part part, Value first)
    : importer_(importer),
      scope_(scope),
      statement_(statement),
      row_(row),
      name_(name),
      part_(part),
      first_(first),
      was_read_(statement.arguments.size()) {}

const Operand* Call::Find(std::string_view names) const {
  for (size_t i = 0; i < statement_.arguments.size(); ++i) {
    const auto& [name, operand] = statement_.arguments[i];
    if (operand.kind != Kind::kNone && HasWord(names, name)) return &At(i);
  }
  return nullptr;
}

const Operand& Call::Get(std::string_view names) const {
  const Operand* const operand = Find(names);
  PTERON_EXPECT(operand != nullptr, "the argument ", WordsOf(names)[0], " is missing");
  return *operand;
}

const Operand& Call::At(size_t position) const {
  PTERON_EXPECT(position < statement_.arguments.size(), "it has too few arguments");
  was_read_[position] = true;
  return statement_.arguments[position].operand;
}

Value Call::ValueOf(const Operand& operand) const {
  Value value = first_;
  if (!first_ || &operand != &statement_.arguments[0].operand) {
    Binding binding = scope_.Resolve(operand);
    const bool is_complex = binding.imaginary != nullptr;
    if (part_ == Part::kImaginary && is_complex) binding.tensor = binding.imaginary;
    if (part_ != Part::kWhole) binding.imaginary = nullptr;
    value = scope_.ValueOf(binding);
    if (part_ == Part::kImaginary && !is_complex) {
      const bool is_first = &operand == &statement_.arguments[0].operand;
      if (is_first || IsFloating(value.dtype())) value = Expand(ScalarLike(value, 0), value.dims());
    }
  }
  // A cache of 16-bit floats is moved as it is, and whatever is in float32 anyway stays so.
  const bool widens = row_.use < Use::kMoves || value->unrounded || value.is_constant();
  return widens ? Widen(value) : value;
}

Value Call::Optional(std::string_view names) const { return Has(names) ? (*this)[names] : Value(); }

Values Call::List(std::string_view names) const {
  const Operand& list = Get(names);
  if (list.kind != Kind::kList) return {ValueOf(list)};
  Values values;
  for (const Operand& item : list.items)
    values.push_back(item.kind == Kind::kNone ? Value() : ValueOf(item));
  return values;
}

Value Call::Term(std::string_view names, double absent) const {
  return Has(names) ? Term(names) : Scalar(graph(), dtype(), absent);
}

std::pair<Value, Value> Call::Parts(std::string_view names) const {
  const Operand& operand = Get(names);
  if (operand.kind == Kind::kComplex)
    return {Cast(ValueOf(operand.items[0]), dtype()), Cast(ValueOf(operand.items[1]), dtype())};
  const Binding binding = scope_.Resolve(operand);
  if (binding.imaginary == nullptr) return {Term(names), {}};
  return {Cast(binding.tensor->Read(), dtype()), Cast(binding.imaginary->Read(), dtype())};
}

Expr Call::IntOf(const Operand& operand) const {
  const Binding binding = scope_.Resolve(operand);
  if (binding.tensor != nullptr) return ReadScalar(binding.tensor->Read());
  PTERON_EXPECT(binding.number.dtype != DType::kFloat64, "expected an integer, not a real number");
  return binding.number.ratio.top;
}

Dims Call::IntList(std::string_view names) const {
  const Operand* const list = Find(names);
  if (list != nullptr && list->kind != Kind::kList) return {IntOf(*list)};
  Dims dims;
  for (size_t i = 0; list != nullptr && i < list->items.size(); ++i)
    dims.push_back(IntOf(list->items[i]));
  return dims;
}

Dims Call::PerAxis(std::string_view names, int count, const Dims& absent) const {
  Dims dims = IntList(names);
  if (dims.empty()) dims = absent;
  if (dims.size() == 1) dims.resize(std::max(count, 0), dims[0]);
  PTERON_EXPECT(std::ssize(dims) == count, "its ", WordsOf(names)[0], " has ",
                Counted(dims.size(), "value"), ", and must have ", count);
  return dims;
}

double Call::Real(std::string_view names) const {
  const Operand& operand = Get(names);
  if (operand.kind == Kind::kReal) return operand.real;
  const std::optional<double> value = SettingOf(ValueOf(operand));
  if (!value) Refuse("its ", WordsOf(names)[0], " depends on the input");
  return *value;
}

double Call::Real(std::string_view names, double absent) const {
  return Has(names) ? Real(names) : absent;
}

bool Call::Flag(std::string_view names, bool absent) const {
  return Has(names) ? Setting(names) != 0 : absent;
}

std::string_view Call::String(std::string_view names, std::string_view absent) const {
  const Operand* const text = Find(names);
  PTERON_EXPECT(text == nullptr || text->kind == Kind::kText, "its ", WordsOf(names)[0],
                " must be a string");
  return text != nullptr ? text->text : absent;
}

int Call::Choice(std::string_view names, std::initializer_list<std::string_view> choices) const {
  const std::string_view given = String(names, *choices.begin());
  const auto* const found = std::ranges::find(choices, given);
  if (found == choices.end())
    Refuse("the ", WordsOf(names)[0], " ", Quoted(given), " is not supported");
  return static_cast<int>(found - choices.begin());
}

const TensorMeta& Call::declared(size_t result) const {
  PTERON_EXPECT(result < result_count(), "it has too few results");
  return scope_.MetaOf(statement_.results[result]);
}

Dims Call::declared_dims(size_t result) const {
  return importer_.sizes().Of(declared(result).sizes);
}

DType Call::dtype(size_t result) const {
  if (first_) return self().dtype();
  const DType dtype = RealPartOf(declared(result).dtype);
  if (!IsFloating(dtype) || ElementSize(dtype) > 2) return dtype;
  const bool is_moved =
      row_.use >= Use::kMoves && At(0).kind == Kind::kTensor && self().dtype() == dtype;
  return is_moved ? dtype : DType::kFloat32;
}

void Call::RefuseUnreadArguments() const {
  for (size_t i = 0; i < was_read_.size(); ++i) {
    const auto& [name, operand] = statement_.arguments[i];
    if (!was_read_[i] && operand.kind != Kind::kNone && !IsAboutPlacement(name) &&
        !HasWord(row_.ignored, name))
      Refuse("its argument ", Quoted(name), " is not supported");
  }
}

}  // namespace pteron::converter::pt2
