// PyTorch's tensors share memory and are written in place, and a graph's values never change. So a
// tensor is an Alias, which has a value for now. A write to a view gives the tensor that it views a
// new value, and other views of that are then taken again when they are next read.
#pragma once

#include <functional>

#include "converter/graph/graph.h"
#include "converter/import/pt2/program.h"

namespace pteron::converter::pt2 {

class Alias {
 public:
  // Gives the view of a value of its parent.
  using Viewer = std::function<Value(Value)>;

  // A tensor with memory of its own.
  Alias(Value value, const TensorMeta* meta) : value_(value), meta_(meta) {}
  Alias(Value value, Alias& parent, Viewer viewer);
  Alias(const Alias&) = delete;

  Value Read();
  // `value` has the tensor's type.
  void Write(Value value);

  // Refuses later writes to its memory.
  void Freeze() { root_->is_frozen_ = true; }

  // The tensor whose memory it has, and how that is laid out, if the archive says.
  Alias& root() { return *root_; }
  const TensorMeta* meta() const { return meta_; }
  bool was_written() const { return root_->version_ > 0; }

 private:
  void Refresh();

  Value value_;
  const TensorMeta* meta_ = nullptr;
  Alias* parent_ = nullptr;
  Alias* root_ = this;
  Viewer viewer_;
  bool is_frozen_ = false;
  int64_t depth_ = 0;
  int64_t version_ = 0;  // how many writes the value has seen
};

// Whether PyTorch would give a view, and no copy, for a change of shape or of memory format.
bool CanBeView(const TensorMeta& source, const TensorMeta& result);

}  // namespace pteron::converter::pt2
