// How evenly a model's work would divide among more cores than this machine has.
//
// Usage: pteron_division MODEL INPUT.npy...
//
// This program has its own Team::ParallelFor, which runs and times the tasks one after another, and
// then deals them out on paper as the real loop does. It leaves out memory bandwidth, the traffic
// between caches and the cost of a wait, so its figures are bounds, not speeds.
#include <iostream>
#include <numeric>

#include "base/status.h"
#include "base/stopwatch.h"
#include "converter/import/arrays/npy.h"
#include "pteron/session.h"
#include "threadpool/team.h"

namespace pteron {
namespace {

struct Ledger {
  std::vector<double> speeds;  // of the cores
  int64_t loops = 0;
  int64_t tasks = 0;
  double saved_ms = 0;  // beside running every task on the first core
};

Ledger& TheLedger() {
  static Ledger ledger;
  return ledger;
}

// Each core takes its own share from the front, and then the others' from the back.
double TimeOnPaper(const std::vector<double>& task_ms, const std::vector<double>& speeds) {
  const size_t cores = std::min(speeds.size(), task_ms.size());
  std::vector<size_t> begins(cores);
  std::vector<size_t> ends(cores);
  std::vector<double> clocks(cores);
  for (size_t i = 0; i < cores; ++i) {
    begins[i] = task_ms.size() * i / cores;
    ends[i] = task_ms.size() * (i + 1) / cores;
  }
  for (size_t left = task_ms.size(); left > 0; --left) {
    const size_t core = std::ranges::min_element(clocks) - clocks.begin();
    size_t share = core;
    while (begins[share] == ends[share]) share = (share + 1) % cores;
    clocks[core] += task_ms[share == core ? begins[share]++ : --ends[share]] / speeds[core];
  }
  return std::ranges::max(clocks);
}

class ImaginedCores final : public Executor {
 public:
  int thread_count() const override { return static_cast<int>(TheLedger().speeds.size()); }
  void Run(int jobs, absl::FunctionRef<void(int)> job) override {
    for (int i = 0; i < jobs; ++i) job(i);
  }
};

// Prints the loops and the tasks of a run, and the share of the cores' time that they would fill.
absl::Status Divide(const Program& program, std::span<const TensorView> inputs,
                    const std::vector<double>& speeds) {
  constexpr int kRuns = 5;
  TheLedger() = {speeds};
  PTERON_ASSIGN_OR_RETURN(
      Session session, Session::Create(program, {.executor = std::make_shared<ImaginedCores>()}));
  std::vector<double> shares;
  for (int run = 0; run < kRuns; ++run) {
    TheLedger() = {speeds};
    Stopwatch watch;
    PTERON_RETURN_IF_ERROR(session.Run(inputs).status());
    const double alone = watch.Lap();
    shares.push_back(alone / (alone - TheLedger().saved_ms) /
                     std::reduce(speeds.begin(), speeds.end()));
  }
  std::ranges::sort(shares);
  std::cout << TheLedger().loops << " " << TheLedger().tasks << " " << shares[kRuns / 2] << "\n";
  return absl::OkStatus();
}

absl::Status DivideEachWay(std::span<const std::string> arguments) {
  PTERON_REQUIRE(!arguments.empty(), "expected a model and its inputs");
  PTERON_ASSIGN_OR_RETURN(const Program program, Program::Open(arguments[0]));
  std::vector<converter::Array> arrays;
  for (const std::string& path : arguments.subspan(1)) {
    PTERON_ASSIGN_OR_RETURN(arrays.emplace_back(), converter::ReadNpy(path));
  }
  std::vector<TensorView> inputs(arrays.size());
  std::ranges::transform(arrays, inputs.begin(), &converter::Array::view);
  for (const size_t cores : {4, 8, 16})
    PTERON_RETURN_IF_ERROR(Divide(program, inputs, std::vector(cores, 1.0)));
  return Divide(program, inputs, {1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5});
}

}  // namespace

void Team::ParallelFor(int64_t tasks, LoopBody body) const {
  if (tasks <= 0) return;
  const int64_t threads = std::min<int64_t>(tasks, size_);
  if (threads == 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  std::vector<double> task_ms(tasks);
  Stopwatch watch;
  executor_->Run(static_cast<int>(threads), [&](int slot) {
    for (int64_t task = tasks * slot / threads; task < tasks * (slot + 1) / threads; ++task) {
      body(task, slot);
      task_ms[task] = watch.Lap();
    }
  });
  Ledger& ledger = TheLedger();
  ++ledger.loops;
  ledger.tasks += tasks;
  ledger.saved_ms +=
      std::reduce(task_ms.begin(), task_ms.end()) - TimeOnPaper(task_ms, ledger.speeds);
}

}  // namespace pteron

int main(int argc, char** argv) {
  const absl::Status status =
      pteron::DivideEachWay(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
