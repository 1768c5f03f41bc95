#include "converter/backends/stock/arena_plan.h"

#include <map>
#include <numeric>

#include "base/arithmetic.h"
#include "base/text.h"
#include "plan/memory_plan.h"
#include "plan/stock_buffers.h"

namespace pteron::converter {
namespace {

// XNNPACK may read this far past the end of a tensor.
constexpr int64_t kArenaSlack = 16;

class Lifetimes {
 public:
  explicit Lifetimes(const schema::Method& method)
      : method_(method),
        owners_(method.values.size()),
        buffers_(method.values.size(), {.first_step = -1}) {
    std::iota(owners_.begin(), owners_.end(), 0);
  }

  void Use(int32_t value, int step) {
    if (const auto* list = std::get_if<schema::TensorList>(&method_.values[value])) {
      for (const int32_t item : list->items) {
        if (item >= 0) Use(item, step);
      }
    }
    Buffer& buffer = buffers_[owners_[value]];
    if (buffer.first_step < 0) buffer.first_step = step;
    buffer.last_step = step;
  }

  // What a loop takes from before it is needed again in each iteration.
  void Repeat(int first_step, int last_step) {
    for (Buffer& buffer : buffers_) {
      if (buffer.first_step < first_step && buffer.last_step >= first_step)
        buffer.last_step = last_step;
    }
  }

  void MakeView(int32_t view, int32_t source) { owners_[view] = owners_[source]; }
  bool IsView(size_t value) const { return owners_[value] != static_cast<int32_t>(value); }
  std::vector<Buffer>& buffers() { return buffers_; }

 private:
  const schema::Method& method_;
  std::vector<int32_t> owners_;
  std::vector<Buffer> buffers_;
};

void PlaceTemporaries(schema::Method& method) {
  Lifetimes lifetimes(method);
  int step = 0;
  for (const int32_t input : method.inputs) lifetimes.Use(input, step);
  for (const schema::Instruction& call : method.chains[0].instructions) {
    ++step;
    if (call.kind == schema::Instruction::Kind::kKernelCall &&
        method.operators[call.target].name == "executorch_prim::et_view") {
      lifetimes.MakeView(call.arguments.back(), call.arguments[0]);
    }
    for (const int32_t argument : call.arguments) lifetimes.Use(argument, step);
    if (call.kind == schema::Instruction::Kind::kJumpIfFalse && call.target < step)
      lifetimes.Repeat(call.target + 1, step);
  }
  for (const int32_t output : method.outputs) lifetimes.Use(output, step + 1);

  std::vector<Buffer>& buffers = lifetimes.buffers();
  std::vector<size_t> placed;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto* tensor = std::get_if<schema::Tensor>(&method.values[i]);
    buffers[i].first_step = std::max(buffers[i].first_step, 0);
    if (tensor == nullptr || tensor->data_index > 0 || tensor->external || lifetimes.IsView(i))
      continue;
    buffers[i].size = static_cast<int64_t>(tensor->byte_size());
    placed.push_back(i);
  }
  if (placed.empty()) return;
  method.arena_sizes = {0, PlaceBuffers(buffers) + kArenaSlack};
  for (const size_t i : placed) {
    std::get<schema::Tensor>(method.values[i]).placement = {
        1, static_cast<uint64_t>(buffers[i].offset)};
  }
}

}  // namespace

void PlanArena(schema::Method& method) {
  PlaceTemporaries(method);
  ShareBuffers(std::array{&method});
}

void ShareBuffers(std::span<schema::Method* const> methods) {
  std::map<std::string, int64_t> offsets;
  int64_t size = 0;
  for (schema::Method* method : methods) {
    for (schema::Value& value : method->values) {
      auto* const tensor = std::get_if<schema::Tensor>(&value);
      if (tensor == nullptr || !tensor->placement ||
          tensor->placement->arena != stock::kSharedArena)
        continue;
      const auto [entry, is_new] =
          offsets.try_emplace(Text(tensor->TypeText(), tensor->name), size);
      if (is_new) size += RoundUp(static_cast<int64_t>(tensor->byte_size()), kArenaAlignment);
      tensor->placement->offset = entry->second;
    }
  }
  if (offsets.empty()) return;
  for (schema::Method* method : methods) {
    method->arena_sizes.resize(stock::kSharedArena + 1, kArenaSlack);
    method->arena_sizes.back() = size + kArenaSlack;
  }
}

}  // namespace pteron::converter
