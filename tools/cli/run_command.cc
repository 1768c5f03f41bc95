#include "base/status.h"
#include "converter/core/output.h"
#include "cord/os/interrupts.h"
#include "pteron/session.h"
#include "tools/cli/commands.h"
#include "tools/cli/expectations.h"
#include "tools/cli/flag_values.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"
#include "tools/tensor_summary.h"

namespace pteron::cli {
namespace {

// Its workers never take an interrupt, which could then come in the middle of the writing.
absl::StatusOr<Session> StartSession(const Program& program, const RunFlags& flags) {
  const os::HeldInterrupts held;
  return Session::Create(program,
                         {.method = flags.method, .threads = flags.threads, .seed = flags.seed});
}

void PrintSummaries(std::span<const TensorView> outputs, const Signature& signature) {
  constexpr int64_t kShown = 10;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Print(Text("output ", i, " ", Quoted(signature.outputs[i].name), ": ", outputs[i].dtype,
               outputs[i].shape, ", ", tools::SummarizeElements(outputs[i]), "\n  ",
               tools::ListElements(outputs[i], kShown), "\n"));
  }
}

}  // namespace

absl::Status ExecutionFlags::CheckSpares(const std::string& output) const {
  std::vector<std::string> read = data;
  read.push_back(file);
  for (const std::string& input : inputs) read.push_back(SplitNamedPath(input).second);
  for (const std::string& path : read) {
    PTERON_REQUIRE(!converter::IsSameFile(path, output), Printable(output),
                   ": the output would replace a file that the run reads");
  }
  return absl::OkStatus();
}

Outcome RunCommand(const RunFlags& flags) {
  PTERON_RETURN_IF_ERROR(flags.CheckSpares(flags.save));
  PTERON_REQUIRE(!converter::IsSameFile(flags.save, flags.expect), Printable(flags.save),
                 ": the outputs would replace those that are expected");
  PTERON_ASSIGN_OR_RETURN(const Program program, Program::Open(flags.file, flags.open_options()));
  PTERON_ASSIGN_OR_RETURN(Session session, StartSession(program, flags));
  const Signature& signature = session.signature();
  PTERON_ASSIGN_OR_RETURN(const auto inputs, ReadInputs(signature, flags.inputs));
  Expectations expected;
  if (!flags.expect.empty()) {
    PTERON_ASSIGN_OR_RETURN(expected, ReadExpectations(flags.expect, signature));
  }
  PTERON_ASSIGN_OR_RETURN(const auto outputs, session.Run(ViewsOf(inputs)));
  if (!flags.output_folder.empty())
    PTERON_RETURN_IF_ERROR(WriteOutputFolder(outputs, flags.output_folder));
  if (!flags.save.empty())
    PTERON_RETURN_IF_ERROR(WriteOutputArchive(outputs, signature, flags.save));
  if (!expected.empty())
    return CheckOutputs(outputs, signature, expected, flags.tolerance) ? Answer::kYes : Answer::kNo;
  if (flags.output_folder.empty() && flags.save.empty()) PrintSummaries(outputs, signature);
  return Answer::kYes;
}

}  // namespace pteron::cli
