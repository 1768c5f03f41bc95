// Which of a model's outputs and inputs `--state` joins.
#pragma once

#include <vector>

#include "converter/graph/graph.h"
#include "converter/import/onnx/model.h"
#include "pteron/convert.h"

namespace pteron::converter::onnx {

// Where one size of a state comes from.
struct StateSize {
  enum class Kind : uint8_t {
    kFixed,  // range.min
    kInput,  // that of `axis` of the input `name`
    kOwn,    // the state's, which starts at range.min; states with one `name` share it
  };

  Kind kind = Kind::kFixed;
  std::string name;
  size_t axis = 0;
  shape::Range range;
};

struct StatePair {
  const ValueInfoProto* input = nullptr;
  size_t output = 0;
  // Empty until they are inferred. The input is then declared as any other, with free sizes.
  std::optional<std::vector<StateSize>> sizes;
};

// In the order of the inputs. A pattern that joins nothing is an error.
std::vector<StatePair> FindStatePairs(const GraphProto& proto, const ConvertOptions& options,
                                      std::vector<std::string>& warnings);

// The positions of the outputs for which one pair of patterns finds an input.
std::vector<size_t> OutputsJoinedBy(const GraphProto& proto,
                                    const std::pair<std::string, std::string>& patterns);

// For a graph that has all the model's outputs, and the states as its last inputs: moves the pairs'
// outputs to the end, and makes them the graph's states.
void JoinStates(std::span<const StatePair> pairs, Graph& graph);

// Visits the value, or if an If gives it, what each branch gives in its place.
void ForEachAlternative(Value& value, absl::FunctionRef<void(Value&)> visit);

// Whether it is what merged decoders return for a cache that a branch leaves alone.
inline bool IsPlaceholder(Value value) { return value.element_count() == 0; }

}  // namespace pteron::converter::onnx
