/* The runtime, for C and for other languages. No exception crosses this interface.
 *
 * A function that can fail returns NULL, or an error that the caller frees. Options are set through
 * functions, so that later releases can add some. The C++ headers give the contracts in full.
 */
#ifndef PTERON_C_API_H_
#define PTERON_C_API_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pteron_error pteron_error;
typedef struct pteron_open_options pteron_open_options;
typedef struct pteron_program pteron_program;
typedef struct pteron_pool_options pteron_pool_options;
typedef struct pteron_pool pteron_pool;
typedef struct pteron_session_options pteron_session_options;
typedef struct pteron_session pteron_session;
typedef struct pteron_state pteron_state;

/* The common dtypes. The numbers are those of pteron::DType, which has the rest. */
enum {
  PTERON_UINT8 = 0,
  PTERON_INT8 = 1,
  PTERON_INT16 = 2,
  PTERON_INT32 = 3,
  PTERON_INT64 = 4,
  PTERON_FLOAT16 = 5,
  PTERON_FLOAT32 = 6,
  PTERON_FLOAT64 = 7,
  PTERON_COMPLEX64 = 9,
  PTERON_COMPLEX128 = 10,
  PTERON_BOOL = 11,
  PTERON_BFLOAT16 = 15
};
enum { PTERON_LOAD_MAP, PTERON_LOAD_PREFETCH, PTERON_LOAD_LOCK, PTERON_LOAD_READ };
enum {
  PTERON_PRIORITY_INHERITED,
  PTERON_PRIORITY_LOW,
  PTERON_PRIORITY_HIGH,
  PTERON_PRIORITY_REALTIME
};
/* The common error codes. The numbers are those of absl::StatusCode. */
enum {
  PTERON_CANCELLED = 1,
  PTERON_INVALID = 3,
  PTERON_NOT_FOUND = 5,
  PTERON_EXHAUSTED = 8,
  PTERON_UNSUPPORTED = 12,
  PTERON_DAMAGED = 15
};

/* Dense and row-major. It owns neither its shape nor its elements. */
typedef struct pteron_tensor {
  int32_t dtype;
  size_t rank;
  const int64_t* shape;
  const void* data;
} pteron_tensor;

typedef struct pteron_buffer {
  void* data;
  size_t size;
} pteron_buffer;

const char* pteron_version(void);
/* 0 for a number that names no dtype. */
size_t pteron_element_size(int32_t dtype);

int pteron_error_code(const pteron_error* error);
const char* pteron_error_message(const pteron_error* error);
/* Every free function accepts NULL. */
void pteron_error_free(pteron_error* error);

/* Programs. Wherever options are taken, NULL means the defaults. */
pteron_error* pteron_open_options_create(pteron_open_options** out);
void pteron_open_options_free(pteron_open_options* options);
pteron_error* pteron_open_options_set_mode(pteron_open_options* options, int mode);
pteron_error* pteron_open_options_set_verify_checksums(pteron_open_options* options, int verify);
pteron_error* pteron_open_options_add_data(pteron_open_options* options, const char* path);
pteron_error* pteron_open_options_add_data_descriptor(pteron_open_options* options, int descriptor,
                                                      uint64_t offset, uint64_t length);
pteron_error* pteron_open_options_add_data_memory(pteron_open_options* options, const void* data,
                                                  size_t size);

pteron_error* pteron_program_open(const char* path, const pteron_open_options* options,
                                  pteron_program** out);
/* A length of 0 means up to the end of the file. The descriptor stays the caller's. */
pteron_error* pteron_program_open_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                             const pteron_open_options* options,
                                             pteron_program** out);
/* The bytes must outlive the program, its sessions and their states, unless the mode is
   PTERON_LOAD_READ. */
pteron_error* pteron_program_open_memory(const void* data, size_t size,
                                         const pteron_open_options* options, pteron_program** out);
/* Its sessions may outlive it. */
void pteron_program_free(pteron_program* program);

size_t pteron_program_method_count(const pteron_program* program);
/* NULL past the last. */
const char* pteron_program_method_name(const pteron_program* program, size_t index);
/* The header's thread count, 0 for "choose at load", or -1 if the file records none. */
int64_t pteron_program_recorded_threads(const pteron_program* program);
/* Value `index` of a metadata entry. A scalar has rank 0, and a string is a vector of bytes. */
pteron_error* pteron_program_metadata(const pteron_program* program, const char* key, size_t index,
                                      pteron_tensor* out);
/* The files that travel with the model, in the order of their names. NULL past the last. */
size_t pteron_program_attachment_count(const pteron_program* program);
const char* pteron_program_attachment_name(const pteron_program* program, size_t index);
/* The bytes lie in the program, and last as long as it or any of its sessions. */
pteron_error* pteron_program_attachment(const pteron_program* program, const char* name,
                                        const void** data, size_t* size);

/* Thread pools. */
typedef void (*pteron_thread_callback)(int worker, void* user_data);

pteron_error* pteron_pool_options_create(pteron_pool_options** out);
void pteron_pool_options_free(pteron_pool_options* options);
pteron_error* pteron_pool_options_set_threads(pteron_pool_options* options, int threads);
/* Either callback may be NULL. */
pteron_error* pteron_pool_options_set_callbacks(pteron_pool_options* options,
                                                pteron_thread_callback on_start,
                                                pteron_thread_callback on_stop, void* user_data);
pteron_error* pteron_pool_options_set_cpus(pteron_pool_options* options, const int* cpus,
                                           size_t count, int strict);
pteron_error* pteron_pool_options_set_priority(pteron_pool_options* options, int priority);
pteron_error* pteron_pool_options_set_polling(pteron_pool_options* options, int level);
pteron_error* pteron_pool_options_set_start_paused(pteron_pool_options* options, int paused);

pteron_error* pteron_pool_create(const pteron_pool_options* options, pteron_pool** out);
/* The threads stop when the last session that uses them is freed too. */
void pteron_pool_free(pteron_pool* pool);
int pteron_pool_thread_count(const pteron_pool* pool);
/* A setting that the system refused; NULL past the last. */
const char* pteron_pool_denied_setting(const pteron_pool* pool, size_t index);
void pteron_pool_pause(pteron_pool* pool);
void pteron_pool_resume(pteron_pool* pool);

/* State. Its entries are those of the sessions that have been created with it. */
pteron_error* pteron_state_create(pteron_state** out);
/* Its sessions may outlive it. */
void pteron_state_free(pteron_state* state);

size_t pteron_state_count(const pteron_state* state);
/* The tensor is valid until the state changes. `name` and `is_cache` may be NULL. */
pteron_error* pteron_state_entry(const pteron_state* state, size_t index, const char** name,
                                 pteron_tensor* out, int* is_cache);
int64_t pteron_state_length(const pteron_state* state);

void pteron_state_reset(pteron_state* state);
/* With a name of NULL, every cache. */
pteron_error* pteron_state_truncate(pteron_state* state, int64_t length, const char* name);
pteron_error* pteron_state_set(pteron_state* state, const char* name, const pteron_tensor* value);
/* The caller gives the buffer's data to pteron_saved_state_free. */
pteron_error* pteron_state_save(const pteron_state* state, pteron_buffer* out);
void pteron_saved_state_free(void* data);
pteron_error* pteron_state_restore(pteron_state* state, const void* data, size_t size);

/* Sessions. */
typedef void (*pteron_job)(void* job_data, int index);
/* Calls job(job_data, i) for each i below `jobs`, and returns when all have returned. */
typedef void (*pteron_run_jobs)(void* user_data, int jobs, pteron_job job, void* job_data);

pteron_error* pteron_session_options_create(pteron_session_options** out);
void pteron_session_options_free(pteron_session_options* options);
pteron_error* pteron_session_options_set_method(pteron_session_options* options, const char* name);
pteron_error* pteron_session_options_set_threads(pteron_session_options* options, int threads);
pteron_error* pteron_session_options_set_pool(pteron_session_options* options, pteron_pool* pool);
pteron_error* pteron_session_options_set_executor(pteron_session_options* options, int threads,
                                                  pteron_run_jobs run, void* user_data);
pteron_error* pteron_session_options_set_memory_limit(pteron_session_options* options,
                                                      int64_t bytes);
pteron_error* pteron_session_options_set_iteration_limit(pteron_session_options* options,
                                                         int64_t count);
pteron_error* pteron_session_options_set_seed(pteron_session_options* options, uint64_t seed);
pteron_error* pteron_session_options_set_state(pteron_session_options* options,
                                               pteron_state* state);

pteron_error* pteron_session_create(const pteron_program* program,
                                    const pteron_session_options* options, pteron_session** out);
void pteron_session_free(pteron_session* session);

/* A new handle, which the caller frees, on the state that the session has. */
pteron_error* pteron_session_state(const pteron_session* session, pteron_state** out);
int pteron_session_thread_count(const pteron_session* session);
const char* pteron_session_thread_reason(const pteron_session* session);
size_t pteron_session_input_count(const pteron_session* session);
size_t pteron_session_output_count(const pteron_session* session);
/* The tensor has no data, and a size that is not fixed is -1. `name` may be NULL. */
pteron_error* pteron_session_input(const pteron_session* session, size_t index, const char** name,
                                   pteron_tensor* out);
pteron_error* pteron_session_output(const pteron_session* session, size_t index, const char** name,
                                    pteron_tensor* out);

/* Fills `outputs`, which are valid until the next run. `buffers` is NULL, or has one buffer for
 * each output, which is then written there. */
pteron_error* pteron_session_run(pteron_session* session, const pteron_tensor* inputs,
                                 size_t input_count, pteron_tensor* outputs, size_t output_count,
                                 const pteron_buffer* buffers);
/* From any thread. Ends the run in progress or, if there is none, the next one. */
void pteron_session_cancel(pteron_session* session);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* PTERON_C_API_H_ */
