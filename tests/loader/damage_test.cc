// Files of ours, damaged in every place.
#include "base/bytes.h"
#include "pteron/builder.h"
#include "pteron/session.h"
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

}  // namespace
}  // namespace pteron::test
