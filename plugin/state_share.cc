#include "plugin/state_share.h"

#include <algorithm>
#include <mutex>
#include <vector>

namespace pteron::plugin {
namespace {

struct Shares {
  std::mutex mutex;
  std::vector<const StateShare*> live;  // the oldest first
};

// Never destroyed, since an app's static Module may outlive this library's statics.
Shares& AllShares() {
  static Shares& shares = *new Shares;
  return shares;
}

}  // namespace

StateShare::StateShare(const void* owner, std::string method)
    : owner_(owner), method_(std::move(method)), state_(std::make_shared<State>()) {
  if (owner == nullptr) return;
  Shares& shares = AllShares();
  const std::scoped_lock lock(shares.mutex);
  const auto joined = std::ranges::find_if(shares.live, [&](const StateShare* other) {
    return other->owner_ == owner_ &&
           std::ranges::none_of(shares.live, [&](const StateShare* each) {
             return each->state_ == other->state_ && each->method_ == method_;
           });
  });
  if (joined != shares.live.end()) state_ = (*joined)->state_;
  shares.live.push_back(this);
}

StateShare::~StateShare() {
  Shares& shares = AllShares();
  const std::scoped_lock lock(shares.mutex);
  std::erase(shares.live, this);
}

}  // namespace pteron::plugin
