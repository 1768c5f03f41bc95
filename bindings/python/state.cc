#include "bindings/python/state.h"

#include <pthread.h>

#include <chrono>

#include "bindings/python/arrays.h"
#include "bindings/python/gil.h"
#include "bindings/python/strings.h"

namespace pteron::python {
namespace {

// How often a waiting thread asks whether the holder still exists.
constexpr std::chrono::milliseconds kPatience{250};

std::atomic<int> forks{0};

void Use(SharedState& shared, absl::FunctionRef<void(State&)> work) {
  WithoutGil([&] {
    const std::scoped_lock turn(shared);
    work(*shared.state);
  });
}

std::optional<TensorView> Find(const State& state, std::string_view name) {
  for (const State::Entry& entry : state.entries()) {
    if (entry.name == name) return entry.value;
  }
  return std::nullopt;
}

nb::list Names(SharedState& shared) {
  std::vector<std::string> names;
  Use(shared, [&](const State& state) {
    for (const State::Entry& entry : state.entries()) names.push_back(entry.name);
  });
  return ListOf(names);
}

nb::object Get(SharedState& shared, nb::handle key) {
  const std::string name = NameOf(key);
  std::optional<Result> copy;
  Use(shared, [&](const State& state) {
    if (const auto value = Find(state, name)) copy.emplace(*value);
  });
  return copy ? std::move(*copy).ToArray() : nb::none();
}

void Set(SharedState& shared, nb::handle key, nb::handle value) {
  const std::string name = NameOf(key);
  std::optional<DType> dtype;
  Use(shared, [&](const State& state) {
    if (const auto old = Find(state, name)) dtype = old->dtype;
  });
  const Argument array(value, "state", name, dtype);
  Use(shared, [&](State& state) { Check(state.Set(name, array.view())); });
}

int64_t Length(SharedState& shared) {
  int64_t length = 0;
  Use(shared, [&](const State& state) { length = state.length(); });
  return length;
}

void Reset(SharedState& shared) {
  Use(shared, [](State& state) { state.Reset(); });
}

void Truncate(SharedState& shared, int64_t length, nb::handle key) {
  const std::string name = NameOf(key);
  Use(shared, [&](State& state) { Check(state.Truncate(length, name)); });
}

nb::bytes Save(SharedState& shared) {
  std::vector<std::byte> saved;
  Use(shared, [&](const State& state) { saved = Check(state.Save()); });
  return nb::bytes(saved.data(), saved.size());
}

void Restore(SharedState& shared, nb::handle buffer) {
  const SharedBytes saved = CopyOfBuffer(buffer);
  Use(shared, [&](State& state) { Check(state.Restore(saved.bytes)); });
}

}  // namespace

void SharedState::lock() {
  for (bool locked = mutex_.try_lock(); !locked;) {
    locked = mutex_.try_lock_for(kPatience);
    if (!locked && forks_at_lock_ != forks) {
      converter::Throw(absl::StatusCode::kFailedPrecondition,
                       {"another thread was using the session when the process forked; make a new "
                        "session in this process"});
    }
  }
  forks_at_lock_.store(forks, std::memory_order_relaxed);
}

void BindState(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
  nb::class_<SharedState>(module, "State")
      .def(nb::init<>())
      .def("names", Names)
      .def("get", Get)
      .def("set", Set, nb::arg(), nb::arg().none())
      .def("length", Length)
      .def("reset", Reset)
      .def("truncate", Truncate)
      .def("save", Save)
      .def("restore", Restore);
}

}  // namespace pteron::python
