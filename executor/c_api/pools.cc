#include "executor/c_api/handles.h"

struct pteron_pool_options {  // NOLINT(readability-identifier-naming)
  pteron::ThreadPoolOptions options;
};

using pteron::c_api::Guard;
using pteron::c_api::Set;

pteron_error* pteron_pool_options_create(pteron_pool_options** out) {
  return Set({out}, [&] { *out = new pteron_pool_options; });
}

void pteron_pool_options_free(pteron_pool_options* options) { delete options; }

pteron_error* pteron_pool_options_set_threads(pteron_pool_options* options, int threads) {
  return Set({options}, [&] { options->options.threads = threads; });
}

pteron_error* pteron_pool_options_set_callbacks(pteron_pool_options* options,
                                                pteron_thread_callback on_start,
                                                pteron_thread_callback on_stop, void* user_data) {
  const auto bound = [user_data](pteron_thread_callback callback) -> std::function<void(int)> {
    if (callback == nullptr) return nullptr;
    return [=](int worker) { callback(worker, user_data); };
  };
  return Set({options}, [&] {
    options->options.on_start = bound(on_start);
    options->options.on_stop = bound(on_stop);
  });
}

pteron_error* pteron_pool_options_set_cpus(pteron_pool_options* options, const int* cpus,
                                           size_t count, int strict) {
  return Guard({options}, [&] {
    PTERON_REQUIRE(cpus != nullptr || count == 0, "the list of CPUs is NULL");
    options->options.cpus.assign(cpus, cpus + count);
    options->options.strict_placement = strict != 0;
    return absl::OkStatus();
  });
}

pteron_error* pteron_pool_options_set_priority(pteron_pool_options* options, int priority) {
  return Guard({options}, [&] {
    PTERON_REQUIRE(priority >= PTERON_PRIORITY_INHERITED && priority <= PTERON_PRIORITY_REALTIME,
                   "there is no priority ", priority);
    options->options.priority = static_cast<pteron::ThreadPoolOptions::Priority>(priority);
    return absl::OkStatus();
  });
}

pteron_error* pteron_pool_options_set_polling(pteron_pool_options* options, int level) {
  return Set({options}, [&] { options->options.polling = level; });
}

pteron_error* pteron_pool_options_set_start_paused(pteron_pool_options* options, int paused) {
  return Set({options}, [&] { options->options.start_paused = paused != 0; });
}

pteron_error* pteron_pool_create(const pteron_pool_options* options, pteron_pool** out) {
  return Guard({out}, [&] {
    *out = nullptr;
    PTERON_ASSIGN_OR_RETURN(
        auto pool, pteron::ThreadPool::Create(options != nullptr ? options->options
                                                                 : pteron::ThreadPoolOptions()));
    *out = new pteron_pool{std::move(pool)};
    return absl::OkStatus();
  });
}

void pteron_pool_free(pteron_pool* pool) { delete pool; }

int pteron_pool_thread_count(const pteron_pool* pool) {
  return pool == nullptr ? 0 : pool->pool->thread_count();
}

const char* pteron_pool_denied_setting(const pteron_pool* pool, size_t index) {
  if (pool == nullptr || index >= pool->pool->denied_settings().size()) return nullptr;
  return pool->pool->denied_settings()[index].c_str();
}

void pteron_pool_pause(pteron_pool* pool) {
  if (pool != nullptr) pool->pool->Pause();
}

void pteron_pool_resume(pteron_pool* pool) {
  if (pool != nullptr) pool->pool->Resume();
}
