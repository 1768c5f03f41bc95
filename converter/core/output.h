// A program on its way to the disk, with or without a data file.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "loader/tensor_file.h"
#include "serializer/data_writer.h"
#include "serializer/program_writer.h"

namespace pteron::converter {

class Output {
 public:
  // Creates the files at once, so that one that cannot be written shows before the work. With an
  // empty `data_path`, weights stay in the program.
  static absl::StatusOr<Output> Create(const std::string& program_path,
                                       const std::string& data_path, const ProgramLayout& layout,
                                       Caching caching = Caching::kAll);

  ProgramContents& program() { return program_; }
  bool has_data_file() const { return data_file_ != nullptr; }

  // Makes `tensor` a constant with these bytes. With a data file, one that has a key goes there; a
  // key stands for one tensor, so only its first bytes are stored. `packing` is the note for it.
  void Store(schema::Tensor& tensor, Rope bytes, const std::string& key,
             const std::string& packing = {});
  // Bytes that delegates look up by key.
  void StoreNamed(const std::string& key, const std::optional<schema::TensorType>& type,
                  Rope bytes);

  // Maps files that are to stay in the program, as named data.
  absl::Status Attach(const std::map<std::string, Source>& files);
  // By name. Write checks the names.
  std::map<std::string, Rope>& attachments() { return attachments_; }

  // Puts all that an old data file holds into the new one, ahead of anything with the same key.
  void KeepData(const TensorFile& old);

  // `wish`, or that with a suffix if an earlier call returned it.
  std::string UniqueKey(const std::string& wish);
  // As that, for a weight. With a data file, both files note its recipe under the key.
  std::string UniqueKey(const std::string& wish, const std::string& recipe);

  // Writes both files in full, and asks for `approval`, before it puts either in place.
  absl::Status Write(const Progress& progress, const std::function<absl::Status()>& approval = {});
  // Whether several methods may have the same weights. Those then stay out of the blobs.
  bool shares_weights = false;

  // Fails if either file would replace `source`, which the message calls `role`.
  absl::Status CheckSpares(const Source& source, std::string_view role) const;

  uint64_t program_size() const { return program_size_; }
  uint64_t data_size() const { return data_size_; }

 private:
  Output() = default;
  void DescribeData();
  absl::Status StoreAttachments();

  std::string path_;
  std::string data_path_;
  ProgramLayout layout_;
  ProgramContents program_;
  DataContents data_;
  std::map<std::string, Rope> attachments_;
  std::set<std::string> stored_keys_;
  std::map<std::string, int> key_uses_;
  std::unique_ptr<AtomicFile> program_file_;
  std::unique_ptr<AtomicFile> data_file_;
  bool keeps_data_ = false;
  uint64_t program_size_ = 0;
  uint64_t data_size_ = 0;
};

// Whether the two paths name one file, now or once it is written.
bool IsSameFile(const std::string& a, const std::string& b);
// Fails if writing `output` would replace one of the files that hold the source's weights.
absl::Status CheckSparesWeights(const std::string& output,
                                std::span<const std::string> weight_paths);

}  // namespace pteron::converter
