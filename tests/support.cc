#include "tests/support.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <stdexcept>

namespace pteron::test {
namespace {

namespace fs = std::filesystem;

// Not by way of the library's own conversion, which is under test.
fs::path PathOf(const std::string& text) { return std::u8string(text.begin(), text.end()); }

}  // namespace

std::string SourcePath(const std::string& relative) { return PTERON_SOURCE_DIR "/" + relative; }

bool IsEmulated() { return std::getenv("PTERON_EMULATED") != nullptr; }

std::string DigitsProgram() { return SourcePath("tests/data/0.1/digits-native.pte"); }

std::vector<std::string> FilesIn(const std::string& folder) {
  std::vector<std::string> paths;
  for (const auto& entry : fs::directory_iterator(PathOf(folder))) {
    const std::u8string path = entry.path().u8string();
    paths.emplace_back(path.begin(), path.end());
  }
  return paths;
}

std::string ReadAll(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(PathOf(path), std::ios::binary).rdbuf();
  return contents.str();
}

void WriteAll(const std::string& path, const std::string& contents) {
  fs::create_directories(PathOf(path).parent_path());
  std::ofstream(PathOf(path), std::ios::binary) << contents;
}

int CountFiles(const std::string& folder) { return static_cast<int>(FilesIn(folder).size()); }

TempFolder::TempFolder() {
  const std::u8string root = fs::temp_directory_path().u8string();
  do {
    // Not ASCII, so that every test that uses a file also tests that.
    path_ = Text(std::string(root.begin(), root.end()), "/pteron-πτερόν-", std::random_device()());
  } while (!fs::create_directory(PathOf(path_)));
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(PathOf(path_), ignored);
}

std::vector<float> RandomFloats(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() >> 8) * 0x1p-23F - 1;
  return values;
}

std::vector<float> FloatsOf(const TensorView& tensor) {
  return {tensor.elements<float>().begin(), tensor.elements<float>().end()};
}

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(ErrorOf(status));
}

std::string ErrorOf(const absl::Status& status) {
  return std::string(status.ok() ? "ok" : MessageOf(status));
}

}  // namespace pteron::test
