#include "converter/method_options.h"

#include "converter/import/arrays/npz.h"

namespace pteron::converter {
namespace {

class Dealer {
 public:
  Dealer(std::span<const Model> models, const ConvertOptions& given)
      : models_(models), given_(given), dealt_(models.size(), given) {}

  std::vector<ConvertOptions> Run() {
    for (ConvertOptions& own : dealt_) {
      own.states.clear();
      own.last_positions.clear();
    }
    for (const auto& patterns : given_.states) DealState(patterns);
    DealSettings("--dim", &ConvertOptions::dims, &ModelNames::dims, "free dimension");
    DealSettings("--shape", &ConvertOptions::shapes, &ModelNames::inputs, "input");
    DealSettings("--const", &ConvertOptions::constants, &ModelNames::inputs, "input");
    for (const std::string& name : given_.last_positions) {
      for (const Share& share : SharesOf("--last", name, &ModelNames::outputs, "output"))
        dealt_[share.model].last_positions.push_back(share.name);
    }
    return std::move(dealt_);
  }

 private:
  using Kind = std::set<std::string> ModelNames::*;

  struct Share {
    size_t model = 0;
    std::string name;
    bool is_addressed = false;
  };

  // For "METHOD:NAME".
  std::optional<Share> Addressed(const std::string& text) const {
    for (size_t i = 0; i < models_.size(); ++i) {
      if (text.starts_with(models_[i].method + ":"))
        return Share{i, text.substr(models_[i].method.size() + 1), true};
    }
    return std::nullopt;
  }

  // Finding them may take an import, which a conversion without such options is spared.
  const std::vector<ModelNames>& names() {
    while (names_.size() < models_.size()) {
      const size_t index = names_.size();
      ConvertOptions options{.data = given_.data};
      for (const auto& [output, input] : given_.states) {
        const std::optional<Share> share = Addressed(output);
        if (!share || share->model == index)
          options.states.emplace_back(share ? share->name : output, input);
      }
      Check(At(Printable(models_[index].path),
               Catch([&] { names_.push_back(NamesOf(models_[index], options)); })));
    }
    return names_;
  }

  // A name that some model has is that name, even if it starts like an address.
  std::vector<Share> SharesOf(std::string_view flag, const std::string& name, Kind kind,
                              std::string_view noun) {
    std::vector<Share> shares;
    for (size_t i = 0; i < models_.size(); ++i) {
      if ((names()[i].*kind).contains(name)) shares.push_back({i, name});
    }
    if (!shares.empty()) return shares;
    const std::optional<Share> share = Addressed(name);
    PTERON_EXPECT(share, flag, ": no model has the ", noun, " ", Quoted(name));
    return {*share};
  }

  template <typename Settings>
  void DealSettings(std::string_view flag, Settings ConvertOptions::*settings, Kind kind,
                    std::string_view noun) {
    for (ConvertOptions& own : dealt_) (own.*settings).clear();
    for (const auto& [name, setting] : given_.*settings) {
      for (const Share& share : SharesOf(flag, name, kind, noun)) {
        Settings& own = dealt_[share.model].*settings;
        if (share.is_addressed || !own.contains(share.name)) own[share.name] = setting;
      }
    }
  }

  void DealState(const std::pair<std::string, std::string>& patterns) {
    if (const std::optional<Share> share = Addressed(patterns.first)) {
      dealt_[share->model].states.emplace_back(share->name, patterns.second);
      return;
    }
    bool joins = false;
    for (size_t i = 0; i < models_.size(); ++i) {
      if (!names()[i].states.contains(patterns)) continue;
      dealt_[i].states.push_back(patterns);
      joins = true;
    }
    PTERON_EXPECT(joins, "--state ", Quoted(Text(patterns.first, "=", patterns.second)),
                  " joins no output to an input in any model");
  }

  std::span<const Model> models_;
  const ConvertOptions& given_;
  std::vector<ConvertOptions> dealt_;
  std::vector<ModelNames> names_;
};

bool HoldsInputsOf(const std::map<std::string, Array>& sample, const Graph& graph) {
  const size_t count = graph.main.inputs.size() - graph.states.size();
  return sample.size() == count &&
         std::ranges::all_of(std::span(graph.main.inputs).first(count),
                             [&](Value input) { return sample.contains(input->name); });
}

}  // namespace

std::vector<ConvertOptions> OptionsOfEach(std::span<const Model> models,
                                          const ConvertOptions& options) {
  return models.size() == 1 ? std::vector{options} : Dealer(models, options).Run();
}

void DealSamples(std::span<const Graph* const> graphs, std::span<ConvertOptions> options) {
  if (graphs.size() == 1) return;
  const std::vector<Source> samples = options[0].calibrate;
  for (ConvertOptions& own : options) own.calibrate.clear();
  for (const Source& source : samples) {
    const auto sample = ParseNpz(Check(MapFile(source)));
    Check(At(Printable(source.path), sample.status()));
    bool is_used = false;
    for (size_t i = 0; i < graphs.size(); ++i) {
      if (!HoldsInputsOf(*sample, *graphs[i])) continue;
      options[i].calibrate.push_back(source);
      is_used = true;
    }
    PTERON_EXPECT(is_used, Printable(source.path), ": its arrays are not the inputs of any method");
  }
}

}  // namespace pteron::converter
