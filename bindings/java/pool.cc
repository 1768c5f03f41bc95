// The native half of pteron.ThreadPool. Its handle is a std::shared_ptr<ThreadPool>.
#include "bindings/java/jni_values.h"
#include "pteron/thread_pool.h"

namespace pteron::jni {
namespace {

using SharedPool = std::shared_ptr<ThreadPool>;

// A worker that cannot be attached still works, without the listener.
void Attach(JavaVM* machine, int worker) {
  char name[32];
  std::snprintf(name, sizeof(name), "pteron-worker-%d", worker);
  JavaVMAttachArgs arguments{JNI_VERSION_1_6, name, nullptr};
#ifdef __ANDROID__
  JNIEnv* env = nullptr;
#else
  void* env = nullptr;
#endif
  machine->AttachCurrentThreadAsDaemon(&env, &arguments);
}

// The Java side lets no exception through.
void Tell(JavaVM* machine, jobject events, jmethodID method, int worker, bool starts) {
  if (JNIEnv* const env = EnvironmentOf(machine)) {
    env->CallVoidMethod(events, method, worker, static_cast<jboolean>(starts));
    env->ExceptionClear();
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

PTERON_JNI(jlong, createPool, jint threads, jint priority, jobject events) {
  return Answer<jlong>(env, [&]() -> absl::StatusOr<jlong> {
    jmethodID method = env->GetMethodID(env->GetObjectClass(events), "tell", "(IZ)V");
    if (method == nullptr) throw JavaException();
    JavaVM* const machine = MachineOf(env);
    const std::shared_ptr<_jobject> held = Retain(env, events);
    ThreadPoolOptions options{.threads = threads,
                              .priority = static_cast<ThreadPoolOptions::Priority>(priority)};
    options.on_start = [=](int worker) {
      Attach(machine, worker);
      Tell(machine, held.get(), method, worker, true);
    };
    options.on_stop = [=](int worker) {
      Tell(machine, held.get(), method, worker, false);
      machine->DetachCurrentThread();
    };
    PTERON_ASSIGN_OR_RETURN(SharedPool pool, ThreadPool::Create(options));
    return HandleOf(new SharedPool(std::move(pool)));
  });
}

PTERON_JNI(void, freePool, jlong pool) { delete &ObjectAt<SharedPool>(pool); }

PTERON_JNI(jint, poolThreads, jlong pool) { return ObjectAt<SharedPool>(pool)->thread_count(); }

PTERON_JNI(jobjectArray, deniedSettings, jlong pool) {
  return Answer<jobjectArray>(
      env, [&] { return ToJava(env, ObjectAt<SharedPool>(pool)->denied_settings()); });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace pteron::jni
