// What the fuzzers have found, and the sample files cut at every byte.
#include <filesystem>

#include "tests/fuzz/targets.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

// Returns how many targets accept the bytes.
int TryAll(const std::string& bytes) {
  int accepted = 0;
  for (const FuzzTarget& target : FuzzTargets()) accepted += target.run(AsBytes(bytes)) ? 1 : 0;
  return accepted;
}

// These fail by crashing, above all under the sanitizers.
TEST(Fuzz, NoFindingCrashes) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("tests/data/findings"))) {
    TryAll(ReadAll(entry.path()));
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Fuzz, ASampleOfEachKindIsAcceptedWholeAndRefusedWhenCutAtAnyByte) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("tests/data/samples"))) {
    const std::string file = ReadAll(entry.path());
    ASSERT_GT(TryAll(file), 0) << entry.path();
    for (size_t size = 0; size < file.size(); ++size) {
      for (const FuzzTarget& target : FuzzTargets()) {
        ASSERT_TRUE(target.name == "shape" || !target.run(AsBytes(file).first(size)))
            << entry.path() << " cut to " << size << " passes " << target.name;
      }
    }
    ++count;
  }
  EXPECT_GE(count, 8);
}

}  // namespace
}  // namespace pteron::test
