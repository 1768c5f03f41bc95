#include "converter/import/pt2/program.h"

#include <cmath>

#include "converter/core/error.h"
#include "converter/core/json.h"

namespace pteron::converter::pt2 {
namespace {

using Kind = Operand::Kind;

constexpr int64_t kSchemaMajor = 8;
constexpr int kDeepestGraph = 32;
// A graph in a graph takes seven levels.
constexpr size_t kDeepestJson = 256;
constexpr int64_t kStridedLayout = 7;
// Of a size that was read from a tensor, and so has no example.
constexpr int64_t kStandInSize = 7;
constexpr size_t kLongestSource = 160;

void Within(std::string_view place, absl::FunctionRef<void()> step) {
  const absl::Status status = Catch(step);
  if (!status.ok()) Check(At(place, status));
}

const Json* Find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& Member(const Json& object, const char* key) {
  const Json* const found = Find(object, key);
  PTERON_EXPECT(found != nullptr, "\"", key, "\" is missing");
  return *found;
}

void ExpectType(bool holds, const Json& value, std::string_view wanted) {
  PTERON_EXPECT(holds, "expected ", wanted, ", and found a value of the type ", value.type_name());
}

int64_t IntOf(const Json& value) {
  ExpectType(value.is_number_integer(), value, "an integer");
  PTERON_EXPECT(!value.is_number_unsigned() || value.get<uint64_t>() <= INT64_MAX,
                "an integer is above the limit of int64");
  return value.get<int64_t>();
}

bool BoolOf(const Json& value) {
  ExpectType(value.is_boolean(), value, "true or false");
  return value.get<bool>();
}

const std::string& TextOf(const Json& value) {
  ExpectType(value.is_string(), value, "a string");
  return value.get_ref<const std::string&>();
}

double RealOf(const Json& value) {
  if (value.is_number()) return value.get<double>();
  const std::string& text = TextOf(value);
  if (text == "NaN") return NAN;
  PTERON_EXPECT(text == "Infinity" || text == "-Infinity", Quoted(text), " is not a number");
  return text[0] == '-' ? -HUGE_VAL : HUGE_VAL;
}

const Json::array_t& ItemsOf(const Json& value) {
  ExpectType(value.is_array(), value, "a list");
  return value.get_ref<const Json::array_t&>();
}

const Json::object_t& EntriesOf(const Json& value) {
  ExpectType(value.is_object(), value, "an object");
  return value.get_ref<const Json::object_t&>();
}

// A union is an object with one key.
const Json::object_t::value_type& ChoiceOf(const Json& value) {
  PTERON_EXPECT(EntriesOf(value).size() == 1, "expected an object with one key, not ",
                value.size());
  return *EntriesOf(value).begin();
}

DType DTypeOf(const Json& value) {
  const int64_t code = IntOf(value);
  // Up to there, the numbers are one more than ours.
  if (code >= 1 && code <= 12) return static_cast<DType>(code - 1);
  if (code == 13) return DType::kBFloat16;
  if (code == 28) return DType::kUInt16;
  if (code == 34 || code == 35) return code == 34 ? DType::kUInt32 : DType::kUInt64;
  if (code >= 29 && code <= 33) Refuse("float8 is not supported");
  Refuse("the dtype ", code, " is unknown");
}

Size SizeOf(const Json& value) {
  const auto& [kind, content] = ChoiceOf(value);
  if (kind == "as_int") return {IntOf(content)};
  const Json* const hint = Find(content, "hint");
  return {hint != nullptr ? IntOf(Member(*hint, "as_int")) : kStandInSize,
          TextOf(Member(content, "expr_str"))};
}

TensorMeta MetaOf(const Json& value) {
  if (IntOf(Member(value, "layout")) != kStridedLayout)
    Refuse("it is a sparse tensor; call to_dense() on it before the export");
  TensorMeta meta{.dtype = DTypeOf(Member(value, "dtype")),
                  .offset = SizeOf(Member(value, "storage_offset"))};
  for (const Json& size : ItemsOf(Member(value, "sizes"))) meta.sizes.push_back(SizeOf(size));
  for (const Json& step : ItemsOf(Member(value, "strides"))) meta.strides.push_back(SizeOf(step));
  PTERON_EXPECT(meta.sizes.size() == meta.strides.size(), "it has ",
                Counted(meta.sizes.size(), "size"), " and ",
                Counted(meta.strides.size(), "stride"));
  if (meta.sizes.size() > kMaxRank)
    Refuse("rank ", meta.sizes.size(), " is above the limit of ", kMaxRank);
  return meta;
}

// The innermost frame of a traceback that is not PyTorch's own, if there is one. A frame is
//     File "model.py", line 12, in forward
//       the code
std::string SourceOf(std::string_view trace) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  std::string source;
  for (size_t start = 0; (start = trace.rfind(kFile)) != std::string_view::npos;
       trace = trace.substr(0, start)) {
    std::string_view frame = trace.substr(start + kFile.size());
    const auto take = [&](std::string_view end) {
      const std::string_view part = frame.substr(0, frame.find(end));
      frame.remove_prefix(std::min(part.size() + end.size(), frame.size()));
      return part;
    };
    const std::string_view path = take(kLine);
    const std::string_view line = take(",");
    take("\n");
    frame.remove_prefix(std::min(frame.find_first_not_of(' '), frame.size()));
    const bool is_own = path.find("/torch/") == std::string_view::npos;
    if (is_own || source.empty())
      source = Text(path.substr(path.find_last_of("/\\") + 1), ":", line, ": ", take("\n"));
    if (is_own) break;
  }
  return source.substr(0, kLongestSource);
}

Function FunctionOf(const Json& graph, int depth);
Operand OperandOf(const Json& value, int depth);

Operand OperandOf(std::string_view kind, const Json& content, int depth) {
  if (kind == "as_none") return {};
  if (kind == "as_tensor") return {.kind = Kind::kTensor, .text = TextOf(Member(content, "name"))};
  if (kind == "as_name") return {.kind = Kind::kSymbol, .text = TextOf(content)};
  if (kind == "as_int" || kind == "as_memory_format" || kind == "as_layout")
    return {Kind::kInt, IntOf(content)};
  if (kind == "as_scalar_type") return {Kind::kInt, static_cast<int64_t>(DTypeOf(content))};
  if (kind == "as_bool") return {Kind::kBool, BoolOf(content) ? 1 : 0};
  if (kind == "as_float") return {.kind = Kind::kReal, .real = RealOf(content)};
  if (kind == "as_string") return {.kind = Kind::kText, .text = TextOf(content)};
  if (kind == "as_sym_int" || kind == "as_sym_bool" || kind == "as_sym_float" ||
      kind == "as_optional_tensor")
    return OperandOf(content, depth);
  if (kind == "as_complex") {
    return {.kind = Kind::kComplex,
            .items = {OperandOf("as_float", Member(content, "real"), depth),
                      OperandOf("as_float", Member(content, "imag"), depth)}};
  }
  if (kind == "as_graph") {
    return {
        .kind = Kind::kFunction,
        .function = std::make_shared<Function>(FunctionOf(Member(content, "graph"), depth + 1))};
  }
  if (!kind.ends_with('s') || !content.is_array())
    return {.kind = Kind::kOther, .text = std::string(kind)};
  Operand list{Kind::kList};
  for (const Json& item : ItemsOf(content))
    list.items.push_back(OperandOf(kind.substr(0, kind.size() - 1), item, depth));
  return list;
}

Operand OperandOf(const Json& value, int depth) {
  const auto& [kind, content] = ChoiceOf(value);
  return OperandOf(kind, content, depth);
}

void ReadStatement(const Json& node, int depth, Statement& statement) {
  constexpr std::string_view kPrefix = "torch.ops.";
  statement.target = TextOf(Member(node, "target"));
  if (statement.target.starts_with(kPrefix)) statement.target.erase(0, kPrefix.size());
  for (const Json& input : ItemsOf(Member(node, "inputs")))
    statement.arguments.push_back(
        {TextOf(Member(input, "name")), OperandOf(Member(input, "arg"), depth)});
  for (const Json& output : ItemsOf(Member(node, "outputs"))) {
    Operand result = OperandOf(output, depth);
    if (result.kind != Kind::kList) statement.results.push_back(result);
    std::ranges::move(result.items, std::back_inserter(statement.results));
  }
  const Json* const name = Find(node, "name");
  if (name != nullptr) statement.name = TextOf(*name);
  if (name == nullptr && !statement.results.empty()) statement.name = statement.results[0].text;
  const Json* const metadata = Find(node, "metadata");
  if (const Json* trace = metadata != nullptr ? Find(*metadata, "stack_trace") : nullptr)
    statement.source = SourceOf(TextOf(*trace));
}

Function FunctionOf(const Json& graph, int depth) {
  if (depth > kDeepestGraph)
    Refuse("its graphs are nested deeper than the limit of ", kDeepestGraph);
  Function function;
  for (const Json& input : ItemsOf(Member(graph, "inputs")))
    function.inputs.push_back(OperandOf(input, depth));
  for (const Json& output : ItemsOf(Member(graph, "outputs")))
    function.outputs.push_back(OperandOf(output, depth));
  for (const Json& node : ItemsOf(Member(graph, "nodes"))) {
    Within(Text("node ", function.statements.size()),
           [&] { ReadStatement(node, depth, function.statements.emplace_back()); });
  }
  for (const auto& entry : EntriesOf(Member(graph, "tensor_values"))) {
    Within("tensor " + Quoted(entry.first),
           [&] { function.tensors[entry.first] = MetaOf(entry.second); });
  }
  for (const auto& entry : EntriesOf(Member(graph, "sym_int_values"))) {
    Within("size " + Quoted(entry.first),
           [&] { function.formulas[entry.first] = SizeOf(entry.second).formula; });
  }
  return function;
}

Role RoleOf(const Json& spec) {
  const auto& [kind, content] = ChoiceOf(spec);
  if (kind == "user_input" || kind == "constant_input" || kind == "user_output") return {};
  if (kind == "parameter" || kind == "parameter_mutation")
    return {Role::Kind::kWeight, TextOf(Member(content, "parameter_name"))};
  if (kind == "buffer" || kind == "buffer_mutation")
    return {Role::Kind::kWeight, TextOf(Member(content, "buffer_name"))};
  if (kind == "tensor_constant")
    return {Role::Kind::kLiteral, TextOf(Member(content, "tensor_constant_name"))};
  if (kind == "user_input_mutation")
    return {Role::Kind::kChangedInput, TextOf(Member(content, "user_input_name"))};
  if (kind == "custom_obj")
    Refuse("it holds a TorchScript object, which is pickled; export a model of plain tensors");
  if (kind == "token") Refuse("it has side effects, such as printing; export it without them");
  Refuse("its signature has a ", Quoted(kind), "; only inference is supported");
}

std::vector<Role> RolesOf(const Json& specs, const std::vector<Operand>& operands) {
  std::vector<Role> roles;
  for (const Json& spec : ItemsOf(specs)) roles.push_back(RoleOf(spec));
  PTERON_EXPECT(roles.size() == operands.size(), "its signature lists ",
                Counted(roles.size(), "value"), " where its graph has ", operands.size());
  return roles;
}

}  // namespace

Program ParseProgram(std::string_view json) {
  const Json root = Check(ParseJsonObject(json, kDeepestJson));
  if (const int64_t major = IntOf(Member(Member(root, "schema_version"), "major"));
      major != kSchemaMajor)
    Refuse("its schema version is ", major, ", and Pteron reads version ", kSchemaMajor);
  const Json& module = Member(root, "graph_module");
  const Json& signature = Member(module, "signature");
  Program program{FunctionOf(Member(module, "graph"), 0)};
  program.input_roles = RolesOf(Member(signature, "input_specs"), program.main.inputs);
  program.output_roles = RolesOf(Member(signature, "output_specs"), program.main.outputs);
  for (const auto& [symbol, bounds] : EntriesOf(Member(root, "range_constraints"))) {
    shape::Range range;
    if (const Json* least = Find(bounds, "min_val")) range.min = IntOf(*least);
    if (const Json* most = Find(bounds, "max_val")) range.max = IntOf(*most);
    PTERON_EXPECT(range.min <= range.max, Quoted(symbol), " cannot range from ", range.min, " to ",
                  range.max);
    program.ranges[symbol] = shape::Range::Between(range.min, range.max);
  }
  if (const Json* guards = Find(root, "guards_code")) {
    for (const Json& guard : ItemsOf(*guards)) program.guards.push_back(TextOf(guard));
  }
  return program;
}

Payloads ParsePayloads(std::string_view json) {
  const Json root = Check(ParseJsonObject(json, kDeepestJson));
  Payloads payloads;
  for (const auto& entry : EntriesOf(Member(root, "config"))) {
    Within("tensor " + Quoted(entry.first), [&] {
      Payload& payload = payloads[entry.first];
      payload.member = TextOf(Member(entry.second, "path_name"));
      payload.is_pickled = BoolOf(Member(entry.second, "use_pickle"));
      if (!payload.is_pickled) payload.meta = MetaOf(Member(entry.second, "tensor_meta"));
    });
  }
  return payloads;
}

}  // namespace pteron::converter::pt2
