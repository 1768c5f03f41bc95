// Holding the methods of one program to one idea of each state.
#pragma once

#include <map>
#include <string>

#include "converter/graph/graph.h"

namespace pteron::converter {

class SharedStates {
 public:
  // Notes the states of a graph whose caches are stored. `as_given` has their types from before
  // that. Throws if an earlier method has one of their names with another type, another stored form
  // or another first value.
  void Add(const std::string& method, const Graph& graph, std::span<const Type> as_given);

 private:
  // It outlives the graph, so it holds no expression.
  struct Form {
    DType dtype = DType::kFloat32;
    Ints sizes;  // -1 for one that varies
    std::string text;

    static Form Of(const Type& type);
    bool operator==(const Form& other) const {
      return dtype == other.dtype && sizes == other.sizes;
    }
  };
  struct Entry {
    std::string method;
    Form given;
    Form stored;
    int64_t first_axis = 0;   // of the model's, in the stored form
    ConstantPtr first_value;  // null for zeros
  };

  std::map<std::string, Entry> entries_;
};

}  // namespace pteron::converter
