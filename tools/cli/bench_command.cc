#include <algorithm>
#include <map>

#include "base/os/memory.h"
#include "base/status.h"
#include "base/stopwatch.h"
#include "cord/atomic_file.h"
#include "kernels/simd/simd.h"
#include "pteron/session.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"
#include "tools/cli/trace.h"
#include "tools/json_writer.h"
#include "tools/table.h"

namespace pteron::cli {
namespace {

using tools::Fixed;

struct Measurement {
  std::string method;
  double load_ms = 0;
  double first_run_ms = 0;
  std::vector<double> runs_ms;  // sorted
  ThreadCount threads;
  std::optional<int64_t> private_bytes;
  int64_t arena_bytes = 0;
  std::vector<converter::Array> arrays;
  std::vector<std::string> inputs;  // their types
  std::vector<OperatorProfile> profile;

  double median_ms() const {
    return (runs_ms[runs_ms.size() / 2] + runs_ms[(runs_ms.size() - 1) / 2]) / 2;
  }
};

absl::StatusOr<double> TimeRun(Session& session, std::span<const TensorView> inputs) {
  // The same inputs would not fit a cache that has grown.
  if (session.state()->length() > 0) session.state()->Reset();
  Stopwatch watch;
  PTERON_RETURN_IF_ERROR(session.Run(inputs).status());
  return watch.Lap();
}

absl::StatusOr<Measurement> Measure(const BenchFlags& flags, int attempt) {
  Measurement result;
  const std::optional<int64_t> before_load = os::AnonymousBytes();
  Stopwatch watch;
  PTERON_ASSIGN_OR_RETURN(const Program program, Program::Open(flags.file, flags.open_options()));
  PTERON_ASSIGN_OR_RETURN(Session session, Session::Create(program, {.method = flags.method,
                                                                     .threads = flags.threads,
                                                                     .profile = flags.profile}));
  result.load_ms = watch.Lap();
  result.threads = session.threads();
  result.method = session.signature().method;

  const int64_t before_inputs = os::AnonymousBytes().value_or(0);
  PTERON_ASSIGN_OR_RETURN(
      result.arrays, flags.inputs.empty() ? MakeUpInputs(session.signature(), flags.sizes, attempt)
                                          : ReadInputs(session.signature(), flags.inputs));
  const std::vector<TensorView> inputs = ViewsOf(result.arrays);
  const int64_t input_bytes = os::AnonymousBytes().value_or(0) - before_inputs;
  for (const TensorView& input : inputs) result.inputs.push_back(Text(input.dtype, input.shape));

  PTERON_ASSIGN_OR_RETURN(result.first_run_ms, TimeRun(session, inputs));
  const int runs = flags.runs > 0
                       ? flags.runs
                       : static_cast<int>(std::clamp(1000 / result.first_run_ms, 5.0, 2000.0));
  for (int run = 0; run < runs; ++run) {
    PTERON_ASSIGN_OR_RETURN(result.runs_ms.emplace_back(), TimeRun(session, inputs));
  }
  if (before_load) {
    result.private_bytes =
        std::max<int64_t>(os::AnonymousBytes().value_or(0) - *before_load - input_bytes, 0);
  }
  std::ranges::sort(result.runs_ms);
  result.arena_bytes = session.reserved_bytes();
  result.profile = session.profile();
  return result;
}

absl::StatusOr<Measurement> MeasureWithAnyInputs(const BenchFlags& flags) {
  absl::StatusOr<Measurement> first = Measure(flags, 0);
  if (first.ok() || !flags.inputs.empty()) return first;
  for (int attempt = 1; attempt < kInputAttempts; ++attempt) {
    if (absl::StatusOr<Measurement> other = Measure(flags, attempt); other.ok()) return other;
  }
  return first;
}

// From a session of its own, since noting each operator would slow the runs that are timed.
absl::Status WriteTrace(const BenchFlags& flags, const Measurement& measured) {
  constexpr size_t kMostRuns = 5;  // after the first
  using Clock = std::chrono::steady_clock;
  Trace trace;
  Trace::Time start = Clock::now();
  PTERON_ASSIGN_OR_RETURN(const Program program, Program::Open(flags.file, flags.open_options()));
  PTERON_ASSIGN_OR_RETURN(
      Session session,
      Session::Create(program, {.method = flags.method,
                                .threads = flags.threads,
                                .profile = true,
                                .trace = std::bind_front(&Trace::AddOperator, &trace)}));
  trace.AddPhase("load", start);
  const std::vector<TensorView> inputs = ViewsOf(measured.arrays);
  for (size_t run = 0; run <= std::min(measured.runs_ms.size(), kMostRuns) && !trace.is_full();
       ++run) {
    start = Clock::now();
    PTERON_RETURN_IF_ERROR(TimeRun(session, inputs).status());
    trace.AddPhase(run == 0 ? "first run" : "run", start);
  }
  if (trace.is_full()) Note("the trace is full, and lacks the later operators");
  return WriteFile(flags.trace, Rope::Copy(AsBytes(trace.Json(flags.file))));
}

double BillionsPerSecond(double amount, double seconds) {
  return seconds > 0 ? amount / seconds / 1e9 : 0;
}

// The profile covers the first run too.
double MillisecondsPerRun(const OperatorProfile& step, const Measurement& m) {
  return 1000 * step.seconds / static_cast<double>(m.runs_ms.size() + 1);
}

std::string ProfileTable(std::vector<OperatorProfile> rows, const std::string& heading,
                         const Measurement& m) {
  constexpr size_t kMostRows = 25;
  double total = 0;
  for (const OperatorProfile& step : m.profile) total += step.seconds;
  std::ranges::stable_sort(rows, std::greater(), &OperatorProfile::seconds);
  rows.resize(std::min(rows.size(), kMostRows));
  tools::Table table("rrrrlll");
  table.Add({"ms", "share", "GFLOP/s", "GB/s", heading});
  for (const OperatorProfile& row : rows) {
    table.Add({Fixed(MillisecondsPerRun(row, m), 3), tools::Percent(row.seconds, total),
               row.flops > 0 ? Fixed(BillionsPerSecond(row.flops, row.seconds), 1) : "",
               Fixed(BillionsPerSecond(row.bytes, row.seconds), 1), row.name, row.result,
               row.origin});
  }
  return "\n" + table.Render(0);
}

std::vector<OperatorProfile> TotalsByOperator(const std::vector<OperatorProfile>& steps) {
  std::map<std::string, OperatorProfile> totals;
  for (const OperatorProfile& step : steps) {
    OperatorProfile& total = totals[step.name];
    ++total.calls;
    total.seconds += step.seconds;
    total.flops += step.flops;
    total.bytes += step.bytes;
  }
  std::vector<OperatorProfile> rows;
  for (auto& [name, total] : totals) {
    total.name = name;
    total.result = Counted(total.calls, "step");
    rows.push_back(total);
  }
  return rows;
}

std::string AsText(const Measurement& m) {
  tools::Table table("ll");
  table.Add({"inputs", m.inputs.empty() ? "none" : Join(m.inputs)});
  table.Add({"threads", Text(m.threads.count, ", from ", m.threads.ReasonText())});
  table.Add({"load", Fixed(m.load_ms, 3) + " ms"});
  table.Add({"first run", Fixed(m.first_run_ms, 3) + " ms"});
  table.Add({"fastest", Fixed(m.runs_ms.front(), 3) + " ms"});
  table.Add({"median", Text(Fixed(m.median_ms(), 3), " ms of ", Counted(m.runs_ms.size(), "run"))});
  if (m.private_bytes) table.Add({"private memory", HumanBytes(*m.private_bytes)});
  if (m.profile.empty()) return table.Render(0);
  return table.Render(0) + ProfileTable(TotalsByOperator(m.profile), "operator", m) +
         ProfileTable(m.profile, "slowest steps", m);
}

std::string AsJson(const Measurement& m, bool with_profile) {
  tools::JsonWriter json;
  json.Object([&] {
    json.Key("method").Value(m.method);
    json.Key("load_ms").Value(m.load_ms);
    json.Key("first_run_ms").Value(m.first_run_ms);
    json.Key("min_ms").Value(m.runs_ms.front());
    json.Key("median_ms").Value(m.median_ms());
    json.Key("max_ms").Value(m.runs_ms.back());
    json.Key("runs").Value(m.runs_ms.size());
    json.Key("threads").Value(m.threads.count);
    json.Key("threads_reason").Value(m.threads.ReasonText());
    json.Key("arena_bytes").Value(m.arena_bytes);
    json.Key("private_bytes").Value(m.private_bytes);
    json.Key("inputs").Value(m.inputs);
    if (!with_profile) return;
    json.Key("profile").Objects(m.profile, [&](const OperatorProfile& step) {
      json.Key("operator").Value(step.name);
      json.Key("node").Value(step.origin);
      json.Key("result").Value(step.result);
      json.Key("ms").Value(MillisecondsPerRun(step, m));
      json.Key("gflops").Value(BillionsPerSecond(step.flops, step.seconds));
      json.Key("gb_per_second").Value(BillionsPerSecond(step.bytes, step.seconds));
    });
  });
  return json.text();
}

}  // namespace

Outcome BenchCommand(const BenchFlags& flags) {
  if (!flags.simd.empty() && !kernels::simd::ForceTarget(flags.simd)) {
    const std::vector<std::string_view> names = kernels::simd::AvailableTargets();
    return Invalid("there is no instruction set ", Quoted(flags.simd), " here, only ",
                   Join(std::vector<std::string>(names.begin(), names.end())));
  }
  PTERON_RETURN_IF_ERROR(flags.CheckSpares(flags.trace));
  PTERON_ASSIGN_OR_RETURN(const Measurement measurement, MeasureWithAnyInputs(flags));
  if (!flags.trace.empty()) PTERON_RETURN_IF_ERROR(WriteTrace(flags, measurement));
  Print(flags.json ? AsJson(measurement, flags.profile) : AsText(measurement));
  return Answer::kYes;
}

}  // namespace pteron::cli
