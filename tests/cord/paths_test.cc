#include "cord/os/paths.h"

#include "converter/core/output.h"
#include "cord/spill.h"
#include "cord/write_folder.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

#ifdef _WIN32
constexpr bool kWindows = true;
#else
constexpr bool kWindows = false;
#endif

TEST(Paths, ANameFromAFileCannotLeaveItsFolder) {
  for (const char* inside : {"a", "a/b", "a/../b", "./a", "..a"})
    EXPECT_TRUE(os::StaysInside(inside)) << inside;
  for (const char* outside : {"", "..", "../a", "a/../../b", "/a"})
    EXPECT_FALSE(os::StaysInside(outside)) << outside;
  EXPECT_FALSE(os::StaysInside(std::string("a\0b", 3)));
  for (const char* name : {R"(..\a)", R"(\a)", "C:a", R"(C:\a)", R"(\\host\share\a)"})
    EXPECT_EQ(os::StaysInside(name), !kWindows) << name;
  for (const char* name : {"aux.npy", "NUL", "Com1.bin", "a."})
    EXPECT_EQ(os::IsReservedName(name), kWindows) << name;
  EXPECT_FALSE(os::IsReservedName("auxiliary.npy"));
}

TEST(Paths, TwoSpellingsOfAFileAreTheSameWhetherOrNotItExists) {
  const TempFolder folder;
  WriteAll(folder / "in/other", "");
  EXPECT_TRUE(converter::IsSameFile(folder / "模型", folder / "in/../模型"));
  WriteAll(folder / "模型", "");
  EXPECT_TRUE(converter::IsSameFile(folder / "模型", folder / "in/../模型"));
  EXPECT_FALSE(converter::IsSameFile(folder / "模型", folder / "in/other"));
}

TEST(Paths, AFileIsWrittenAndMappedBeyond260Characters) {
  const TempFolder folder;
  const std::string path = folder / std::string(250, 'x');
  Must(WriteFile(path, Rope::Copy(AsBytes("long"))));
  EXPECT_EQ(AsText(Must(MapFile(path)).bytes), "long");
  EXPECT_THAT(ErrorOf(MapFile(folder.path())), testing::HasSubstr("is a directory"));
  EXPECT_TRUE(absl::IsNotFound(MapFile(folder / "absent").status()));
}

TEST(WriteFolder, ReplacesManyFilesAndLeavesNoOther) {
  const TempFolder folder;
  for (const std::string contents : {"old", "new"}) {
    std::vector<FolderEntry> entries;
    entries.reserve(12);
    for (int i = 0; i < 12; ++i) entries.push_back({Text("é", i), Rope::Copy(AsBytes(contents))});
    Must(WriteFolder(folder / "a/b", entries));
    EXPECT_EQ(CountFiles(folder / "a/b"), 12);
    EXPECT_EQ(ReadAll(folder / "a/b/é11"), contents);
  }
}

TEST(Spill, GivesWritableZeros) {
  constexpr int64_t kSize = 3 << 20;
  const std::shared_ptr<std::byte[]> bytes = AllocateSpillable(kSize);
  EXPECT_EQ(std::count(bytes.get(), bytes.get() + kSize, std::byte{}), kSize);
  bytes[kSize - 1] = std::byte{1};
  EXPECT_EQ(std::count(bytes.get(), bytes.get() + kSize, std::byte{}), kSize - 1);
}

}  // namespace
}  // namespace pteron::test
