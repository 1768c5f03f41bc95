#include "tests/support.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <stdexcept>

namespace pteron::test {

std::string SourcePath(const std::string& relative) { return PTERON_SOURCE_DIR "/" + relative; }

bool IsEmulated() { return std::getenv("PTERON_EMULATED") != nullptr; }

std::string DigitsProgram() { return SourcePath("tests/data/0.1/digits-native.pte"); }

std::string ReadAll(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

void WriteAll(const std::string& path, const std::string& contents) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream(path, std::ios::binary) << contents;
}

int CountFiles(const std::string& folder) {
  return static_cast<int>(std::distance(std::filesystem::directory_iterator(folder), {}));
}

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "pteron-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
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
