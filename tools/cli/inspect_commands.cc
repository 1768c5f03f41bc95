// The commands that only read their file: dump, verify, kernels, diff and extract.
#include "converter/core/output.h"
#include "cord/atomic_file.h"
#include "cord/os/replacement.h"
#include "tools/cli/commands.h"
#include "tools/cli/inspect_reports.h"
#include "tools/cli/terminal.h"
#include "tools/inspect/diff.h"
#include "tools/inspect/dump.h"
#include "tools/inspect/extract.h"
#include "tools/inspect/used_kernels.h"
#include "tools/inspect/verify.h"
#include "tools/table.h"

namespace pteron::cli {
namespace {

using tools::Difference;
using tools::Verdict;

std::string AsText(const Verdict& verdict, const std::string& file,
                   const std::optional<tools::Target>& target) {
  std::string text = Printable(file) + ": ok\n";
  if (target)
    text = Text(Printable(file), verdict.ok() ? ": ok, and loads with " : ": will not load with ",
                target->name, "\n");
  for (const std::string& name : verdict.missing_backends)
    text += Text("  missing backend ", Printable(name), "\n");
  for (const std::string& name : verdict.missing_operators)
    text += Text("  missing operator ", Printable(name), "\n");
  for (const std::string& line : verdict.obstacles) text += Text("  ", line, "\n");
  for (const std::string& line : verdict.notes) text += Text("  ", line, "\n");
  return text;
}

std::string AsText(const std::vector<Difference>& differences) {
  constexpr size_t kLongest = 300;
  const auto side = [](const char* sign, const std::optional<std::string>& text) {
    if (!text) return Text("  ", sign, " (absent)\n");
    return Text("  ", sign, " ", Printable(text->substr(0, kLongest)),
                text->size() > kLongest ? "...\n" : "\n");
  };
  std::string text;
  for (const Difference& each : differences) {
    text += Text(each.kind, each.name.empty() ? "" : " ", Printable(each.name),
                 each.detail.empty() ? "" : ": ", each.detail, "\n");
    if (each.first != each.second) text += side("-", each.first) + side("+", each.second);
  }
  return text +
         (differences.empty() ? "no differences" : Counted(std::ssize(differences), "difference")) +
         "\n";
}

absl::StatusOr<std::string> PageOf(const tools::Subject& subject, const DumpFlags& flags) {
  if (flags.profile.empty()) return DumpHtml(subject);
  PTERON_REQUIRE(!converter::IsSameFile(flags.profile, flags.html), Printable(flags.html),
                 ": the output would replace the profile");
  PTERON_ASSIGN_OR_RETURN(const SharedBytes json, MapFile(flags.profile));
  PTERON_ASSIGN_OR_RETURN(const tools::Profile profile,
                          tools::ParseProfile(json.bytes, flags.profile));
  return DumpHtml(subject, &profile);
}

}  // namespace

Outcome DumpCommand(const DumpFlags& flags) {
  PTERON_ASSIGN_OR_RETURN(const auto subject, tools::OpenSubject(flags.file));
  if (!flags.html.empty()) {
    PTERON_RETURN_IF_ERROR(subject->CheckSparedBy(flags.html));
    PTERON_ASSIGN_OR_RETURN(const std::string page, PageOf(*subject, flags));
    if (os::NamesStandardOutput(flags.html)) {
      Print(page);
      return Answer::kYes;
    }
    PTERON_RETURN_IF_ERROR(WriteFile(flags.html, Rope::Copy(AsBytes(page))));
  }
  if (flags.json) {
    Print(DumpJson(*subject, {.instructions = flags.instructions}));
  } else if (flags.html.empty() || flags.instructions) {
    Print(DumpText(*subject, flags.instructions));
  } else {
    Print(Text("wrote ", Printable(flags.html), "\n"));
  }
  return Answer::kYes;
}

Outcome VerifyCommand(const VerifyFlags& flags) {
  ProgressBar bar("verifying");
  tools::VerifyOptions options{{flags.data.begin(), flags.data.end()}, flags.target, std::ref(bar)};
  if (!flags.operators.empty()) {
    PTERON_ASSIGN_OR_RETURN(options.target, tools::ListedTarget(flags.operators));
  }
  const Verdict verdict = Verify(flags.file, options);
  for (const std::string& problem : verdict.problems) Complain(problem);
  if (flags.json) {
    Print(AsJson(verdict));
  } else if (verdict.problems.empty()) {
    Print(AsText(verdict, flags.file, options.target));
  }
  return verdict.ok() ? Answer::kYes : Answer::kNo;
}

Outcome KernelsCommand(const KernelsFlags& flags) {
  for (const auto& read : {flags.files, flags.data}) {
    for (const std::string& path : read) {
      PTERON_REQUIRE(!converter::IsSameFile(path, flags.output), Printable(flags.output),
                     ": the output would replace a file that is read");
    }
  }
  const std::vector<Source> data(flags.data.begin(), flags.data.end());
  std::set<std::string_view> all;
  for (const std::string& file : flags.files) {
    PTERON_ASSIGN_OR_RETURN(std::set<std::string_view> used, tools::UsedKernels(file, data));
    all.merge(used);
  }
  std::string list;
  for (const std::string_view name : all) list += Text(name, "\n");
  if (flags.output.empty() || os::NamesStandardOutput(flags.output)) {
    Print(list);
  } else {
    PTERON_RETURN_IF_ERROR(WriteFile(flags.output, Rope::Copy(AsBytes(list))));
    Print(Text("wrote ", Printable(flags.output), " (", Counted(std::ssize(all), "kernel"), ")\n"));
  }
  return Answer::kYes;
}

Outcome DiffCommand(const DiffFlags& flags) {
  PTERON_ASSIGN_OR_RETURN(const auto first, tools::OpenSubject(flags.first));
  PTERON_ASSIGN_OR_RETURN(const auto second, tools::OpenSubject(flags.second));
  ProgressBar bar("comparing");
  PTERON_ASSIGN_OR_RETURN(const auto differences, Diff(*first, *second, std::ref(bar)));
  bar.Clear();
  Print(flags.json ? AsJson(differences) : AsText(differences));
  return differences.empty() ? Answer::kYes : Answer::kNo;
}

Outcome ExtractCommand(const ExtractFlags& flags) {
  PTERON_ASSIGN_OR_RETURN(const auto subject, tools::OpenSubject(flags.file));
  PTERON_RETURN_IF_ERROR(subject->CheckSparedBy(flags.output));
  ProgressBar bar("extracting");
  PTERON_ASSIGN_OR_RETURN(
      const auto files,
      flags.delegate ? ExtractDelegate(*subject, *flags.delegate, flags.output, std::ref(bar))
                     : ExtractTensors(*subject, flags.names, flags.output, std::ref(bar)));
  tools::Table table("ll");
  for (const tools::ExtractedFile& file : files) table.Add({file.path, file.contents});
  Print(table.Render(0));
  return Answer::kYes;
}

}  // namespace pteron::cli
