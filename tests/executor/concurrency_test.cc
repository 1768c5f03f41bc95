#include <algorithm>
#include <thread>

#include "pteron/session.h"
#include "tests/support.h"

#if PTERON_HAS_UNIX_PROCESSES
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace pteron::test {
namespace {

std::vector<float> Classify(Session& session, const Images& images) {
  return FloatsOf(Must(session.Run({images.view()}))[0]);
}

std::vector<float> ClassifyAlone(const Program& program, const Images& images) {
  Session session = Must(Session::Create(program, {.threads = 1}));
  return Classify(session, images);
}

TEST(Concurrency, SixteenSessionsOnOneProgramAndOnePoolAreBitExact) {
  const Program program = Must(Program::Open(DigitsProgram()));
  const auto pool = Must(ThreadPool::Create({.threads = 4}));
  const Images images(kSanitized ? 3 : 40);
  const std::vector<float> expected = ClassifyAlone(program, images);
  std::vector<std::thread> threads(16);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      Session session = Must(Session::Create(program, {.executor = pool}));
      for (int run = 0; run < (kSanitized ? 2 : 50); ++run)
        EXPECT_EQ(Classify(session, images), expected);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Concurrency, ResultsStayTheSameWhileASessionTriesFewerThreads) {
  const Program program = Must(Program::Open(DigitsProgram()));
  Session session = Must(Session::Create(program, {.threads = 4}));
  for (const int count : {4, 9}) {
    const Images images(count);
    const std::vector<float> expected = ClassifyAlone(program, images);
    for (int run = 0; run < (kSanitized ? 3 : 2000); ++run)
      ASSERT_EQ(Classify(session, images), expected);
  }
  EXPECT_EQ(session.threads().count, 4);
}

TEST(Concurrency, AnAppsOwnExecutorMayRunJobsOneByOneInAnyOrder) {
  struct Backwards : Executor {
    int thread_count() const override { return 7; }
    void Run(int jobs, absl::FunctionRef<void(int)> job) override {
      most_jobs = std::max(most_jobs, jobs);
      while (jobs > 0) job(--jobs);
    }
    int most_jobs = 0;
  };
  const Program program = Must(Program::Open(DigitsProgram()));
  const auto executor = std::make_shared<Backwards>();
  Session session = Must(Session::Create(program, {.threads = 3, .executor = executor}));
  const Images images(8);
  EXPECT_EQ(Classify(session, images), ClassifyAlone(program, images));
  EXPECT_EQ(executor->most_jobs, 3);
}

#if PTERON_HAS_UNIX_PROCESSES
TEST(Concurrency, AForkedChildRunsAndDestroysAnInheritedSession) {
  const Images images(8);
  std::optional<Session> session =
      Must(Session::Create(Must(Program::Open(DigitsProgram())), {.threads = 3}));
  const std::vector<float> expected = Classify(*session, images);
  const pid_t child = fork();
  if (child == 0) {
    const bool same = Classify(*session, images) == expected;
    session.reset();
    _exit(same ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(Concurrency, AnotherThreadCancelsARunAndTheSessionGoesOn) {
  Session session = Must(Session::Create(Must(Program::Open(DigitsProgram())), {.threads = 2}));
  const Images images(4);
  const std::vector<float> expected = Classify(session, images);
  std::atomic<bool> cancel = false;
  std::thread other([&] { cancel = true; });
  absl::Status status;
  while (status.ok()) status = session.Run({images.view()}, {.cancel = &cancel}).status();
  other.join();
  EXPECT_TRUE(absl::IsCancelled(status));
  EXPECT_EQ(Classify(session, images), expected);
}

}  // namespace
}  // namespace pteron::test
