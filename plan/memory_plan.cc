#include "plan/memory_plan.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <set>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/arithmetic.h"

namespace pteron {
namespace {

// Sums stop here instead of overflowing. No arena of that size can be allocated.
constexpr int64_t kImpossibleSize = int64_t{1} << 60;
// A buffer is not fitted among more separate extents than this. That takes hundreds of tensors of
// different sizes that are alive at once.
constexpr size_t kMostExtents = 1024;

struct Extent {
  int64_t start;
  int64_t end;
};

Extent ExtentOf(const Buffer& buffer) {
  return {buffer.offset,
          std::min(buffer.offset + RoundUp(buffer.size, kArenaAlignment), kImpossibleSize)};
}

// Sorted, with those that touch joined.
using Extents = absl::InlinedVector<Extent, 1>;

// Returns whether that covers any more.
bool MergeInto(Extents& extents, Extent added) {
  auto* const first = std::ranges::lower_bound(extents, added.start, {}, &Extent::end);
  auto* const last = std::ranges::upper_bound(extents, added.end, {}, &Extent::start);
  if (first == last) {
    extents.insert(first, added);
    return true;
  }
  if (first->start <= added.start && added.end <= first->end) return false;
  *first = {std::min(first->start, added.start), std::max((last - 1)->end, added.end)};
  extents.erase(first + 1, last);
  return true;
}

// The bytes that are taken at some time within a range of steps. It is a segment tree over the
// steps whose nodes hold joined extents, so that a thousand neighbours side by side cost as one.
class Occupancy {
 public:
  explicit Occupancy(int steps)
      : leaves_(std::bit_ceil(static_cast<size_t>(steps))), nodes_(2 * leaves_) {}

  void Add(const Buffer& buffer) {
    ForEachPart(buffer, [&](size_t node) {
      MergeInto(nodes_[node].throughout, ExtentOf(buffer));
      while (node > 0 && MergeInto(nodes_[node].at_times, ExtentOf(buffer))) node /= 2;
    });
  }

  // What is taken during the life of `buffer`, in no order. False if it is too much to list.
  bool Find(const Buffer& buffer, std::vector<Extent>& found) const {
    found.clear();
    bool fits = true;
    const auto take = [&](const Extents& extents) {
      fits = fits && found.size() + extents.size() <= kMostExtents;
      if (fits && !extents.empty()) found.insert(found.end(), extents.begin(), extents.end());
    };
    ForEachPart(buffer, [&](size_t node) { take(nodes_[node].at_times); });
    for (size_t a = (leaves_ + buffer.first_step) / 2, b = (leaves_ + buffer.last_step) / 2; a > 0;
         a /= 2, b /= 2) {
      take(nodes_[a].throughout);
      if (b != a) take(nodes_[b].throughout);
    }
    return fits;
  }

 private:
  struct Node {
    Extents throughout;  // of the buffers that have this node as a part
    Extents at_times;    // of those, and of those that have a node below it
  };

  // The fewest nodes whose steps make up the buffer's life.
  template <typename Visit>
  void ForEachPart(const Buffer& buffer, Visit visit) const {
    for (size_t begin = leaves_ + buffer.first_step, end = leaves_ + buffer.last_step + 1;
         begin < end; begin /= 2, end /= 2) {
      if (begin % 2 == 1) visit(begin++);
      if (end % 2 == 1) visit(--end);
    }
  }

  size_t leaves_;
  std::vector<Node> nodes_;
};

// The start of the tightest gap that holds `size` bytes, or else the end of all.
int64_t TightestGap(std::vector<Extent>& taken, int64_t size) {
  std::ranges::sort(taken, {}, &Extent::start);
  int64_t free_from = 0;
  int64_t tightest = std::numeric_limits<int64_t>::max();
  int64_t offset = -1;
  for (const Extent& extent : taken) {
    const int64_t gap = extent.start - free_from;
    if (gap >= size && gap < tightest) {
      tightest = gap;
      offset = free_from;
    }
    free_from = std::max(free_from, extent.end);
  }
  return offset < 0 ? free_from : offset;
}

// The free parts of the memory above an offset.
class Gaps {
 public:
  explicit Gaps(int64_t start) { Add({start, kImpossibleSize}); }

  // From the tightest gap.
  int64_t Take(int64_t size) {
    const auto found = by_size_.lower_bound({size, 0});
    if (found == by_size_.end()) return kImpossibleSize;
    const Extent gap = Remove(by_start_.find(found->second));
    Add({gap.start + size, gap.end});
    return gap.start;
  }

  void Free(Extent freed) {
    if (const auto next = by_start_.find(freed.end); next != by_start_.end())
      freed.end = Remove(next).end;
    if (const auto next = by_start_.lower_bound(freed.start);
        next != by_start_.begin() && std::prev(next)->second == freed.start) {
      freed.start = Remove(std::prev(next)).start;
    }
    Add(freed);
  }

 private:
  void Add(Extent gap) {
    if (gap.start == gap.end) return;
    by_start_.emplace(gap.start, gap.end);
    by_size_.emplace(gap.end - gap.start, gap.start);
  }

  Extent Remove(std::map<int64_t, int64_t>::iterator entry) {
    const Extent gap{entry->first, entry->second};
    by_size_.erase({gap.end - gap.start, gap.start});
    by_start_.erase(entry);
    return gap;
  }

  std::map<int64_t, int64_t> by_start_;            // to the end
  std::set<std::pair<int64_t, int64_t>> by_size_;  // with the start
};

// Places the buffers above `start` as a heap would, step by step. Returns where they end.
int64_t PlaceInOrderOfTime(std::vector<Buffer*>& buffers, int64_t start) {
  std::ranges::stable_sort(buffers, {}, &Buffer::first_step);
  Gaps gaps(start);
  std::multimap<int, Extent> alive;  // by the last step
  int64_t end = start;
  for (Buffer* buffer : buffers) {
    for (; !alive.empty() && alive.begin()->first < buffer->first_step; alive.erase(alive.begin()))
      gaps.Free(alive.begin()->second);
    buffer->offset = gaps.Take(RoundUp(buffer->size, kArenaAlignment));
    alive.emplace(buffer->last_step, ExtentOf(*buffer));
    end = std::max(end, ExtentOf(*buffer).end);
  }
  return end;
}

}  // namespace

int64_t PlaceBuffers(std::span<Buffer> buffers) {
  std::vector<Buffer*> order;
  int steps = 0;
  for (Buffer& buffer : buffers) {
    buffer.offset = 0;
    if (buffer.size > 0) order.push_back(&buffer);
    steps = std::max(steps, buffer.last_step + 1);
  }
  std::ranges::sort(order, [](const Buffer* a, const Buffer* b) {
    return a->size != b->size ? a->size > b->size : a < b;
  });
  Occupancy placed(steps);
  std::vector<Extent> taken;
  std::vector<Buffer*> crowded;
  int64_t arena_size = 0;
  for (Buffer* buffer : order) {
    if (!placed.Find(*buffer, taken)) {
      crowded.push_back(buffer);
      continue;
    }
    buffer->offset = TightestGap(taken, buffer->size);
    arena_size = std::max(arena_size, ExtentOf(*buffer).end);
    placed.Add(*buffer);
  }
  return crowded.empty() ? arena_size : PlaceInOrderOfTime(crowded, arena_size);
}

std::optional<std::pair<size_t, size_t>> FindClash(std::span<const Buffer> buffers) {
  // The latest buffers in each place, by where they end. They do not overlap.
  std::map<int64_t, size_t> latest;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    if (buffer.size == 0) continue;
    const int64_t end = buffer.offset + buffer.size;
    auto other = latest.upper_bound(buffer.offset);
    for (; other != latest.end() && buffers[other->second].offset < end;
         other = latest.erase(other)) {
      if (buffers[other->second].last_step >= buffer.first_step) return std::pair(other->second, i);
    }
    latest.emplace_hint(other, end, i);
  }
  return std::nullopt;
}

}  // namespace pteron
