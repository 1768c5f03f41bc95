#include <algorithm>

#include "loader/metadata.h"
#include "tools/inspect/dump.h"
#include "tools/inspect/listing.h"
#include "tools/inspect/overview.h"
#include "tools/inspect/stored_tensors.h"
#include "tools/table.h"

namespace pteron::tools {
namespace {

// So that the usual file fits one screen. The JSON leaves nothing out.
constexpr size_t kMostRows = 8;
constexpr size_t kMostMetadata = 30;
constexpr size_t kLineWidth = 84;

std::string Shortened(const std::string& text) {
  return text.size() <= kLineWidth ? text : Text(text.substr(0, kLineWidth), "...");
}

std::string Headline(const Subject& subject) {
  Table table("ll");
  if (subject.program) {
    const uint32_t length = subject.program->header.extended_length;
    table.Add({"header", length == 0 ? "none"
                                     : Text("eh00, ", length, " bytes",
                                            subject.runtime ? ", and rc00" : "")});
    std::string threads = "not recorded";
    if (subject.runtime)
      threads =
          subject.runtime->threads == 0 ? "0 (chosen at load)" : Text(subject.runtime->threads);
    table.Add({"threads", threads});
  }
  table.Add({"checksum", subject.runtime && subject.runtime->checksum ? "XXH3-64" : "none"});
  return Text(subject.name, ": ", subject.format, ", ", HumanBytes(subject.size), "\n",
              table.Render());
}

std::string Parts(const Subject& subject) {
  std::vector<FilePart> parts = PartsOf(subject);
  std::ranges::stable_sort(parts, std::greater(), &FilePart::size);
  Table table("lrr");
  for (const FilePart& part : parts) {
    if (part.size == 0) continue;
    std::string name(part.name);
    std::ranges::replace(name, '_', ' ');
    table.Add({name, HumanBytes(part.size),
               Percent(static_cast<double>(part.size), static_cast<double>(subject.size))});
  }
  return "\nbytes\n" + table.Render();
}

// The most used come first, on as many lines as they take.
void AddOperators(std::string heading, const OperatorCounts& counts, Table& table) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::string line;
  for (const auto& [name, count] : sorted) {
    const std::string item = count == 1 ? name : Text(name, " x", count);
    if (!line.empty() && line.size() + item.size() > kLineWidth) {
      table.Add({std::exchange(heading, ""), std::exchange(line, "") + ","});
    }
    line += Text(line.empty() ? "" : ", ", item);
  }
  if (!line.empty()) table.Add({heading, line});
}

void AddSpecs(const char* heading, const std::vector<TensorSpec>& specs, Table& table) {
  for (size_t i = 0; i < std::min(specs.size(), kMostRows); ++i) {
    table.Add({heading, Text(specs[i].name, ": ", specs[i].TypeText())});
  }
  if (specs.size() > kMostRows) table.Add({"", Text("and ", specs.size() - kMostRows, " more")});
}

void AddDelegates(const InspectedMethod& method, Table& table) {
  std::map<std::string, std::vector<const InspectedDelegate*>> by_backend;
  for (const InspectedDelegate& each : method.delegates)
    by_backend[each.delegate->backend].push_back(&each);
  for (const auto& [backend, delegates] : by_backend) {
    uint64_t size = 0;
    OperatorCounts inside;
    for (const InspectedDelegate* delegate : delegates) {
      size += delegate->blob.size();
      for (const auto& [name, count] : OperatorsInside(*delegate)) inside[name] += count;
    }
    table.Add({"delegate", Text(backend, delegates.size() > 1 ? Text(" x", delegates.size()) : "",
                                ", ", HumanBytes(size))});
    AddOperators("  inside", inside, table);
    for (const InspectedDelegate* delegate : delegates) {
      if (!delegate->status.ok()) table.Add({"  unread", Text(MessageOf(delegate->status))});
    }
  }
}

std::string Method(const InspectedMethod& method) {
  Table table("ll");
  const Signature signature = method.signature();
  AddSpecs("input", signature.inputs, table);
  AddSpecs("output", signature.outputs, table);
  AddSpecs("state", method.states(), table);
  const std::optional<std::vector<int64_t>> arenas = ArenasOf(method);
  std::vector<std::string> sizes;
  for (const int64_t size : arenas.value_or(std::vector<int64_t>()))
    sizes.push_back(HumanBytes(size));
  table.Add({"arenas", arenas ? (sizes.empty() ? "none" : Join(sizes))
                              : "planned when the shapes are known"});
  AddOperators("operators", OperatorsOf(*method.method), table);
  AddDelegates(method, table);
  return Text("\nmethod ", Printable(method.method->name), "\n", table.Render());
}

std::string MetadataSection(const Subject& subject) {
  std::map<std::string, std::string> entries = schema::TextMetadataOf(subject.notes);
  if (subject.program) {
    for (const auto& [key, values] : MetadataOf(*subject.program))
      entries[key] = MetadataText(values, kMostRows);
  }
  if (entries.empty()) return {};
  Table table("ll");
  size_t shown = 0;
  for (const auto& [key, text] : entries) {
    if (++shown <= kMostMetadata) table.Add({key, Shortened(text)});
  }
  if (shown > kMostMetadata) table.Add({Text("and ", shown - kMostMetadata, " more")});
  return "\nmetadata\n" + table.Render();
}

std::string Attachments(const Subject& subject) {
  if (!subject.program) return {};
  const std::map<std::string, Bytes> files = AttachmentsOf(*subject.program, subject.notes);
  Table table("lr");
  for (const auto& [name, bytes] : files) table.Add({name, HumanBytes(bytes.size())});
  return files.empty() ? "" : "\nattachments\n" + table.Render();
}

// Only if some weights are smaller than their values, since the largest tensors show just a few.
std::string Formats(const Subject& subject) {
  struct Total {
    int64_t count = 0;
    uint64_t size = 0;
  };
  std::map<Layout, Total> totals;
  for (const StoredTensor& tensor : DistinctTensorsOf(subject)) {
    Total& total = totals[tensor.format->layout];
    total = {total.count + 1, total.size + tensor.size};
  }
  if (totals.upper_bound(Layout::kPanels16) == totals.end()) return {};
  Table table("lrl");
  for (const auto& [layout, total] : totals)
    table.Add(
        {kernels::FormatOf(layout).name, HumanBytes(total.size), Counted(total.count, "tensor")});
  return "\nweight formats\n" + table.Render();
}

std::string LargestTensors(const Subject& subject) {
  std::vector<StoredTensor> tensors = DistinctTensorsOf(subject);
  if (tensors.empty()) return {};
  std::ranges::stable_sort(tensors, std::greater(), &StoredTensor::size);
  const size_t shown = std::min(tensors.size(), subject.program ? kMostRows : kMostMetadata);
  Table table("rlll");
  for (const StoredTensor& tensor : std::span(tensors).first(shown)) {
    table.Add({HumanBytes(tensor.size), tensor.label(),
               Text(tensor.type_text, tensor.format->is_packed() ? " " : "", tensor.format->label),
               subject.program ? std::string(tensor.place) : ""});
  }
  return Text("\nlargest of ", Counted(std::ssize(tensors), "tensor"), "\n", table.Render());
}

}  // namespace

std::string DumpText(const Subject& subject, bool with_instructions) {
  std::string text = Headline(subject) + Parts(subject);
  for (const InspectedMethod& method : subject.methods) {
    if (IsMetadata(*method.method)) continue;
    text += Method(method);
    if (!with_instructions) continue;
    text += "  instructions\n";
    for (const std::string& line : ListMethod(method, subject.notes, Detail::kForReading)) {
      text += Text("    ", Printable(line), "\n");
    }
  }
  return text + MetadataSection(subject) + Attachments(subject) + Formats(subject) +
         LargestTensors(subject);
}

}  // namespace pteron::tools
