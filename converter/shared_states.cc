#include "converter/shared_states.h"

#include "cord/rope_set.h"
#include "shape/expr_text.h"

namespace pteron::converter {
namespace {

// For first values of one type.
bool AreEqual(const ConstantPtr& a, const ConstantPtr& b) {
  if (!a && !b) return true;
  Rope zeros;
  zeros.AppendZeros((a ? a : b)->byte_size());
  RopeSet distinct(1);
  const uint64_t place = Check(distinct.Add(a ? ToRope(a) : zeros));
  return place == Check(distinct.Add(b ? ToRope(b) : zeros));
}

}  // namespace

SharedStates::Form SharedStates::Form::Of(const Type& type) {
  Form form{type.dtype, {}, Text(type.dtype, Printable(shape::ToString(type.dims)))};
  for (const Expr& dim : type.dims) form.sizes.push_back(dim.is_constant() ? dim.offset() : -1);
  return form;
}

void SharedStates::Add(const std::string& method, const Graph& graph,
                       std::span<const Type> as_given) {
  const std::span<const Value> states = std::span(graph.main.inputs).last(graph.states.size());
  for (size_t i = 0; i < states.size(); ++i) {
    const Dims& dims = as_given[i].dims;
    const Entry own{method, Form::Of(as_given[i]), Form::Of(states[i]->type),
                    dims.empty() ? 0 : std::ranges::find(dims, states[i].dim(0)) - dims.begin(),
                    graph.states[i] ? graph.states[i]->constant : nullptr};
    const auto [entry, is_new] = entries_.try_emplace(states[i]->name, own);
    if (is_new) continue;
    const Entry& first = entry->second;
    const std::string state = Text("the state ", Quoted(states[i]->name));
    const std::string there = Text("in method ", Quoted(first.method));
    PTERON_EXPECT(own.given == first.given, state, " is ", own.given.text, " here, and ",
                  first.given.text, " ", there, "; state of one name is shared");
    PTERON_EXPECT(own.stored == first.stored && own.first_axis == first.first_axis, state,
                  " is held as ", own.stored.text, " here, and as ", first.stored.text, " ", there,
                  "; methods that share a cache must each add to it, along the same axis");
    PTERON_EXPECT(AreEqual(own.first_value, first.first_value), state,
                  " starts with another value here than ", there, "; state of one name is shared");
  }
}

}  // namespace pteron::converter
