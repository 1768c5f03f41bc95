// Files of ours, damaged in every place, and one that is made to exhaust memory.
#include "base/bytes.h"
#include "pteron/builder.h"
#include "pteron/session.h"
#include "schema/program_generated.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

std::string SmallProgram() {
  const TempFolder folder;
  ProgramBuilder builder;
  const auto constant = builder.AddConstant(DType::kUInt8, {5}, absl::Cord("hello"), "greeting");
  builder.CallDelegate("Backend", absl::Cord("blob"), {constant},
                       {builder.AddTensor(DType::kUInt8, {5})});
  Must(builder.Write(folder / "small"));
  return ReadAll(folder / "small");
}

TEST(Damage, EveryFlippedBitOutsideTheRuntimeBlockIsNoticed) {
  std::string file = SmallProgram();
  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    if (bit / 8 >= 40 && bit / 8 < 64) continue;
    file[bit / 8] ^= static_cast<char>(1 << bit % 8);
    ASSERT_FALSE(Program::Open(Source::Memory(AsBytes(file)), {.verify_checksums = true}).ok())
        << "byte " << bit / 8 << ", bit " << bit % 8;
    file[bit / 8] ^= static_cast<char>(1 << bit % 8);
  }
}

TEST(Damage, AProgramCutAtAnyByteIsRefused) {
  const std::string file = SmallProgram();
  for (size_t size = 0; size < file.size(); ++size) {
    const std::string cut = file.substr(0, size);
    ASSERT_FALSE(Program::Open(Source::Memory(AsBytes(cut))).ok()) << size;
  }
}

TEST(Damage, AListThatIsSharedSoAsToFillMemoryIsRefused) {
  const auto open = [](size_t copies) {
    flatbuffers::FlatBufferBuilder builder;
    const std::vector<double> items(100'000);
    const auto list = wire::CreateDoubleListDirect(builder, &items);
    const std::vector values(copies,
                             wire::CreateValue(builder, wire::Content::DoubleList, list.Union()));
    const std::vector methods = {wire::CreateMethodDirect(builder, "forward", 0, &values)};
    wire::FinishProgramBuffer(builder, wire::CreateProgramDirect(builder, 0, &methods));
    return ErrorOf(Program::Open(
        Source::Memory(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())))));
  };
  EXPECT_EQ(open(10), "ok");
  EXPECT_THAT(open(50'000), testing::HasSubstr("stand for 37.3 GiB, above the limit of 16 times"));
}

}  // namespace
}  // namespace pteron::test
