// The native half of pteron.Session. The types of several tensors go as one list of numbers: for
// each, its dtype, its rank and its sizes.
#include "pteron/session.h"

#include "bindings/java/jni_values.h"

namespace pteron::jni {
namespace {

struct LiveSession {
  Session session;
  std::span<const TensorView> results;
  std::atomic<bool> cancel = false;
};

void AddType(DType dtype, std::span<const int64_t> shape, std::vector<int64_t>& types) {
  types.push_back(static_cast<int64_t>(dtype));
  types.push_back(std::ssize(shape));
  types.insert(types.end(), shape.begin(), shape.end());
}

const std::vector<TensorSpec>& SpecsOf(jlong session, jboolean outputs) {
  const Signature& signature = ObjectAt<LiveSession>(session).session.signature();
  return outputs != 0 ? signature.outputs : signature.inputs;
}

State& StateOf(jlong session) { return *ObjectAt<LiveSession>(session).session.state(); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

PTERON_JNI(jlong, createSession, jlong program, jbyteArray method, jint threads, jlong pool,
           jlong shares_state_with, jlong memory_limit) {
  return Answer<jlong>(env, [&]() -> absl::StatusOr<jlong> {
    SessionOptions options{
        .method = TextOf(env, method), .threads = threads, .memory_limit = memory_limit};
    if (pool != 0) options.executor = ObjectAt<std::shared_ptr<ThreadPool>>(pool);
    if (shares_state_with != 0)
      options.state = ObjectAt<LiveSession>(shares_state_with).session.state();
    PTERON_ASSIGN_OR_RETURN(Session session, Session::Create(ObjectAt<Program>(program), options));
    return HandleOf(new LiveSession{std::move(session)});
  });
}

PTERON_JNI(void, freeSession, jlong session) { delete &ObjectAt<LiveSession>(session); }

PTERON_JNI(jint, sessionThreads, jlong session) {
  return ObjectAt<LiveSession>(session).session.threads().count;
}

PTERON_JNI(jobjectArray, specNames, jlong session, jboolean outputs) {
  return Answer<jobjectArray>(env, [&] {
    std::vector<std::string> names;
    for (const TensorSpec& spec : SpecsOf(session, outputs)) names.push_back(spec.name);
    return ToJava(env, names);
  });
}

PTERON_JNI(jlongArray, specTypes, jlong session, jboolean outputs) {
  return Answer<jlongArray>(env, [&] {
    std::vector<int64_t> types;
    for (const TensorSpec& spec : SpecsOf(session, outputs)) {
      std::vector<int64_t> shape;
      shape.reserve(spec.shape.size());
      for (const Dimension& dim : spec.shape) shape.push_back(dim.is_fixed() ? dim.max : -1);
      AddType(spec.dtype, shape, types);
    }
    return ToJava(env, types);
  });
}

// Java has checked that each input's buffer holds its shape. Gives the types of the results.
PTERON_JNI(jlongArray, run, jlong session, jlongArray input_types, jobjectArray inputs,
           jobjectArray outputs) {
  return Answer<jlongArray>(env, [&]() -> absl::StatusOr<jlongArray> {
    auto& live = ObjectAt<LiveSession>(session);
    const std::vector<int64_t> given = NumbersOf(env, input_types);
    std::span<const int64_t> rest = given;
    std::vector<TensorView> views;
    for (const MutableBytes bytes : BytesOfEach(env, inputs)) {
      views.push_back({static_cast<DType>(rest[0]), rest.subspan(2, rest[1]), bytes.data()});
      rest = rest.subspan(2 + rest[1]);
    }
    const auto results = live.session.Run(views, {BytesOfEach(env, outputs), &live.cancel});
    live.cancel = false;
    PTERON_ASSIGN_OR_RETURN(live.results, results);
    std::vector<int64_t> types;
    for (const TensorView& result : live.results) AddType(result.dtype, result.shape, types);
    return ToJava(env, types);
  });
}

// Of the run that has just ended, into a buffer of its size.
PTERON_JNI(void, copyResult, jlong session, jint index, jobject buffer) {
  const MutableBytes to = BytesOf(env, buffer);
  const void* const from = ObjectAt<LiveSession>(session).results[index].data;
  std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
}

PTERON_JNI(void, cancel, jlong session) { ObjectAt<LiveSession>(session).cancel = true; }

PTERON_JNI(jlong, stateLength, jlong session) { return StateOf(session).length(); }

PTERON_JNI(void, resetState, jlong session) { StateOf(session).Reset(); }

PTERON_JNI(void, truncateState, jlong session, jlong length) {
  Guard(env, [&] { return StateOf(session).Truncate(length); });
}

PTERON_JNI(jbyteArray, saveState, jlong session) {
  return Answer<jbyteArray>(env, [&]() -> absl::StatusOr<jbyteArray> {
    PTERON_ASSIGN_OR_RETURN(const std::vector<std::byte> saved, StateOf(session).Save());
    return ToJava(env, Bytes(saved));
  });
}

PTERON_JNI(void, restoreState, jlong session, jbyteArray saved) {
  Guard(env, [&] { return StateOf(session).Restore(AsBytes(TextOf(env, saved))); });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace pteron::jni
