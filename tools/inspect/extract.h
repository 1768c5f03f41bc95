// Writing a file's tensors, or one of its delegate blobs, to files of their own.
#pragma once

#include "pteron/progress.h"
#include "tools/inspect/subject.h"

namespace pteron::tools {

struct ExtractedFile {
  std::string path;
  std::string contents;  // for people
};

// Without `names`, all the tensors that the file holds. They are unpacked and row-major. `output`
// is a folder, unless it ends in ".npy", ".safetensors" or ".ptd". A file in the folder has a name
// made of the safe characters of its tensor's, and ends in ".npy", or ".bin" for raw bytes.
// An attachment gets no such ending; if it alone is named, `output` is its file, unless it is a
// folder already or ends in "/".
absl::StatusOr<std::vector<ExtractedFile>> ExtractTensors(const Subject& subject,
                                                          const std::vector<std::string>& names,
                                                          const std::string& output,
                                                          const Progress& progress);

// Delegates are numbered through all methods, as the dump shows them.
absl::StatusOr<std::vector<ExtractedFile>> ExtractDelegate(const Subject& subject, size_t index,
                                                           const std::string& output,
                                                           const Progress& progress);

}  // namespace pteron::tools
