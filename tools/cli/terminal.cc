#include "tools/cli/terminal.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "tools/cli/process.h"

namespace pteron::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void WriteMessage(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void Say(std::string_view kind, std::string_view colour, std::string_view text) {
  const bool coloured = MessagesGoToTerminal() && Environment("NO_COLOR").empty();
  WriteMessage(
      Text("pteron: ", coloured ? colour : "", kind, ":", coloured ? "\x1b[0m " : " ", text, "\n"));
}

}  // namespace

void Print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void PrintWritten(const std::string& path, uint64_t size) {
  Print(Text("wrote ", Printable(path), " (", HumanBytes(size), ")\n"));
}

void Note(std::string_view text) { Say("note", "\x1b[1m", text); }
void Warn(std::string_view text) { Say("warning", "\x1b[1;33m", text); }
void Complain(std::string_view text) { Say("error", "\x1b[1;31m", text); }

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)),
      enabled_(MessagesGoToTerminal()),
      next_draw_(std::chrono::steady_clock::now() + kRedrawInterval) {}

void ProgressBar::operator()(uint64_t done, uint64_t total) {
  Show(label_, done, total, Text(" of ", HumanBytes(total)));
}

void ProgressBar::Show(std::string_view label, uint64_t done, uint64_t total,
                       std::string_view suffix) {
  constexpr uint64_t kWidth = 30;
  if (done >= total) return Clear();
  const auto now = std::chrono::steady_clock::now();
  if (!enabled_ || now < next_draw_) return;
  next_draw_ = now + kRedrawInterval;
  drawn_ = true;
  std::string bar(done * kWidth / total, '#');
  bar.resize(kWidth, '.');
  WriteMessage(Text(kEraseLine, label, " [", bar, "] ", done * 100 / total, "%", suffix));
}

void ProgressBar::Clear() {
  if (std::exchange(drawn_, false)) WriteMessage(kEraseLine);
}

}  // namespace pteron::cli
