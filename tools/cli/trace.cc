#include "tools/cli/trace.h"

#include <algorithm>

#include "tools/json_writer.h"

namespace pteron::cli {
namespace {

constexpr size_t kMostEvents = 200'000;

}  // namespace

void Trace::AddPhase(std::string name, Time start) {
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  events_.push_back({"phase", start, {.name = std::move(name), .seconds = taken.count()}});
}

void Trace::AddOperator(const OperatorProfile& call, Time start) {
  if (!is_full()) events_.push_back({"operator", start, call});
}

bool Trace::is_full() const { return events_.size() >= kMostEvents; }

std::string Trace::Json(const std::string& title) const {
  // A span comes before those that lie within it.
  std::vector<Event> sorted(events_.rbegin(), events_.rend());
  std::ranges::stable_sort(sorted, {}, &Event::start);
  tools::JsonWriter json;
  const auto write_head = [&](std::string_view name, const char* phase) {
    json.Key("name").Value(name);
    json.Key("ph").Value(phase);
    json.Key("pid").Value(1);
    json.Key("tid").Value(1);
  };
  const auto write = [&](const Event& event) {
    write_head(event.call.name, "X");
    json.Key("cat").Value(event.category);
    json.Key("ts").Value(std::chrono::duration<double, std::micro>(event.start - origin_).count());
    json.Key("dur").Value(event.call.seconds * 1e6);
    json.Key("args").Object([&] {
      if (!event.call.origin.empty()) json.Key("node").Value(event.call.origin);
      if (!event.call.result.empty()) json.Key("result").Value(event.call.result);
    });
  };
  json.Object([&] {
    json.Key("traceEvents").Array([&] {
      json.Object([&] {
        write_head("process_name", "M");
        json.Key("args").Object([&] { json.Key("name").Value(title); });
      });
      for (const Event& event : sorted) json.Object([&] { write(event); });
    });
  });
  return json.text();
}

}  // namespace pteron::cli
