// The zip archive that torch.export.save writes. A member's name is only ever a key.
#pragma once

#include "converter/core/zip_archive.h"
#include "converter/graph/constant.h"
#include "converter/import/pt2/program.h"

namespace pteron::converter::pt2 {

bool IsPickle(Bytes file);

// Everything here throws.
class Archive {
 public:
  // Tells any other zip file of PyTorch's by its members, and says what to save in its place.
  explicit Archive(const SharedBytes& file);

  const Program& program() const { return program_; }

  struct Stored {
    const Payload* payload;
    // Where the archive has them. A dimension that only repeats has size 1, and a complex number is
    // one more dimension.
    ConstantPtr elements;
  };
  // By its qualified name. Tensors that are tied lie in the same bytes.
  Stored Load(std::string_view name);

  // Without those that are empty.
  std::map<std::string, SharedBytes> ReadExtraFiles();

 private:
  bool Has(const std::string& member) const { return members_.contains(member); }
  std::string FindModel() const;
  SharedBytes Read(const std::string& member, uint64_t largest = UINT64_MAX);
  std::string ReadWord(const std::string& member);
  void ReadPayloads(const std::string& folder, const std::string& config);

  ZipArchive zip_;
  uint64_t room_;                          // for the members that are still to be read
  std::map<std::string, size_t> members_;  // without the folder that holds them all
  std::map<std::string, SharedBytes> contents_;
  Program program_;
  Payloads payloads_;
};

}  // namespace pteron::converter::pt2
