#include "pteron/repack.h"

#include <algorithm>
#include <bit>
#include <future>

#include "base/status.h"
#include "converter/import/weights/weight_file.h"
#include "converter/repack/copy_program.h"
#include "loader/metadata.h"
#include "loader/unknown_fields.h"

namespace pteron {
namespace {

using converter::IsSameFile;

// No file records its alignment, so it is taken from where the segments are.
uint64_t AlignmentOf(std::span<const Bytes> segments, Bytes file) {
  constexpr uint64_t kUsual = 128;
  constexpr uint64_t kSmallestPage = 4 << 10;
  constexpr uint64_t kLargestPage = 64 << 10;
  uint64_t offsets = 0;
  for (const Bytes segment : segments)
    offsets |= segment.empty() ? 0 : segment.data() - file.data();
  // Less than a page is taken for chance.
  if (offsets == 0 || offsets % kSmallestPage != 0) return kUsual;
  return std::min(uint64_t{1} << std::countr_zero(offsets), kLargestPage);
}

absl::Status EditMetadata(const ProgramFile& file, const RepackOptions& options,
                          ProgramContents& program) {
  // It also removes an entry of text with that key.
  const auto check = [&](const std::string& key, bool must_exist) {
    const auto old = std::ranges::find(file.methods, key, &schema::Method::name);
    const bool was_text = program.notes.erase(Text(schema::kMetadataNote, key)) > 0;
    PTERON_REQUIRE(old != file.methods.end() || was_text || !must_exist, file.name,
                   ": there is no metadata ", Quoted(key));
    PTERON_REQUIRE(old == file.methods.end() || IsMetadata(*old), file.name, ": ", Quoted(key),
                   " is a method that computes, not metadata");
    return absl::OkStatus();
  };
  for (const std::string& key : options.unset) {
    PTERON_RETURN_IF_ERROR(check(key, true));
    std::erase_if(program.methods,
                  [&](const schema::Method& method) { return method.name == key; });
  }
  for (const auto& [key, values] : options.set) {
    PTERON_RETURN_IF_ERROR(check(key, false));
    const auto old = std::ranges::find(program.methods, key, &schema::Method::name);
    (old == program.methods.end() ? program.methods.emplace_back() : *old) =
        program.MetadataMethod(key, values);
  }
  return absl::OkStatus();
}

absl::StatusOr<RepackReport> RepackData(TensorFile file, const std::string& output,
                                        const RepackOptions& options) {
  PTERON_REQUIRE(
      !options.threads && options.data.empty() && options.external_weights.empty() &&
          options.set.empty() && options.unset.empty() && options.attachments.empty() &&
          options.detach.empty(),
      file.name,
      ": a data file has no thread count, methods, attachments or external tensors; only its "
      "alignment can change");
  PTERON_RETURN_IF_ERROR(
      At(file.name, VerifyChecksum(file.file.bytes, file.runtime, options.progress)));
  std::vector<Bytes> segments;
  for (const NamedTensor& tensor : file.tensors) segments.push_back(tensor.data.bytes);
  PTERON_ASSIGN_OR_RETURN(const SerializedFile result,
                          converter::SerializeWeights(file, options.alignment.value_or(AlignmentOf(
                                                                segments, file.file.bytes))));
  PTERON_RETURN_IF_ERROR(result.Write(output, options.progress, Caching::kStart));
  return RepackReport{result.bytes.size()};
}

absl::Status CheckPaths(const ProgramFile& file, const std::string& input,
                        const std::string& output, const RepackOptions& options) {
  PTERON_REQUIRE(!IsSameFile(input, options.external_weights), file.name,
                 ": the external weights would replace the program");
  PTERON_REQUIRE(file.bundle_size == 0 || !IsSameFile(input, output), file.name,
                 ": the bundle's test cases would be lost; write the program to another file");
  for (const Source& data : options.data) {
    PTERON_REQUIRE(data.kind != Source::Kind::kPath || !IsSameFile(data.path, output),
                   Printable(output), ": the program would replace its own data file");
  }
  return absl::OkStatus();
}

// The data file that the external weights are about to replace, if there is one.
const TensorFile* ReplacedData(const ExternalData& data, const RepackOptions& options) {
  for (size_t i = 0; i < options.data.size(); ++i) {
    const Source& source = options.data[i];
    if (source.kind == Source::Kind::kPath && IsSameFile(source.path, options.external_weights))
      return &data.files()[i];
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<RepackReport> Repack(const std::string& input, const std::string& output,
                                    const RepackOptions& options) try {
  PTERON_ASSIGN_OR_RETURN(const SharedBytes bytes, MapFile(input));
  if (schema::DetectFormat(bytes.bytes) == schema::FileFormat::kTensorData) {
    PTERON_ASSIGN_OR_RETURN(TensorFile data, LoadDataFile(bytes, Printable(input)));
    return RepackData(std::move(data), output, options);
  }
  PTERON_ASSIGN_OR_RETURN(const ProgramFile file, LoadProgramFile(bytes, Printable(input)));
  if (const std::string unknown = FindUnknownField(file); !unknown.empty()) {
    return Unsupported(file.name, ": it has ", unknown, ", which a rewrite would lose");
  }
  PTERON_RETURN_IF_ERROR(CheckPaths(file, input, output, options));
  PTERON_ASSIGN_OR_RETURN(const ExternalData data, ExternalData::Load(options.data, file));
  const uint32_t recorded = file.header.runtime ? file.header.runtime->threads : 0;
  PTERON_ASSIGN_OR_RETURN(
      converter::Output result,
      converter::Output::Create(
          output, options.external_weights,
          {options.threads.value_or(recorded),
           options.alignment.value_or(AlignmentOf(file.segments, file.file.bytes))},
          Caching::kStart));
  // Otherwise the new checksum would vouch for damaged bytes. It is checked beside the writing, or
  // after it if no thread can be had.
  std::future<absl::Status> verified = std::async(std::launch::async | std::launch::deferred,
                                                  [&] { return data.VerifyChecksums(file); });
  PTERON_RETURN_IF_ERROR(
      converter::CopyProgram(file, data, result, {}, ReplacedData(data, options)));
  PTERON_RETURN_IF_ERROR(EditMetadata(file, options, result.program()));
  for (const std::string& name : options.detach) {
    PTERON_REQUIRE(result.attachments().erase(name) > 0, file.name, ": there is no attachment ",
                   Quoted(name));
  }
  PTERON_RETURN_IF_ERROR(result.Attach(options.attachments));
  PTERON_RETURN_IF_ERROR(result.Write(options.progress, [&] { return verified.get(); }));
  RepackReport report{result.program_size(), result.data_size()};
  if (file.bundle_size > 0) {
    report.warnings.push_back(file.name +
                              ": only the program is written, without the bundle's test cases");
  }
  return report;
} catch (const std::bad_alloc&) {
  return OutOfMemory(Printable(input));
}

}  // namespace pteron
