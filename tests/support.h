// What the C++ tests share.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/status.h"
#include "pteron/tensor.h"

namespace pteron::test {

// Of a file in the checkout.
std::string SourcePath(const std::string& relative);
// The digits model as a native program, which takes any batch.
std::string DigitsProgram();

std::string ReadAll(const std::string& path);
void WriteAll(const std::string& path, const std::string& contents);
// The paths of the entries, and their number.
std::vector<std::string> FilesIn(const std::string& folder);
int CountFiles(const std::string& folder);

// Removed with all that it holds.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  ~TempFolder();
  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

// In [-1, 1), the same for the same seed.
std::vector<float> RandomFloats(size_t count, unsigned seed = 1);

struct Images {
  explicit Images(int64_t batch) : shape{batch, 1, 8, 8}, pixels(RandomFloats(batch * 64)) {}
  TensorView view() const { return {DType::kFloat32, shape, pixels.data()}; }

  std::vector<int64_t> shape;
  std::vector<float> pixels;
};

std::vector<float> FloatsOf(const TensorView& tensor);

// These throw on an error, which fails the test.
void Must(const absl::Status& status);
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// The message, or "ok".
std::string ErrorOf(const absl::Status& status);
template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return ErrorOf(result.status());
}

// Whether qemu-user runs the tests. It ignores limits on address space.
bool IsEmulated();

// For fork, resource limits and the protection of pages.
#if defined(_WIN32) || defined(__EMSCRIPTEN__)
#define PTERON_HAS_UNIX_PROCESSES 0
#else
#define PTERON_HAS_UNIX_PROCESSES 1
#endif

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
inline constexpr bool kSanitized = true;
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace pteron::test
