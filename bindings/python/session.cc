#include "pteron/session.h"

#include <nanobind/stl/optional.h>

#include "absl/container/inlined_vector.h"
#include "bindings/python/arrays.h"
#include "bindings/python/gil.h"
#include "bindings/python/state.h"
#include "bindings/python/strings.h"

namespace pteron::python {
namespace {

template <typename T>
using Few = absl::InlinedVector<T, 8>;

struct Pool {
  explicit Pool(int threads) : executor(Check(ThreadPool::Create({.threads = threads}))) {}

  std::shared_ptr<ThreadPool> executor;
};

std::string NamesOf(const std::vector<TensorSpec>& specs) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) names.push_back(Quoted(spec.name));
  return names.empty() ? "none" : Join(names);
}

class BoundSession {
 public:
  // The caller keeps `state` alive.
  BoundSession(const Program& program, nb::handle method, SharedState& state, int threads,
               const Pool* pool, std::optional<int64_t> memory_limit,
               std::optional<int64_t> iteration_limit, std::optional<uint64_t> seed)
      : state_(state) {
    SessionOptions options{
        .method = NameOf(method), .threads = threads, .seed = seed, .state = state.state};
    if (pool != nullptr) options.executor = pool->executor;
    options.memory_limit = memory_limit.value_or(options.memory_limit);
    options.iteration_limit = iteration_limit.value_or(options.iteration_limit);
    WithoutGil([&] {
      const std::scoped_lock turn(state_);
      session_.emplace(Check(Session::Create(program, options)));
    });
    for (const TensorSpec& input : signature().inputs) input_names_.push_back(StrOf(input.name));
    for (const TensorSpec& output : signature().outputs) {
      output_names_.push_back(StrOf(output.name));
      output_places_[output_names_.back()] = output_names_.size() - 1;
    }
  }

  // The first inputs are `in_order`, and the rest are `named`. `wanted` names outputs, and if it is
  // empty, all are.
  nb::list Run(const nb::tuple& in_order, const nb::dict& named, const nb::tuple& wanted) {
    const Few<size_t> places = PlacesOf(wanted);
    const Few<Argument> arguments = ArgumentsOf(in_order, named);
    Few<TensorView> inputs;
    for (const Argument& argument : arguments) inputs.push_back(argument.view());
    Few<Result> results;
    Interruptibly([&](const std::atomic<bool>& interrupted) {
      const std::scoped_lock turn(state_);
      const auto outputs = Check(session_->Run(inputs, {.cancel = &interrupted}));
      for (const size_t place : places) results.emplace_back(outputs[place]);
    });
    nb::list arrays;
    for (Result& result : results) arrays.append(std::move(result).ToArray());
    return arrays;
  }

  // All outputs, by name.
  nb::dict RunForAll(const nb::tuple& in_order, const nb::dict& named) {
    const nb::list arrays = Run(in_order, named, nb::tuple());
    nb::dict outputs;
    for (size_t i = 0; i < output_names_.size(); ++i) outputs[output_names_[i]] = arrays[i];
    return outputs;
  }

  int threads() const { return session_->threads().count; }

 private:
  const Signature& signature() const { return session_->signature(); }

  Few<size_t> PlacesOf(const nb::tuple& wanted) const {
    Few<size_t> places;
    for (const nb::handle name : wanted) {
      const nb::object place = output_places_.get(name, nb::none());
      PTERON_EXPECT(!place.is_none(), "there is no output ", Quoted(NameOf(name)),
                    "; the model has ", NamesOf(signature().outputs));
      places.push_back(nb::cast<size_t>(place));
    }
    if (places.empty()) {
      for (size_t i = 0; i < signature().outputs.size(); ++i) places.push_back(i);
    }
    return places;
  }

  Few<Argument> ArgumentsOf(const nb::tuple& in_order, const nb::dict& named) const {
    const std::vector<TensorSpec>& specs = signature().inputs;
    if (in_order.size() + named.size() != specs.size()) FailToMatch(in_order.size(), named);
    Few<Argument> arguments;
    arguments.reserve(specs.size());
    for (size_t i = 0; i < specs.size(); ++i) {
      const nb::object value =
          i < in_order.size() ? in_order[i] : named.get(input_names_[i], nb::handle());
      if (!value.is_valid()) FailToMatch(in_order.size(), named);
      arguments.emplace_back(value, "input", specs[i].name, specs[i].dtype);
    }
    return arguments;
  }

  [[noreturn]] void FailToMatch(size_t in_order, const nb::dict& named) const {
    const std::vector<TensorSpec>& specs = signature().inputs;
    for (const auto [key, value] : named) {
      const std::string name = NameOf(key);
      const size_t place = std::ranges::find(specs, name, &TensorSpec::name) - specs.begin();
      PTERON_EXPECT(place < specs.size(), "there is no input ", Quoted(name), "; the model has ",
                    NamesOf(specs));
      PTERON_EXPECT(place >= in_order, "input ", Quoted(name), " is given twice");
    }
    std::vector<TensorSpec> missing;
    for (size_t i = in_order; i < specs.size(); ++i) {
      if (!named.contains(input_names_[i])) missing.push_back(specs[i]);
    }
    PTERON_EXPECT(missing.empty(), "no value is given for ", NamesOf(missing));
    Fail("the model has ", Counted(std::ssize(specs), "input"), ", not ", in_order + named.size());
  }

  SharedState& state_;
  std::optional<Session> session_;
  std::vector<nb::str> input_names_;
  std::vector<nb::str> output_names_;
  nb::dict output_places_;
};

}  // namespace

void BindSession(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Pool>(module, "ThreadPool").def(nb::init<int>()).def("threads", [](const Pool& pool) {
    return pool.executor->thread_count();
  });
  nb::class_<BoundSession>(module, "Session")
      .def(nb::init<const Program&, nb::handle, SharedState&, int, const Pool*,
                    std::optional<int64_t>, std::optional<int64_t>, std::optional<uint64_t>>(),
           "program"_a, "method"_a, "state"_a, "threads"_a, "pool"_a.none(),
           "memory_limit"_a.none(), "iteration_limit"_a.none(), "seed"_a.none(),
           nb::keep_alive<1, 4>())
      .def("run", &BoundSession::Run)
      .def("run_for_all", &BoundSession::RunForAll)
      .def("threads", &BoundSession::threads);
}

}  // namespace pteron::python
