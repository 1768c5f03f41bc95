// Telling a file's format from its first bytes.
#pragma once

#include <string_view>

#include "base/bytes.h"

namespace pteron::schema {

enum class FileFormat {
  kUnknown,
  kProgram,  // of any version
  kBundledProgram,
  kTensorData,
  kOnnx,
  kSafetensors,
  kGguf,
  kNumpy,
  kTensorFlowLite,
  kZip,
  kGitLfsPointer,
  kWebPage,
  kJson,
};

// A guess, to choose a reader or word a message. Only the reader can tell that the file is valid.
FileFormat DetectFormat(Bytes file);

// A clause such as "it is a NumPy array".
std::string_view DescribeFormat(FileFormat format);

}  // namespace pteron::schema
