#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/pages.h"
#include "base/status.h"

namespace pteron {
namespace {

absl::StatusOr<SharedBytes> MapDescriptor(int descriptor) {
  struct stat info {};
  if (fstat(descriptor, &info) != 0) return SystemError(errno, "cannot read");
  PTERON_REQUIRE(!S_ISDIR(info.st_mode), "is a directory, not a file");
  PTERON_REQUIRE(S_ISREG(info.st_mode), "is not a regular file, so it cannot be mapped");
  PTERON_REQUIRE(info.st_size > 0, "the file is empty");
  const auto size = static_cast<size_t>(info.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (address == MAP_FAILED) return SystemError(errno, "cannot map");
  PreferHugePages(address, size);
  return SharedBytes{{static_cast<const std::byte*>(address), size},
                     std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); })};
}

}  // namespace

SharedBytes SharedBytes::Own(std::string contents) {
  auto owner = std::make_shared<const std::string>(std::move(contents));
  return {AsBytes(*owner), owner};
}

absl::StatusOr<SharedBytes> MapFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    const int error = errno;
    return At(Printable(path), SystemError(error, "cannot open"));
  }
  absl::StatusOr<SharedBytes> mapping = MapDescriptor(descriptor);
  close(descriptor);
  if (!mapping.ok()) return At(Printable(path), mapping.status());
  return mapping;
}

}  // namespace pteron
