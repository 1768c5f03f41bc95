// Taking graphs through the passes and a backend, into one program.
#pragma once

#include "converter/core/output.h"
#include "converter/import_model.h"
#include "converter/quantize/quantizer.h"
#include "converter/shared_states.h"
#include "loader/external_data.h"

namespace pteron::converter {

class Conversion {
 public:
  Conversion(const ConvertOptions& options, Output& output)
      : options_(options), output_(output), quantizer_(options_, report_) {}

  // Call one of these, once. What it is given must outlive the writing. An error starts with the
  // name of the file that is at fault.
  absl::Status AddModels(std::span<const Model> models);
  absl::Status AddProgram(const ProgramFile& file, const ExternalData& data);

  absl::StatusOr<ConvertReport> Write();

 private:
  bool quantizes() const { return options_.quantize != Quantization::kNone; }

  absl::Status Keep(const std::string& method, const Belongings& belongings);
  // The samples and the last positions are for a main method.
  schema::Method MethodOf(Graph& graph, const std::string& name, bool is_main);
  void StoreStates(Graph& graph, const std::string& name);
  void RunPasses(Graph& graph, const std::string& name, bool takes_samples);
  void Time(std::string_view name, const Graph* graph, absl::FunctionRef<void()> phase);

  ConvertOptions options_;  // for the method at hand
  Output& output_;
  ConvertReport report_;
  Quantizer quantizer_;
  SharedStates states_;
  std::vector<std::shared_ptr<const void>> owners_;
  bool has_samples_ = !options_.calibrate.empty();
  bool has_caches_ = false;
};

}  // namespace pteron::converter
