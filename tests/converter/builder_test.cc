#include "pteron/builder.h"

#include "base/bytes.h"
#include "pteron/repack.h"
#include "pteron/session.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::Cord CordOf(const std::vector<float>& values) {
  return absl::Cord(std::string(AsText(std::as_bytes(std::span(values)))));
}

// Adds each constant to the input in turn.
ProgramBuilder Sum(const std::vector<std::vector<float>>& constants,
                   const std::string& op = "aten::add.out") {
  const std::vector<int64_t> shape = {std::ssize(constants[0])};
  ProgramBuilder builder;
  ProgramBuilder::Value sum = builder.AddInput(DType::kFloat32, shape);
  for (const std::vector<float>& constant : constants) {
    const auto next = builder.AddTensor(DType::kFloat32, shape);
    builder.CallOperator(op,
                         {sum, builder.AddConstant(DType::kFloat32, shape, CordOf(constant)),
                          builder.AddLiteral(int64_t{1})},
                         {next});
    sum = next;
  }
  builder.AddOutput(sum);
  return builder;
}

absl::StatusOr<std::vector<float>> RunOn(const std::string& path, const std::vector<float>& input,
                                         const OpenOptions& options = {}) {
  PTERON_ASSIGN_OR_RETURN(const Program program, Program::Open(path, options));
  PTERON_ASSIGN_OR_RETURN(Session session, Session::Create(program));
  const int64_t shape[] = {std::ssize(input)};
  PTERON_ASSIGN_OR_RETURN(const auto outputs,
                          session.Run({{DType::kFloat32, shape, input.data()}}));
  return FloatsOf(outputs[0]);
}

TEST(Builder, ACallMayWriteOverItsOwnInput) {
  const TempFolder folder;
  ProgramBuilder builder;
  const auto x = builder.AddInput(DType::kFloat32, {4});
  builder.CallOperator("aten::flip.out", {x, builder.AddIntegers({0})}, {x});
  builder.CallOperator("aten::mul.out", {x, x}, {x});
  builder.AddOutput(x);
  Must(builder.Write(folder / "in place"));
  EXPECT_THAT(Must(RunOn(folder / "in place", {1, 2, 3, 4})), ElementsAre(16, 9, 4, 1));
}

TEST(Builder, WhatItWritesRunsAndKeepsItsMetadata) {
  const TempFolder folder;
  ProgramBuilder builder = Sum({{1, 2}, {10, 20}, {100, 200}});
  builder.SetMetadata("limit", {int64_t{7}, std::string("tokens")});
  Must(builder.Write(folder / "sum", {.threads = 3}));
  EXPECT_THAT(Must(RunOn(folder / "sum", {0.5, 0})), ElementsAre(111.5, 222));
  const Program program = Must(Program::Open(folder / "sum"));
  EXPECT_EQ(program.recorded_threads(), 3U);
  EXPECT_EQ(std::get<int64_t>(program.metadata().at("limit").at(0)), 7);
  EXPECT_EQ(std::get<std::string>(program.metadata().at("limit").at(1)), "tokens");
}

TEST(Builder, StoresEqualConstantsOnce) {
  const TempFolder folder;
  const std::vector<float> weights = RandomFloats(10000);
  Must(Sum({weights, weights, weights}).Write(folder / "sum"));
  EXPECT_LT(ReadAll(folder / "sum").size(), 45000);
}

TEST(Builder, ReportsAMistakeAndWritesNothing) {
  const TempFolder folder;
  ProgramBuilder builder;
  builder.AddOutput(builder.AddConstant(DType::kFloat32, {3}, CordOf({1})));
  EXPECT_THAT(ErrorOf(builder.Write(folder / "bad")), HasSubstr("12"));
  EXPECT_EQ(CountFiles(folder.path()), 0);
}

TEST(Extensions, BelongToOneProgram) {
  const TempFolder folder;
  Must(Sum({{1, 2}}, "my::second.out").Write(folder / "custom"));
  OpenOptions options;
  options.extensions.operators["my::second.out"] = [](CustomCall& call) -> absl::Status {
    PTERON_ASSIGN_OR_RETURN(const TensorView second, call.Input(1));
    PTERON_ASSIGN_OR_RETURN(void* out, call.Output(3, second.dtype, second.shape));
    std::memcpy(out, second.data, second.byte_size());
    return absl::OkStatus();
  };
  EXPECT_THAT(Must(RunOn(folder / "custom", {5, 5}, options)), ElementsAre(1, 2));
  EXPECT_THAT(ErrorOf(RunOn(folder / "custom", {5, 5})),
              HasSubstr("lacks: the operator my::second.out"));
}

TEST(Repack, KeepsMeaningThroughAnyChainOfOptions) {
  const TempFolder folder;
  const std::string path = folder / "sum";
  for (unsigned seed = 1; seed < 8; ++seed) {
    const std::vector<float> input = RandomFloats(seed * 7, seed);
    Must(Sum({RandomFloats(seed * 7, seed + 1), input, input}).Write(path));
    const std::vector<float> expected = Must(RunOn(path, input));
    Must(Repack(path, path,
                {.threads = seed, .alignment = 16 << seed, .external_weights = folder / "data"}));
    EXPECT_THAT(ErrorOf(RunOn(path, input)), HasSubstr(".ptd"));
    EXPECT_EQ(Must(RunOn(path, input, {.data = {folder / "data"}, .verify_checksums = true})),
              expected);
    Must(Repack(path, path, {.data = {folder / "data"}}));
    EXPECT_EQ(Must(RunOn(path, input, {.verify_checksums = true})), expected);
    EXPECT_EQ(Must(Program::Open(path)).recorded_threads(), seed);
  }
}

}  // namespace
}  // namespace pteron::test
