#include "converter/import/pt2/import.h"

#include "converter/import/pt2/archive.h"
#include "converter/import/pt2/importer.h"
#include "converter/import/pt2/inputs.h"
#include "converter/import/pt2/state_pairs.h"
#include "schema/file_format.h"

namespace pteron::converter::pt2 {
namespace {

using Kind = Operand::Kind;

// A stored tensor, which several names may stand for.
struct Weight {
  std::string name;
  const Payload* payload = nullptr;
  Value value;      // its elements
  Value imaginary;  // of a complex one
  Value state;      // if the model writes to it
};

bool IsAllZeros(Value value) {
  constexpr int64_t kPiece = 1 << 14;
  const Constant& constant = *value->constant;
  const int64_t count = constant.shape().element_count();
  std::vector<std::byte> piece(kPiece * constant.element_size());
  for (int64_t first = 0; first < count; first += kPiece) {
    constant.ReadRange(first, std::min(kPiece, count - first), piece.data());
    if (std::ranges::count(piece, std::byte{0}) != std::ssize(piece)) return false;
  }
  return true;
}

// A write to one would have to show in the other.
void ExpectStatesApart(const std::deque<Weight>& weights) {
  std::multimap<std::pair<std::string_view, int64_t>, const Weight*> by_start;
  for (const Weight& weight : weights) {
    const TensorMeta& meta = weight.payload->meta;
    if (weight.value.element_count() == 0) continue;
    by_start.insert(
        {{weight.payload->member, meta.offset.example * ElementSize(meta.dtype)}, &weight});
  }
  // Where the earlier weights and the earlier states of a member end.
  std::map<std::string_view, std::array<int64_t, 2>> ends;
  for (const auto& [place, weight] : by_start) {
    const TensorMeta& meta = weight->payload->meta;
    int64_t span = 1;
    for (size_t axis = 0; axis < meta.sizes.size(); ++axis)
      span += (meta.sizes[axis].example - 1) * meta.strides[axis].example;
    const int64_t end = place.second + span * static_cast<int64_t>(ElementSize(meta.dtype));
    auto& [any_end, state_end] = ends[place.first];
    if (place.second < (weight->state ? any_end : state_end)) {
      Refuse("tensor ", Quoted(weight->name), " shares its memory with another, and the model ",
             "writes to one of them; clone() it before the export");
    }
    any_end = std::max(any_end, end);
    if (weight->state) state_end = end;
  }
}

class Model {
 public:
  Model(const SharedBytes& file, const ConvertOptions& options, Graph& graph)
      : archive_(file),
        program_(archive_.program()),
        graph_(graph),
        sizes_(program_),
        given_(DeclareInputs(program_, options, graph, sizes_)) {
    for (const Role& role : program_.input_roles) {
      if (role.kind != Role::Kind::kUser)
        Check(At("tensor " + Quoted(role.name), Catch([&] { Load(role); })));
    }
  }

  // Only a walk shows which weights are written, through whatever views. They are then made
  // states, and the graph is walked again.
  Contents Import(const std::set<std::string>& shared_states) {
    for (const auto& [name, weight] : by_name_) {
      if (weight->state || !shared_states.contains(name)) continue;
      weight->name = name;
      DeclareState(*weight);
    }
    const std::vector<Node*> checks = graph_.main.nodes;
    while (!Walk()) graph_.main.nodes = checks;
    ExpectStatesApart(weights_);
    Contents contents{.extra_files = archive_.ReadExtraFiles()};
    for (const auto& [name, weight] : by_name_) {
      if (!weight->state) contents.constants.insert(name);
    }
    return contents;
  }

 private:
  using Stored = std::map<const Weight*, Binding>;

  void Load(const Role& role) {
    const auto [payload, elements] = archive_.Load(role.name);
    Dims dims;
    for (const Size& size : payload->meta.sizes) dims.push_back(size.example);
    Constant::Identity identity = elements->identity();
    for (const Expr& dim : dims) identity.push_back(dim.offset());
    if (elements->byte_size() == 0) identity.push_back(std::ssize(weights_));
    Weight*& weight = by_identity_[identity];
    if (weight == nullptr) {
      weight = &weights_.emplace_back(Weight{role.name, payload});
      const Value stored = graph_.NewConstant(elements);
      // A number in the model's code belongs to the architecture.
      if (role.kind == Role::Kind::kWeight || stored.element_count() != 1)
        stored->sources = {role.name};
      const bool is_complex = IsComplex(payload->meta.dtype);
      weight->value = Expand(is_complex ? Pick(stored, -1, 0) : stored, dims);
      if (is_complex) weight->imaginary = Expand(Pick(stored, -1, 1), dims);
    }
    by_name_[role.name] = weight;
  }

  // False if it found new states.
  bool Walk() {
    Importer importer(graph_, sizes_);
    const Scope scope(graph_, program_.main);
    Stored stored;
    for (const Weight& weight : weights_) {
      stored[&weight] = importer.NewTensor(weight.state ? weight.state : weight.value,
                                           &weight.payload->meta, weight.imaginary);
    }
    Bindings inputs(given_.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Operand& input = program_.main.inputs[i];
      const Role& role = program_.input_roles[i];
      if (role.kind != Role::Kind::kUser) inputs[i] = stored[by_name_[role.name]];
      if (!given_[i]) continue;
      inputs[i] = importer.NewTensor(given_[i],
                                     input.kind == Kind::kTensor ? &scope.MetaOf(input) : nullptr);
    }
    const Bindings outputs = importer.Run(program_.main, inputs);
    importer.RefuseIfObstructed();

    std::set<std::string> changed_inputs = TakeOutputs(scope, outputs, stored);

    const size_t known_states = states_.size();
    for (Weight& weight : weights_) {
      if (!weight.state && stored[&weight].tensor->was_written()) DeclareState(weight);
    }
    if (states_.size() > known_states) return false;
    for (const Weight* state : states_) {
      graph_.main.outputs.push_back(stored[state].tensor->Read());
      graph_.output_names.push_back(state->name);
    }
    PTERON_EXPECT(!graph_.main.outputs.empty(), "the model has no outputs, and no state");
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (given_[i] && inputs[i].tensor->was_written())
        changed_inputs.insert(program_.main.inputs[i].text);
    }
    for (const std::string& name : changed_inputs) {
      graph_.warnings.push_back(Text("the model writes to its input ", Quoted(name),
                                     ", which a caller will not see; make it a buffer to keep it"));
    }
    return true;
  }

  // Gives the names of the inputs that the signature says are changed.
  std::set<std::string> TakeOutputs(const Scope& scope, const Bindings& outputs, Stored& stored) {
    graph_.main.outputs.clear();
    graph_.output_names.clear();
    std::set<std::string> changed_inputs;
    HashMap<std::string, int> uses;
    for (size_t i = 0, next = 0; i < program_.output_roles.size(); ++i) {
      const Operand& output = program_.main.outputs[i];
      if (output.kind == Kind::kNone || output.kind == Kind::kText) continue;
      const Role& role = program_.output_roles[i];
      const Binding& binding = outputs[next++];
      if (binding.imaginary != nullptr)
        Refuse("output ", Quoted(output.text), " is complex; export torch.view_as_real of it");
      const Value value = scope.ValueOf(binding);
      if (role.kind == Role::Kind::kUser) {
        const std::string name =
            output.text.empty() ? Text("output_", graph_.output_names.size()) : output.text;
        const int count = uses[name]++;
        graph_.output_names.push_back(count == 0 ? name : Text(name, ".", count));
        graph_.main.outputs.push_back(value);
      } else if (role.kind == Role::Kind::kChangedInput) {
        changed_inputs.insert(role.name);
      } else {
        PTERON_EXPECT(by_name_.contains(role.name), "it changes ", Quoted(role.name),
                      ", which it does not have");
        Alias& buffer = *stored[by_name_[role.name]].tensor;
        const Value old = buffer.Read();
        buffer.Write(Expand(Cast(value, old.dtype()), old.dims()));
      }
    }

    return changed_inputs;
  }

  void DeclareState(Weight& weight) {
    if (weight.imaginary || !weight.value.is_constant())
      Refuse("tensor ", Quoted(weight.name), ": state cannot be complex, or expanded");
    weight.state = graph_.main.inputs.emplace_back(graph_.NewValue(weight.value->type));
    weight.state->name = weight.name;
    graph_.states.push_back(IsAllZeros(weight.value) ? Value() : weight.value);
    states_.push_back(&weight);
  }

  Archive archive_;
  const Program& program_;
  Graph& graph_;
  Sizes sizes_;
  Values given_;
  std::deque<Weight> weights_;
  std::map<Constant::Identity, Weight*> by_identity_;
  std::map<std::string, Weight*> by_name_;
  std::vector<const Weight*> states_;
};

}  // namespace

bool IsFromPyTorch(Bytes file) {
  const schema::FileFormat format = schema::DetectFormat(file);
  return format == schema::FileFormat::kZip ||
         (format == schema::FileFormat::kUnknown && IsPickle(file));
}

Contents Import(const SharedBytes& file, const ConvertOptions& options, Graph& graph,
                const std::set<std::string>& shared_states) {
  Contents contents = Model(file, options, graph).Import(shared_states);
  JoinStates(options, graph);
  return contents;
}

}  // namespace pteron::converter::pt2
