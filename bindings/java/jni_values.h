// Passing values and errors between C++ and the JVM. Text goes as UTF-8 bytes, since JNI's own
// encoding of strings is not UTF-8.
#pragma once

#include <jni.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/status.h"

// Defines a static method of pteron.Native.
#define PTERON_JNI(result, name, ...)                            \
  extern "C" JNIEXPORT result JNICALL Java_pteron_Native_##name( \
      [[maybe_unused]] JNIEnv* env, jclass /*owner*/ __VA_OPT__(, ) __VA_ARGS__)

namespace pteron::jni {

// Unwinds to Guard, when a call to the JVM has left an exception pending.
struct JavaException {};

// Runs `body`, and turns its error into a PteronException.
void Guard(JNIEnv* env, absl::FunctionRef<absl::Status()> body) noexcept;

// For a body that gives a StatusOr. After an error, the JVM ignores the result.
template <typename T, typename Body>
T Answer(JNIEnv* env, Body body) noexcept {
  T result{};
  Guard(env, [&] {
    absl::StatusOr<T> answer = body();
    if (answer.ok()) result = *answer;
    return answer.status();
  });
  return result;
}

template <typename T>
T& ObjectAt(jlong handle) {
  return *reinterpret_cast<T*>(static_cast<intptr_t>(handle));  // NOLINT(performance-no-int-to-ptr)
}
template <typename T>
jlong HandleOf(T* object) {
  return reinterpret_cast<intptr_t>(object);
}

std::string TextOf(JNIEnv* env, jbyteArray bytes);
std::vector<int64_t> NumbersOf(JNIEnv* env, jlongArray numbers);
// Of a direct buffer, which Java has sliced to its remaining bytes.
MutableBytes BytesOf(JNIEnv* env, jobject buffer);
std::vector<MutableBytes> BytesOfEach(JNIEnv* env, jobjectArray buffers);

jbyteArray ToJava(JNIEnv* env, Bytes bytes);
jlongArray ToJava(JNIEnv* env, std::span<const int64_t> numbers);
jobjectArray ToJava(JNIEnv* env, std::span<const std::string> texts);

// Keeps an object alive. The last copy must go on a thread that is attached.
std::shared_ptr<_jobject> Retain(JNIEnv* env, jobject object);
JavaVM* MachineOf(JNIEnv* env);
// Null on a thread that is not attached.
JNIEnv* EnvironmentOf(JavaVM* machine);

}  // namespace pteron::jni
