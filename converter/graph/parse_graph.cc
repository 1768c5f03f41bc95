#include <charconv>
#include <map>
#include <set>

#include "absl/strings/charconv.h"
#include "absl/strings/escaping.h"
#include "base/cast.h"
#include "converter/graph/arguments.h"
#include "converter/graph/graph_text.h"
#include "shape/expr_text.h"
#include "shape/pool.h"

namespace pteron::converter {
namespace {

using StepKind = Plan::StepKind;

// A constant that lists one element may stand for this many.
constexpr int64_t kMostRepeats = 1 << 24;

template <typename T>
std::optional<T> NumberIn(std::string_view text) {
  T number{};
  const auto [end, error] = [&] {
    // Not every standard library reads floats.
    if constexpr (std::is_floating_point_v<T>) {
      return absl::from_chars(text.data(), text.data() + text.size(), number);
    } else {
      return std::from_chars(text.data(), text.data() + text.size(), number);
    }
  }();
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

template <typename T>
T ToNumber(std::string_view text) {
  const std::optional<T> number = NumberIn<T>(text);
  PTERON_EXPECT(number, "expected a number, not ", Quoted(text));
  return *number;
}

// The tokens of the text, a line at a time. Spaces between them do not count.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  int line_number() const { return line_number_; }

  // To the next line that has anything. False at the end.
  bool NextLine() {
    PTERON_EXPECT(AtLineEnd(), "unexpected ", Quoted(line_));
    while (AtLineEnd() && !rest_.empty()) {
      line_ = rest_.substr(0, rest_.find('\n'));
      rest_.remove_prefix(std::min(line_.size() + 1, rest_.size()));
      ++line_number_;
    }
    return !line_.empty();
  }

  bool AtLineEnd() { return Peek() == '\n'; }
  char Peek() {
    line_.remove_prefix(std::min(line_.find_first_not_of(" \t\r"), line_.size()));
    return line_.empty() ? '\n' : line_[0];
  }
  bool Take(std::string_view token) {
    return !AtLineEnd() && line_.starts_with(token) && !Cut(token.size()).empty();
  }
  void Expect(std::string_view token) {
    PTERON_EXPECT(Take(token), "expected ", Quoted(token), " at ", Quoted(line_));
  }

  std::string_view Word() {
    Peek();
    return Cut(line_.find_first_of(" ,=()[]{}\r"));
  }
  // The word before an '=', if that is what follows.
  std::string_view Keyword() {
    const std::string_view before = line_;
    if (const std::string_view word = Word(); Take("=")) return word;
    line_ = before;
    return {};
  }

  // Up to a ',', an '=' or a closing bracket that is outside all brackets and backquotes.
  std::string_view Expression() {
    Peek();
    size_t length = 0;
    bool quoted = false;
    for (int depth = 0; length < line_.size(); ++length) {
      const char c = line_[length];
      quoted ^= c == '`';
      if (quoted) continue;
      if (depth == 0 && std::string_view(",=)]}\r").find(c) != std::string_view::npos) break;
      depth += (c == '(' ? 1 : 0) - (c == ')' ? 1 : 0);
    }
    return Cut(length);
  }

  std::string String() {
    Expect("\"");
    size_t length = 0;
    while (length < line_.size() && line_[length] != '"') length += line_[length] == '\\' ? 2 : 1;
    std::string text;
    PTERON_EXPECT(absl::CUnescape(std::string(Cut(length)), &text), "a string has a bad escape");
    Expect("\"");
    return text;
  }
  std::string OptionalString() { return Peek() == '"' ? String() : ""; }

  void List(std::string_view open, std::string_view close, absl::FunctionRef<void()> item) {
    Expect(open);
    if (Take(close)) return;
    do item();
    while (Take(","));
    Expect(close);
  }

 private:
  std::string_view Cut(size_t length) {
    const std::string_view part = line_.substr(0, length);
    line_.remove_prefix(part.size());
    return part;
  }

  std::string_view rest_;
  std::string_view line_;
  int line_number_ = 0;
};

class Parser {
 public:
  Parser(std::string_view text, Graph& graph) : in_(text), graph_(graph) {}

  void Run() {
    const absl::Status status = Catch([&] {
      ParseBlock(graph_.main, 0);
      if (in_.NextLine() && in_.Take("states")) {
        do graph_.states.push_back(Reference());
        while (in_.Take(","));
      }
      in_.NextLine();
      PTERON_EXPECT(in_.AtLineEnd(), "the graph has ended");
    });
    Check(At(Text("line ", in_.line_number()), status));
  }

 private:
  void ParseBlock(Block& block, int depth) {
    PTERON_EXPECT(depth <= kMaxBlockDepth, "blocks are nested too deeply");
    const Graph::Insertion insertion(graph_, block);
    while (true) {
      PTERON_EXPECT(in_.NextLine(), "a return is missing");
      if (in_.Take("return")) break;
      if (in_.Take("swappable")) {
        graph_.swappable_weights = true;
      } else if (in_.Take("symbols")) {
        do DeclareSymbol();
        while (in_.Take(","));
      } else {
        ParseDefinition(block, depth);
      }
    }
    if (in_.AtLineEnd()) return;
    do {
      block.outputs.push_back(Reference());
      if (depth == 0) graph_.output_names.push_back(in_.OptionalString());
    } while (in_.Take(","));
  }

  void DeclareSymbol() {
    shape::Pool scratch;
    const shape::Atom* symbol = shape::SoleAtom(Check(shape::ParseExpr(in_.Expression(), scratch)));
    PTERON_EXPECT(symbol != nullptr && !symbol->name.empty(), "expected a name");
    shape::Range range = kSizeRange;
    if (in_.Take("=")) {
      const std::string_view bounds = in_.Word();
      const size_t dots = bounds.find("..");
      PTERON_EXPECT(dots != std::string_view::npos, "expected MIN..MAX, not ", Quoted(bounds));
      range = {ToNumber<int64_t>(bounds.substr(0, dots)),
               ToNumber<int64_t>(bounds.substr(dots + 2))};
      PTERON_EXPECT(range.min <= range.max, "the range is empty");
    }
    graph_.NewSymbol(symbol->name, range);
  }

  void ParseDefinition(Block& block, int depth) {
    std::vector<std::string_view> names;
    std::vector<Type> types;
    Node node;
    if (in_.Peek() == '[') node.symbols = ExprList();
    while (in_.Take("%")) {
      names.push_back(in_.Word());
      types.push_back({ParseDType(), ExprList()});
      in_.Take(",");
    }
    in_.Take("=");
    const std::string_view what = in_.Word();
    Values values;
    if (what == "input" || what == "const") {
      PTERON_EXPECT(types.size() == 1, "an input or a constant is one value");
      values = {what == "const" ? ParseConstant(types[0]) : graph_.NewValue(types[0])};
      if (what == "input") {
        block.inputs.push_back(values[0]);
        values[0]->name = in_.OptionalString();
        BindSymbols(values[0]);
      }
    } else {
      values = ParseCall(what, std::move(node), std::move(types), depth);
    }
    for (size_t i = 0; i < names.size(); ++i)
      PTERON_EXPECT(values_.emplace(names[i], values[i]).second, "%", Printable(names[i]),
                    " is defined twice");
  }

  Values ParseCall(std::string_view name, Node node, std::vector<Type> types, int depth) {
    for (const StepKind kind : {StepKind::kRead, StepKind::kIf, StepKind::kLoop}) {
      if (name == ControlArguments(kind).name) node.kind = kind;
    }
    node.kernel = kernels::FindKernel(name);
    PTERON_EXPECT(node.kernel != nullptr || node.kind != StepKind::kKernel, "there is no operator ",
                  Quoted(name));
    node.arguments = ParseArguments(node.op().parameters);
    for (const Expr& symbol : node.symbols) bound_.insert(shape::SoleAtom(symbol));
    node.blocks.resize(node.kind == StepKind::kIf ? 2 : (node.kind == StepKind::kLoop ? 1 : 0));
    for (Block& inner : node.blocks) ParseBlock(inner, depth + 1);
    const Node& added = graph_.Add(std::move(node), std::move(types));
    for (const Value& output : added.outputs) {
      if (!added.blocks.empty()) BindSymbols(output);
      if (const auto sizes = Match(added, native::kFromIntegers)) output->elements = sizes->values;
    }
    return added.outputs;
  }

  Arguments ParseArguments(std::span<const ops::Parameter> parameters) {
    std::vector<std::optional<Argument>> given(parameters.size());
    size_t next = 0;
    in_.List("(", ")", [&] {
      if (const std::string_view name = in_.Keyword(); !name.empty()) {
        next = std::ranges::find(parameters, name, &ops::Parameter::name) - parameters.begin();
        PTERON_EXPECT(next < parameters.size(), "there is no parameter ", Quoted(name));
      }
      PTERON_EXPECT(next < parameters.size() && !given[next], "there is an argument too many");
      given[next] = ParseArgument(parameters[next].type);
      ++next;
    });
    Arguments arguments;
    for (size_t i = 0; i < given.size(); ++i)
      arguments.push_back(given[i] ? *given[i] : DefaultOf(parameters[i]));
    return arguments;
  }

  Argument ParseArgument(ops::Type type) {
    switch (type) {
      case ops::Type::kInt:
        return ToExpr(in_.Expression());
      case ops::Type::kInts:
        return ExprList();
      case ops::Type::kBool:
        if (in_.Take("true")) return true;
        in_.Expect("false");
        return false;
      case ops::Type::kString:
        return std::string_view(in_.String());
      case ops::Type::kScalar: {
        const std::string_view text = in_.Expression();
        if (text == "true" || text == "false") return text == "true";
        const std::optional<double> real = NumberIn<double>(text);
        return real && !NumberIn<int64_t>(text) ? Argument(*real) : Argument(ToExpr(text));
      }
      case ops::Type::kReals:
      case ops::Type::kActivation: {
        std::vector<double> reals;
        in_.List("[", "]", [&] { reals.push_back(ToNumber<double>(in_.Word())); });
        return reals;
      }
      case ops::Type::kTensors:
      case ops::Type::kTensorsWithGaps: {
        Values list;
        in_.List("[", "]", [&] { list.push_back(Reference()); });
        return list;
      }
      default:
        return Reference();
    }
  }

  Value ParseConstant(const Type& type) {
    const DType dtype = type.dtype;
    const Value blank = graph_.NewValue(type);
    const int64_t count = Fixed(blank.element_count());
    std::vector<std::string_view> listed;
    in_.List("{", "}", [&] { listed.push_back(in_.Word()); });
    PTERON_EXPECT(IsArithmetic(dtype) && (std::ssize(listed) == count ||
                                          (listed.size() == 1 && count <= kMostRepeats)),
                  Counted(std::ssize(listed), "element"), " do not fill ", blank.TypeText());
    std::vector<std::byte> bytes(count * ElementSize(dtype));
    for (int64_t i = 0; i < count; ++i) {
      const std::string_view text = listed[i % listed.size()];
      if (dtype == DType::kFloat64) {
        StoreAs(dtype, bytes.data(), i, ToNumber<double>(text));
      } else if (IsFloating(dtype)) {
        StoreAs(dtype, bytes.data(), i, ToNumber<float>(text));
      } else if (dtype == DType::kUInt64) {
        StoreAs(dtype, bytes.data(), i, ToNumber<uint64_t>(text));
      } else {
        StoreAs(dtype, bytes.data(), i, ToNumber<int64_t>(text));
      }
    }
    const Value value =
        graph_.NewConstant(OwnedConstant(dtype, Shape(Fixed(type.dims)), std::move(bytes)));
    if (in_.Take("from")) {
      do value->sources.push_back(in_.String());
      while (in_.Peek() == '"');
    }
    return value;
  }

  DType ParseDType() {
    const std::string_view name = in_.Word();
    for (int code = 0; code <= std::numeric_limits<int8_t>::max(); ++code) {
      const auto dtype = static_cast<DType>(code);
      if (ElementSize(dtype) > 0 && DTypeName(dtype) == name) return dtype;
    }
    Fail("there is no dtype ", Quoted(name));
  }

  Expr ToExpr(std::string_view text) {
    if (const std::optional<int64_t> number = NumberIn<int64_t>(text)) return *number;
    const size_t known = graph_.pool().symbols().size();
    const Expr expr = Check(shape::ParseExpr(text, graph_.pool()));
    PTERON_EXPECT(graph_.pool().symbols().size() == known, "the symbol ",
                  Quoted(graph_.pool().symbols().back()->name), " is not declared");
    return expr;
  }

  Dims ExprList() {
    Dims list;
    in_.List("[", "]", [&] { list.push_back(ToExpr(in_.Expression())); });
    return list;
  }

  Value Reference() {
    if (in_.Take("none")) return {};
    in_.Expect("%");
    const std::string_view name = in_.Word();
    const auto found = values_.find(name);
    PTERON_EXPECT(found != values_.end(), "%", Printable(name), " is not defined");
    return found->second;
  }

  // A symbol takes its value from the first input, or result of control flow, that has it as a
  // size.
  void BindSymbols(Value value) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      const shape::Atom* atom = shape::SoleAtom(value.dim(axis));
      if (atom != nullptr && atom->operation == shape::Operation::kSymbol &&
          bound_.insert(atom).second)
        value->binding_dims.push_back(axis);
    }
  }

  Scanner in_;
  Graph& graph_;
  std::map<std::string_view, Value> values_;
  std::set<const shape::Atom*> bound_;
};

}  // namespace

void ParseGraph(std::string_view text, Graph& graph) { Parser(text, graph).Run(); }

}  // namespace pteron::converter
