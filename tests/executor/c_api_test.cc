#include "pteron/c_api.h"

#include <atomic>

#include "base/bytes.h"
#include "base/mapped_file.h"
#include "pteron/builder.h"
#include "pteron/convert.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

int CodeOf(pteron_error* error) {
  const int code = error == nullptr ? 0 : pteron_error_code(error);
  pteron_error_free(error);
  return code;
}

TEST(CApi, ReturnsErrorsForMissingFilesAndNullArguments) {
  pteron_program* program = nullptr;
  pteron_error* error = pteron_program_open("absent.pte", nullptr, &program);
  EXPECT_THAT(pteron_error_message(error), testing::StartsWith("absent.pte: "));
  EXPECT_EQ(CodeOf(error), PTERON_NOT_FOUND);
  EXPECT_EQ(program, nullptr);
  EXPECT_EQ(CodeOf(pteron_program_open(nullptr, nullptr, &program)), PTERON_INVALID);
  EXPECT_EQ(CodeOf(pteron_program_open(DigitsProgram().c_str(), nullptr, nullptr)), PTERON_INVALID);
  EXPECT_EQ(CodeOf(pteron_session_run(nullptr, nullptr, 0, nullptr, 0, nullptr)), PTERON_INVALID);
}

TEST(CApi, GivesAttachmentsWhereTheyLie) {
  const TempFolder folder;
  const std::string labels = "zero\none\n";
  const std::string model = ReadAll(SourcePath("examples/digits/digits.onnx"));
  Must(ConvertMethods({{"classify", Source::Memory(AsBytes(model))}}, folder / "model.pte",
                      {.attachments = {{"labels", Source::Memory(AsBytes(labels))}}}));
  const SharedBytes aligned = Must(MapFile(folder / "model.pte"));
  const std::string_view file = AsText(aligned.bytes);
  pteron_program* program = nullptr;
  ASSERT_EQ(CodeOf(pteron_program_open_memory(file.data(), file.size(), nullptr, &program)), 0);
  EXPECT_STREQ(pteron_program_method_name(program, 0), "classify");
  EXPECT_EQ(pteron_program_attachment_count(program), 1);
  EXPECT_STREQ(pteron_program_attachment_name(program, 0), "labels");
  EXPECT_EQ(pteron_program_attachment_name(program, 1), nullptr);
  const void* data = nullptr;
  size_t size = 0;
  ASSERT_EQ(CodeOf(pteron_program_attachment(program, "labels", &data, &size)), 0);
  EXPECT_EQ(data, file.data() + file.find(labels));
  EXPECT_EQ(size, labels.size());
  EXPECT_EQ(CodeOf(pteron_program_attachment(program, "pteron.notes", &data, &size)),
            PTERON_NOT_FOUND);
  pteron_program_free(program);
}

TEST(CApi, SessionsShareAStateThatCanBeSavedResetAndRestored) {
  pteron_program* program = nullptr;
  pteron_session_options* options = nullptr;
  pteron_session* sessions[2] = {};
  pteron_state* state = nullptr;
  const std::string path = SourcePath("tests/data/0.1/counter-native.pte");
  ASSERT_EQ(CodeOf(pteron_program_open(path.c_str(), nullptr, &program)), 0);
  ASSERT_EQ(CodeOf(pteron_session_create(program, nullptr, &sessions[0])), 0);
  ASSERT_EQ(CodeOf(pteron_session_state(sessions[0], &state)), 0);
  ASSERT_EQ(CodeOf(pteron_session_options_create(&options)), 0);
  ASSERT_EQ(CodeOf(pteron_session_options_set_state(options, state)), 0);
  ASSERT_EQ(CodeOf(pteron_session_create(program, options, &sessions[1])), 0);
  pteron_session_options_free(options);
  pteron_program_free(program);

  const std::vector<float> numbers = RandomFloats(1000);
  pteron_tensor input{};
  ASSERT_EQ(CodeOf(pteron_session_input(sessions[0], 0, nullptr, &input)), 0);
  input.data = numbers.data();
  const auto run = [&](int session) {
    pteron_tensor output{};
    EXPECT_EQ(CodeOf(pteron_session_run(sessions[session], &input, 1, &output, 1, nullptr)), 0);
    return FloatsOf({DType::kFloat32, {output.shape, output.rank}, output.data});
  };
  const std::vector<float> first = run(0);
  pteron_buffer saved{};
  ASSERT_EQ(CodeOf(pteron_state_save(state, &saved)), 0);
  const std::vector<float> second = run(1);
  EXPECT_NE(second, first);
  pteron_state_reset(state);
  EXPECT_EQ(run(1), first);
  run(0);
  ASSERT_EQ(CodeOf(pteron_state_restore(state, saved.data, saved.size)), 0);
  EXPECT_EQ(run(0), second);
  pteron_saved_state_free(saved.data);

  const char* name = nullptr;
  pteron_tensor entry{};
  int is_cache = 1;
  ASSERT_EQ(pteron_state_count(state), 1);
  ASSERT_EQ(CodeOf(pteron_state_entry(state, 0, &name, &entry, &is_cache)), 0);
  EXPECT_EQ(is_cache, 0);
  EXPECT_EQ(CodeOf(pteron_state_truncate(state, 0, name)), PTERON_INVALID);
  entry.data = numbers.data();
  ASSERT_EQ(CodeOf(pteron_state_set(state, name, &entry)), 0);
  ASSERT_EQ(CodeOf(pteron_state_entry(state, 0, nullptr, &entry, nullptr)), 0);
  EXPECT_EQ(*static_cast<const float*>(entry.data), numbers[0]);
  pteron_state_free(state);
  for (pteron_session* session : sessions) pteron_session_free(session);
}

TEST(CApi, ASessionOutlivesItsProgramAndPoolHandles) {
  std::atomic<int> alive = 0;
  pteron_pool_options* pool_options = nullptr;
  pteron_pool* pool = nullptr;
  ASSERT_EQ(CodeOf(pteron_pool_options_create(&pool_options)), 0);
  ASSERT_EQ(CodeOf(pteron_pool_options_set_threads(pool_options, 3)), 0);
  ASSERT_EQ(CodeOf(pteron_pool_options_set_callbacks(
                pool_options, [](int, void* count) { ++*static_cast<std::atomic<int>*>(count); },
                [](int, void* count) { --*static_cast<std::atomic<int>*>(count); }, &alive)),
            0);
  ASSERT_EQ(CodeOf(pteron_pool_create(pool_options, &pool)), 0);

  pteron_program* program = nullptr;
  pteron_session_options* options = nullptr;
  pteron_session* session = nullptr;
  ASSERT_EQ(CodeOf(pteron_program_open(DigitsProgram().c_str(), nullptr, &program)), 0);
  EXPECT_STREQ(pteron_program_method_name(program, 0), "forward");
  ASSERT_EQ(CodeOf(pteron_session_options_create(&options)), 0);
  ASSERT_EQ(CodeOf(pteron_session_options_set_pool(options, pool)), 0);
  ASSERT_EQ(CodeOf(pteron_session_create(program, options, &session)), 0);
  pteron_session_options_free(options);
  pteron_pool_options_free(pool_options);
  pteron_pool_free(pool);
  pteron_program_free(program);
  EXPECT_EQ(pteron_session_thread_count(session), 3);
  EXPECT_EQ(alive, 2);

  const char* name = nullptr;
  pteron_tensor output{};
  ASSERT_EQ(CodeOf(pteron_session_output(session, 0, &name, &output)), 0);
  EXPECT_STREQ(name, "probabilities");
  EXPECT_THAT(std::vector(output.shape, output.shape + output.rank), testing::ElementsAre(-1, 10));

  const Images images(2);
  const pteron_tensor input{PTERON_FLOAT32, 4, images.shape.data(), images.pixels.data()};
  pteron_session_cancel(session);
  EXPECT_EQ(CodeOf(pteron_session_run(session, &input, 1, &output, 1, nullptr)), PTERON_CANCELLED);
  ASSERT_EQ(CodeOf(pteron_session_run(session, &input, 1, &output, 1, nullptr)), 0);
  EXPECT_EQ(output.shape[0], 2);
  pteron_session_free(session);
  EXPECT_EQ(alive, 0);
}

TEST(CApi, ASeedRepeatsRandomNumbers) {
  const TempFolder folder;
  const std::string path = folder / "draw.pte";
  ProgramBuilder builder;
  const ProgramBuilder::Value number = builder.AddTensor(DType::kFloat64, {1});
  builder.CallOperator("aten::rand.out", {builder.AddIntegers({1})}, {number});
  builder.AddOutput(number);
  Must(builder.Write(path));
  pteron_program* program = nullptr;
  pteron_session_options* options = nullptr;
  ASSERT_EQ(CodeOf(pteron_program_open(path.c_str(), nullptr, &program)), 0);
  ASSERT_EQ(CodeOf(pteron_session_options_create(&options)), 0);
  std::vector<double> draws;
  for (const uint64_t seed : {5, 6, 5}) {
    pteron_session* session = nullptr;
    pteron_tensor output{};
    ASSERT_EQ(CodeOf(pteron_session_options_set_seed(options, seed)), 0);
    ASSERT_EQ(CodeOf(pteron_session_create(program, options, &session)), 0);
    ASSERT_EQ(CodeOf(pteron_session_run(session, nullptr, 0, &output, 1, nullptr)), 0);
    draws.push_back(*static_cast<const double*>(output.data));
    pteron_session_free(session);
  }
  EXPECT_NE(draws[0], draws[1]);
  EXPECT_EQ(draws[0], draws[2]);
  pteron_session_options_free(options);
  pteron_program_free(program);
}

TEST(CApi, StopsAnExceptionFromTheAppsExecutor) {
  pteron_program* program = nullptr;
  pteron_session_options* options = nullptr;
  pteron_session* session = nullptr;
  ASSERT_EQ(CodeOf(pteron_program_open(DigitsProgram().c_str(), nullptr, &program)), 0);
  ASSERT_EQ(CodeOf(pteron_session_options_create(&options)), 0);
  ASSERT_EQ(
      CodeOf(pteron_session_options_set_executor(
          options, 2, [](void*, int, pteron_job, void*) { throw std::bad_alloc(); }, nullptr)),
      0);
  ASSERT_EQ(CodeOf(pteron_session_create(program, options, &session)), 0);
  const Images images(50);
  const pteron_tensor input{PTERON_FLOAT32, 4, images.shape.data(), images.pixels.data()};
  pteron_tensor output{};
  EXPECT_EQ(CodeOf(pteron_session_run(session, &input, 1, &output, 1, nullptr)), PTERON_EXHAUSTED);
  pteron_session_free(session);
  pteron_session_options_free(options);
  pteron_program_free(program);
}

}  // namespace
}  // namespace pteron::test
