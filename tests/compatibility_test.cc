// What a release promises: its files still run, and code written against its API still compiles.
#include <type_traits>

#include "converter/import/arrays/npy.h"
#include "converter/import/arrays/npz.h"
#include "cord/os/paths.h"
#include "pteron/builder.h"
#include "pteron/c_api.h"
#include "pteron/convert.h"
#include "pteron/repack.h"
#include "pteron/session.h"
#include "pteron/version.h"
#include "schema/native_header.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

TEST(Compatibility, TheFilesOfTheFirstReleaseGiveTheirOutputs) {
  const std::string folder = SourcePath("tests/data/0.1/");
  const converter::Array input = Must(converter::ReadNpy(folder + "input.npy"));
  for (const std::string name :
       {"small-native", "small-portable", "small-xnnpack", "small-native-external",
        "small-portable-external", "small-xnnpack-external", "varied-native", "counter-native"}) {
    SCOPED_TRACE(name);
    OpenOptions options{.verify_checksums = true};
    if (name.ends_with("external")) options.data.emplace_back(folder + name + ".ptd");
    Session session = Must(Session::Create(Must(Program::Open(folder + name + ".pte", options))));
    // The counter's output is that of its second run.
    Must(session.Run({input.view()}));
    const converter::Array expected =
        Must(converter::ReadNpy(folder + name.substr(0, name.find('-')) + ".npy"));
    EXPECT_THAT(FloatsOf(Must(session.Run({input.view()}))[0]),
                testing::Pointwise(testing::FloatNear(1e-5F), FloatsOf(expected.view())));
  }
}

// Each file has its input and the output of its second run beside it, which were made on x86-64.
class SecondRelease : public testing::Test {
 protected:
  void Open(const std::string& stem) {
    OpenOptions options{.verify_checksums = true};
    if (os::Exists(stem + ".ptd")) options.data.emplace_back(stem + ".ptd");
    session_ = Must(Session::Create(Must(Program::Open(stem + ".pte", options))));
    arrays_ = Must(converter::ParseNpz(Must(MapFile(stem + ".npz"))));
  }
  std::vector<float> Run() { return FloatsOf(Must(session().Run({arrays_.at("x").view()}))[0]); }
  auto IsExpected() {
    return testing::Pointwise(testing::FloatNear(1e-5F), FloatsOf(arrays_.at("y").view()));
  }
  Session& session() { return session_.value(); }

 private:
  std::optional<Session> session_;
  std::map<std::string, converter::Array> arrays_;
};

TEST_F(SecondRelease, ItsFilesGiveTheirOutputs) {
  int count = 0;
  for (const std::string& path : FilesIn(SourcePath("tests/data/0.2"))) {
    if (!path.ends_with(".pte")) continue;
    SCOPED_TRACE(path);
    Open(path.substr(0, path.size() - 4));
    Run();
    EXPECT_THAT(Run(), IsExpected());
    ++count;
  }
  EXPECT_EQ(count, 14);
}

TEST_F(SecondRelease, ItsSavedStateIsRestored) {
  const std::string stem = SourcePath("tests/data/0.2/cache-fp16");
  Open(stem);
  Must(session().state()->Restore(AsBytes(ReadAll(stem + ".state"))));
  EXPECT_THAT(Run(), IsExpected());
}

TEST(Compatibility, ANewerNativeVersionIsRefusedByNumber) {
  std::string file = ReadAll(DigitsProgram());
  const auto header = schema::EncodeNativeHeader(0, 0);
  file[file.find(AsText(Bytes(header).first(8))) + 4] = 99;
  EXPECT_THAT(ErrorOf(Session::Create(Must(Program::Open(Source::Memory(AsBytes(file)))))),
              testing::ContainsRegex("version 99.* 1"));
}

// Fields are named in order, since designated initializers depend on that.
TEST(Compatibility, TheOptionsKeepTheirFieldsAndDefaults) {
  [[maybe_unused]] const OpenOptions open{.mode = LoadMode::kMap,
                                          .data = {},
                                          .verify_checksums = false,
                                          .extensions = {.operators = {}, .delegates = {}}};
  [[maybe_unused]] const SessionOptions session{.method = "",
                                                .threads = 0,
                                                .executor = {},
                                                .memory_limit = 0,
                                                .iteration_limit = 0,
                                                .profile = false};
  [[maybe_unused]] const RunOptions run{.outputs = {}, .cancel = nullptr};
  [[maybe_unused]] const ThreadPoolOptions pool{.threads = 0,
                                                .on_start = {},
                                                .on_stop = {},
                                                .cpus = {},
                                                .strict_placement = false,
                                                .priority = ThreadPoolOptions::Priority::kRealtime,
                                                .polling = 0,
                                                .start_paused = false};
  [[maybe_unused]] const ConvertOptions convert{.backend = Backend::kXnnpack,
                                                .threads = 0,
                                                .alignment = 0,
                                                .dims = {{"", {.min = 0, .max = 0}}},
                                                .shapes = {},
                                                .constants = {},
                                                .external_weights = "",
                                                .data = {},
                                                .progress = {},
                                                .optimize = true};
  [[maybe_unused]] const ConvertReport converted{
      .signature =
          {.method = "",
           .inputs = {{.name = "", .dtype = {}, .shape = {{.min = 0, .max = 0, .text = ""}}}},
           .outputs = {}},
      .file_size = 0,
      .data_size = 0,
      .tensor_count = 0,
      .warnings = {},
      .undelegated = {{.name = "", .count = 0, .reason = ""}},
      .phases = {{.name = "", .seconds = 0, .nodes = 0}},
      .expression_count = 0,
      .expression_seconds = 0,
      .largest_expressions = {{.node = "", .text = "", .size = 0, .depth = 0}},
      .rules_fired = {}};
  [[maybe_unused]] const RepackOptions repack{.threads = 0,
                                              .alignment = 0,
                                              .data = {},
                                              .external_weights = "",
                                              .set = {},
                                              .unset = {},
                                              .progress = {}};
  [[maybe_unused]] const RepackReport repacked{.file_size = 0, .data_size = 0, .warnings = {}};
  [[maybe_unused]] const WriteOptions write{.threads = 0, .alignment = 0, .progress = {}};
  [[maybe_unused]] const OperatorProfile profile{
      .name = "", .origin = "", .result = "", .calls = 0, .seconds = 0, .flops = 0, .bytes = 0};
  [[maybe_unused]] const DelegateData delegate{.blob = {}, .options = {}, .named_data = {}};
  EXPECT_EQ(OpenOptions().mode, LoadMode::kMap);
  EXPECT_EQ(ConvertOptions().backend, Backend::kNative);
  EXPECT_EQ(ConvertOptions().alignment, 128);
  EXPECT_EQ(SessionOptions().iteration_limit, 10'000'000);
  EXPECT_EQ(ThreadPoolOptions().polling, 50);
  EXPECT_EQ(Version(), pteron_version());
}

// The calls that no other test or example makes.
static_assert(requires(ProgramBuilder builder, ProgramBuilder::Value value, CustomCall& call,
                       Session& session, ThreadPool& pool, absl::Cord cord) {
  builder.BeginMethod("");
  builder.AddNamedData("", cord);
  builder.CallDelegate("", cord, {value}, {value}, {{"", ""}});
  { builder.AddIntegers({1}) } -> std::same_as<ProgramBuilder::Value>;
  { builder.AddTensorList({value}) } -> std::same_as<ProgramBuilder::Value>;
  { call.argument_count() } -> std::same_as<size_t>;
  { call.Integer(0) } -> std::same_as<absl::StatusOr<int64_t>>;
  { call.Real(0) } -> std::same_as<absl::StatusOr<double>>;
  { call.Integers(0) } -> std::same_as<absl::StatusOr<std::vector<int64_t>>>;
  { call.String(0) } -> std::same_as<absl::StatusOr<std::string_view>>;
  { session.profile() } -> std::same_as<std::vector<OperatorProfile>>;
  { session.threads().ReasonText() } -> std::same_as<std::string_view>;
  { pool.chosen_count() } -> std::same_as<ThreadCount>;
  { SupportedOnnxOperators()[0].limits } -> std::same_as<std::string&>;
});

}  // namespace
}  // namespace pteron::test
