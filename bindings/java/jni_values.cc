#include "bindings/java/jni_values.h"

#include <limits>

namespace pteron::jni {
namespace {

template <typename T>
T Made(T object) {
  if (object == nullptr) throw JavaException();
  return object;
}

jsize LengthOf(size_t size) {
  if (size > std::numeric_limits<jsize>::max()) throw std::bad_alloc();
  return static_cast<jsize>(size);
}

void Throw(JNIEnv* env, const absl::Status& error) {
  jclass kind = Made(env->FindClass("pteron/PteronException"));
  jmethodID make = Made(env->GetMethodID(kind, "<init>", "(I[B)V"));
  jobject thrown =
      Made(env->NewObject(kind, make, error.raw_code(), ToJava(env, AsBytes(MessageOf(error)))));
  env->Throw(static_cast<jthrowable>(thrown));
}

}  // namespace

void Guard(JNIEnv* env, absl::FunctionRef<absl::Status()> body) noexcept {
  try {
    if (const absl::Status status = body(); !status.ok()) Throw(env, status);
  } catch (const JavaException&) {
    return;
  } catch (const std::exception& error) {
    if (jclass kind = env->FindClass("java/lang/OutOfMemoryError"))
      env->ThrowNew(kind, error.what());
  }
}

std::string TextOf(JNIEnv* env, jbyteArray bytes) {
  std::string text(env->GetArrayLength(bytes), 0);
  env->GetByteArrayRegion(bytes, 0, LengthOf(text.size()), reinterpret_cast<jbyte*>(text.data()));
  return text;
}

std::vector<int64_t> NumbersOf(JNIEnv* env, jlongArray numbers) {
  std::vector<jlong> list(env->GetArrayLength(numbers));
  env->GetLongArrayRegion(numbers, 0, LengthOf(list.size()), list.data());
  return {list.begin(), list.end()};
}

MutableBytes BytesOf(JNIEnv* env, jobject buffer) {
  return {static_cast<std::byte*>(env->GetDirectBufferAddress(buffer)),
          static_cast<size_t>(std::max<jlong>(env->GetDirectBufferCapacity(buffer), 0))};
}

std::vector<MutableBytes> BytesOfEach(JNIEnv* env, jobjectArray buffers) {
  std::vector<MutableBytes> all(env->GetArrayLength(buffers));
  for (size_t i = 0; i < all.size(); ++i) {
    jobject buffer = Made(env->GetObjectArrayElement(buffers, static_cast<jsize>(i)));
    all[i] = BytesOf(env, buffer);
    env->DeleteLocalRef(buffer);
  }
  return all;
}

jbyteArray ToJava(JNIEnv* env, Bytes bytes) {
  const jsize length = LengthOf(bytes.size());
  jbyteArray array = Made(env->NewByteArray(length));
  env->SetByteArrayRegion(array, 0, length, reinterpret_cast<const jbyte*>(bytes.data()));
  return array;
}

jlongArray ToJava(JNIEnv* env, std::span<const int64_t> numbers) {
  const std::vector<jlong> list(numbers.begin(), numbers.end());
  jlongArray array = Made(env->NewLongArray(LengthOf(list.size())));
  env->SetLongArrayRegion(array, 0, LengthOf(list.size()), list.data());
  return array;
}

jobjectArray ToJava(JNIEnv* env, std::span<const std::string> texts) {
  jobjectArray array =
      Made(env->NewObjectArray(LengthOf(texts.size()), Made(env->FindClass("[B")), nullptr));
  for (size_t i = 0; i < texts.size(); ++i) {
    jbyteArray text = ToJava(env, AsBytes(texts[i]));
    env->SetObjectArrayElement(array, static_cast<jsize>(i), text);
    env->DeleteLocalRef(text);
  }
  return array;
}

std::shared_ptr<_jobject> Retain(JNIEnv* env, jobject object) {
  jobject global = env->NewGlobalRef(object);
  if (global == nullptr) throw std::bad_alloc();
  return {global, [machine = MachineOf(env)](jobject held) {
            if (JNIEnv* const now = EnvironmentOf(machine)) now->DeleteGlobalRef(held);
          }};
}

JavaVM* MachineOf(JNIEnv* env) {
  JavaVM* machine = nullptr;
  env->GetJavaVM(&machine);
  return machine;
}

JNIEnv* EnvironmentOf(JavaVM* machine) {
  void* env = nullptr;
  return machine->GetEnv(&env, JNI_VERSION_1_6) == JNI_OK ? static_cast<JNIEnv*>(env) : nullptr;
}

}  // namespace pteron::jni
