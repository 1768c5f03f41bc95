// Which of the methods that an app has loaded see each other's state.
#pragma once

#include <memory>
#include <string>

#include "pteron/state.h"

namespace pteron::plugin {

// One loaded method's share in a state, which lasts as long as any method has a share.
//
// A delegate is not told its program, but the methods of one Module have one allocator, which so
// stands for it. A method that is loaded twice with one allocator has two states.
class StateShare {
 public:
  // Without an `owner`, the state is the method's alone. Safe to call from any thread.
  StateShare(const void* owner, std::string method);
  StateShare(const StateShare&) = delete;
  StateShare& operator=(const StateShare&) = delete;
  ~StateShare();

  const std::shared_ptr<State>& state() const { return state_; }

 private:
  const void* owner_;
  std::string method_;
  std::shared_ptr<State> state_;
};

}  // namespace pteron::plugin
