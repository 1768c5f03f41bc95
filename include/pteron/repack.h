// Rewriting a .pte or .ptd file without changing what it computes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pteron/metadata.h"
#include "pteron/progress.h"
#include "pteron/source.h"

namespace pteron {

struct RepackOptions {
  // By default the file keeps its thread count, and its alignment if that is to pages.
  std::optional<uint32_t> threads;
  std::optional<uint64_t> alignment;
  // The program's data files. Their tensors move into the output, or to `external_weights`.
  std::vector<Source> data;
  // A .ptd file to move the weights to.
  std::string external_weights;
  Metadata set;
  std::vector<std::string> unset;
  Progress progress;
  // Files to store in the program, each in place of any attachment with its name.
  std::map<std::string, Source> attachments;
  // The names of attachments to remove.
  std::vector<std::string> detach;
};

struct RepackReport {
  uint64_t file_size = 0;
  uint64_t data_size = 0;  // of the external weights
  std::vector<std::string> warnings;
};

// Writes the current layout, with equal constants stored once and a new checksum. An input that
// fails its own checksum is refused. Delegate blobs of other backends keep their exact bytes.
// `output` may be `input`, even while another process runs it.
absl::StatusOr<RepackReport> Repack(const std::string& input, const std::string& output,
                                    const RepackOptions& options = {});

}  // namespace pteron
