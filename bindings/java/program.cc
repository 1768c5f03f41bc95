// The native half of pteron.Program and pteron.Source.
#include "pteron/program.h"

#include "bindings/java/jni_values.h"
#include "pteron/version.h"

namespace pteron::jni {
namespace {

using Sources = std::vector<Source>;

// The field is private, but JNI may read it. Android has renamed it.
absl::StatusOr<jint> NumberOf(JNIEnv* env, jobject descriptor) {
#ifdef __ANDROID__
  constexpr const char* kField = "descriptor";
#else
  constexpr const char* kField = "fd";
#endif
  jfieldID field = env->GetFieldID(env->GetObjectClass(descriptor), kField, "I");
  if (field == nullptr) throw JavaException();
  const jint number = env->GetIntField(descriptor, field);
  PTERON_REQUIRE(number >= 0, "the FileDescriptor is closed, or is a handle of Windows");
  return number;
}

template <typename Make>
void Add(JNIEnv* env, jlong sources, Make make) {
  Guard(env, [&] {
    ObjectAt<Sources>(sources).push_back(make());
    return absl::OkStatus();
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

PTERON_JNI(jbyteArray, version) {
  return Answer<jbyteArray>(env, [&] { return ToJava(env, AsBytes(Version())); });
}

PTERON_JNI(jint, descriptorNumber, jobject descriptor) {
  return Answer<jint>(env, [&] { return NumberOf(env, descriptor); });
}

PTERON_JNI(jlong, createSources) {
  return Answer<jlong>(env, [] { return HandleOf(new Sources); });
}

PTERON_JNI(void, freeSources, jlong sources) { delete &ObjectAt<Sources>(sources); }

PTERON_JNI(void, addPath, jlong sources, jbyteArray path) {
  Add(env, sources, [&] { return Source(TextOf(env, path)); });
}

PTERON_JNI(void, addDescriptor, jlong sources, jint descriptor, jlong offset, jlong length) {
  Add(env, sources, [&] {
    return Source::Descriptor(descriptor, offset,
                              length < 0 ? std::nullopt : std::optional<uint64_t>(length));
  });
}

PTERON_JNI(void, addMemory, jlong sources, jobject buffer) {
  Add(env, sources, [&] { return Source::Memory(BytesOf(env, buffer), Retain(env, buffer)); });
}

// The first source is the program, and the others are its data files.
PTERON_JNI(jlong, openProgram, jlong sources) {
  return Answer<jlong>(env, [&]() -> absl::StatusOr<jlong> {
    const Sources& all = ObjectAt<Sources>(sources);
    PTERON_ASSIGN_OR_RETURN(Program program,
                            Program::Open(all[0], {.data = {all.begin() + 1, all.end()}}));
    return HandleOf(new Program(std::move(program)));
  });
}

PTERON_JNI(void, freeProgram, jlong program) { delete &ObjectAt<Program>(program); }

PTERON_JNI(jobjectArray, methods, jlong program) {
  return Answer<jobjectArray>(
      env, [&] { return ToJava(env, ObjectAt<Program>(program).method_names()); });
}

PTERON_JNI(jbyteArray, attachment, jlong program, jbyteArray name) {
  return Answer<jbyteArray>(env, [&]() -> absl::StatusOr<jbyteArray> {
    const auto attachments = ObjectAt<Program>(program).attachments();
    const std::string wanted = TextOf(env, name);
    const auto found = attachments.find(wanted);
    if (found != attachments.end()) return ToJava(env, found->second);
    return MakeError(absl::StatusCode::kNotFound, {"there is no attachment ", Quoted(wanted)});
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace pteron::jni
