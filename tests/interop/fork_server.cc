// The program without its start-up, which is most of a short call: each command runs in a fork.
//
// A request is a line with the number of words, and then each word with a zero byte after it. The
// first two words are files for the standard output and error, and the rest is the command line.
// The answer is a line with the exit status, or with minus the signal. The only argument is the
// number of seconds that a command may take.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "tools/cli/program.h"

namespace {

[[noreturn]] void RunInChild(const std::vector<std::string>& words, unsigned seconds) {
  if (std::freopen("/dev/null", "r", stdin) == nullptr ||
      std::freopen(words.at(0).c_str(), "w", stdout) == nullptr ||
      std::freopen(words.at(1).c_str(), "w", stderr) == nullptr)
    std::abort();
  alarm(seconds);
  std::vector<const char*> arguments;
  for (size_t i = 2; i < words.size(); ++i) arguments.push_back(words[i].c_str());
  std::exit(pteron::cli::Main(static_cast<int>(arguments.size()), arguments.data()));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (std::string count; std::getline(std::cin, count);) {
    std::vector<std::string> words(std::stoul(count));
    for (std::string& word : words) std::getline(std::cin, word, '\0');
    const pid_t child = fork();
    if (child == 0) RunInChild(words, std::stoul(argv[1]));
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) return 1;
    std::cout << (WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)) << '\n'
              << std::flush;
  }
}
