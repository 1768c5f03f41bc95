#include "tools/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <charconv>

#include "base/status.h"
#include "converter/quantize/quantizer.h"
#include "pteron/thread_pool.h"
#include "pteron/version.h"
#include "serializer/program_writer.h"
#include "tools/cli/completion.h"
#include "tools/cli/flag_values.h"
#include "tools/cli/terminal.h"

namespace pteron::cli {
namespace {

using Command = std::function<Outcome()>;

// The flags of one command, which the parser fills in.
template <typename Flags>
struct Subcommand {
  CLI::App& app;
  Flags& flags;
};

template <typename Flags>
Subcommand<Flags> AddCommand(CLI::App& program, const char* name, const char* summary,
                             const char* examples, Outcome (*run)(const Flags&), Command& chosen) {
  auto flags = std::make_shared<Flags>();
  CLI::App& app = *program.add_subcommand(name, summary);
  app.footer(Text("Examples:\n", examples));
  app.callback([&chosen, run, flags] { chosen = [run, flags] { return run(*flags); }; });
  return {app, *flags};
}

CLI::Option* AddText(CLI::App& app, const char* name, const char* type, std::string& value,
                     const char* help) {
  const auto not_empty = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  return app.add_option(name, value, help)->type_name(type)->check(not_empty);
}

void ExpectValid(const char* flag, const absl::Status& status) {
  if (!status.ok()) throw CLI::ValidationError(flag, std::string(MessageOf(status)));
}

// A flag that may be repeated, with one value each time.
CLI::Option* AddParsed(CLI::App& app, const char* name, const char* type, const char* help,
                       const std::function<absl::Status(const std::string&)>& parse) {
  const auto parse_all = [name, parse](const std::vector<std::string>& values) {
    for (const std::string& value : values) ExpectValid(name, parse(value));
    return true;
  };
  return app.add_option(name, parse_all, help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

CLI::Option* AddList(CLI::App& app, const char* name, const char* type,
                     std::vector<std::string>& values, const char* help) {
  const bool is_pair = std::string_view(type).find('=') != std::string_view::npos && type[0] != '[';
  return AddParsed(app, name, type, help, [&values, type, is_pair](const std::string& value) {
    PTERON_REQUIRE(!value.empty() && (!is_pair || value.find('=', 1) != std::string::npos),
                   "expected ", type, ", not ", Quoted(value));
    values.push_back(value);
    return absl::OkStatus();
  });
}

// Decimal only: the parser's own conversion would read "010" as 8.
CLI::Option* AddNumber(CLI::App& app, const char* name, const char* type, int64_t min, int64_t max,
                       const char* help, const std::function<absl::Status(int64_t)>& store) {
  return AddParsed(app, name, type, help, [=](const std::string& text) {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    PTERON_REQUIRE(error == std::errc() && *end == '\0' && value >= min && value <= max,
                   "expected a number from ", min, " to ", max, ", not ", Quoted(text));
    return store(value);
  });
}

template <typename T>
auto StoreIn(T& target) {
  return [&target](int64_t value) {
    target = static_cast<int>(value);
    return absl::OkStatus();
  };
}

template <typename T>
void AddThreads(CLI::App& app, T& threads, const char* help) {
  AddNumber(app, "--threads", "N", 0, ThreadPool::kMaxThreads, help, StoreIn(threads));
}

template <typename T>
void AddAlignment(CLI::App& app, T& alignment, const char* help) {
  AddNumber(app, "--align", "BYTES", 1, 1 << 30, help, [&alignment](int64_t value) {
    alignment = value;
    return CheckSegmentAlignment(value);
  });
}

void AddAttach(CLI::App& app, std::map<std::string, Source>& attachments) {
  AddParsed(app, "--attach", "NAME=FILE", "Store a file, such as a tokenizer, in the program",
            [&attachments](const std::string& text) { return AddAttachment(text, attachments); });
}

void AddQuantizeFlags(CLI::App& app, ConvertOptions& options) {
  AddParsed(app, "--quantize", "FORMAT", "Make the weights smaller: fp16, bf16, int8 or int4",
            [&options](const std::string& text) { return SetQuantization(text, options); });
  AddNumber(app, "--group-size", "N", 16, 256, "For int4: the weights to a scale (default 32)",
            StoreIn(options.group_size));
  AddParsed(app, "--calibrate", "INPUTS.npz",
            "A sample of the inputs, to fix int8's scales and to report errors",
            [&options](const std::string& path) {
              PTERON_REQUIRE(!path.empty(), "it is empty");
              options.calibrate.emplace_back(path);
              return absl::OkStatus();
            });
  AddList(app, "--keep", "GLOB", options.keep, "Do not quantise the weights of these names");
  app.parse_complete_callback([&options] {
    const absl::Status status = converter::CheckQuantizeOptions(options);
    if (!status.ok()) throw CLI::ValidationError(std::string(MessageOf(status)));
  });
}

void AddConvert(CLI::App& program, Command& chosen) {
  const auto command = AddCommand(
      program, "convert", "Convert ONNX, .pt2 or a stock .pte to .pte, or weights to or from .ptd",
      "  pteron convert model.onnx -o model.pte\n"
      "  pteron convert model.onnx -o model.pte --dim batch=1 --dim length=1:512 --threads 4\n"
      "  pteron convert model.onnx -o model.pte --quantize int8 --calibrate inputs.npz\n"
      "  pteron convert encode=a.onnx decode=b.onnx -o model.pte --attach vocabulary=vocab.txt",
      ConvertCommand, chosen);
  CLI::App& app = command.app;
  ConvertFlags& flags = command.flags;
  const auto set_models = [&flags](const std::vector<std::string>& arguments) {
    ExpectValid("input", SetModels(arguments, flags.input, flags.methods));
  };
  app.add_option_function<std::vector<std::string>>(
         "input", set_models, "The file to convert, or NAME=IN for each of several methods")
      ->type_name("[NAME=]IN")
      ->required();
  AddText(app, "-o,--output", "OUT", flags.output, "The file to write")->required();
  AddParsed(app, "--backend", "NAME",
            "native (default), or xnnpack or portable for stock ExecuTorch",
            [&flags](const std::string& text) { return SetBackend(text, flags.options); });
  AddThreads(app, flags.options.threads,
             "The thread count to record in the header (default 0: choose at load)");
  AddAlignment(app, flags.options.alignment, "Segment alignment, a power of two (default 128)");
  AddParsed(app, "--dim", "NAME=N|NAME=MIN:MAX", "Fix or bound a named dimension",
            [&flags](const std::string& text) { return AddDim(text, flags.options.dims); });
  AddParsed(app, "--shape", "INPUT=1,3,224,224", "Fix the whole shape of an input",
            [&flags](const std::string& text) { return AddShape(text, flags.options.shapes); });
  AddList(app, "--const", "INPUT=FILE.npy", flags.constants, "Turn an input into a constant");
  AddParsed(app, "--state", "OUTPUT=INPUT",
            "Keep an output for the next run's input; each * stands for the same text",
            [&flags](const std::string& text) { return AddState(text, flags.options); });
  AddParsed(app, "--cache", "FORMAT", "How caches are kept: fp32 (default) or fp16",
            [&flags](const std::string& text) { return SetCacheType(text, flags.options); });
  AddText(app, "--external-weights", "FILE.ptd", flags.options.external_weights,
          "Put the weights in a file of their own");
  AddList(app, "--data", "FILE.ptd", flags.data, "The external tensors, if IN is a program");
  AddList(app, "--last", "OUTPUT", flags.options.last_positions,
          "Compute only the last position of an output, such as the next token's logits");
  app.add_flag_callback(
      "--no-optimize", [&flags] { flags.options.optimize = false; },
      "Do not fuse or move operators");
  AddQuantizeFlags(app, flags.options);
  AddAttach(app, flags.options.attachments);
  CLI::Option* stats =
      app.add_flag("--stats", flags.stats, "Report each pass's time and the shape expressions");
  app.add_flag("--json", flags.json, "Print JSON")->excludes(stats);
}

void AddExecutionFlags(CLI::App& app, ExecutionFlags& flags) {
  AddText(app, "file", "FILE", flags.file, "The program")->required();
  AddText(app, "--method", "NAME", flags.method, "The method (default: forward, or the only one)");
  AddList(app, "--data", "FILE.ptd", flags.data, "A file with the program's external tensors");
  AddList(app, "-i,--input", "[INPUT=]VALUE", flags.inputs,
          "An input as .npy or a literal, or several as .npz or a test_data_set folder");
  AddThreads(app, flags.threads, "Threads to use, in place of the header's count");
}

void AddRun(CLI::App& program, Command& chosen) {
  const auto command =
      AddCommand(program, "run", "Run a program, and save or check its outputs",
                 "  pteron run model.pte -i image.npy\n"
                 "  pteron run model.pte -i ids=a.npy -i mask=b.npy -o results\n"
                 "  pteron run model.pte -i ids=[[101,2023,102]] -i start=0 --save outputs.npz\n"
                 "  pteron run model.pte -i inputs.npz --expect outputs.npz --tolerance 1e-3",
                 RunCommand, chosen);
  AddExecutionFlags(command.app, command.flags);
  AddText(command.app, "-o,--output", "DIR", command.flags.output_folder,
          "Write DIR/output_0.npy and so on, in place of a summary");
  AddText(command.app, "--save", "OUT.npz", command.flags.save, "Write the outputs by their names");
  CLI::Option* expect = AddText(command.app, "--expect", "OUTPUTS.npz", command.flags.expect,
                                "Compare the outputs with these, and end with 1 if one is off");
  AddParsed(command.app, "--tolerance", "T",
            "The error allowed, as a share of an output's largest value (default 1e-4)",
            [&tolerance = command.flags.tolerance](const std::string& text) {
              return SetTolerance(text, tolerance);
            })
      ->needs(expect);
  AddNumber(command.app, "--seed", "N", 0, std::numeric_limits<int64_t>::max(),
            "Make the program's random numbers repeatable",
            [&seed = command.flags.seed](int64_t value) {
              seed = value;
              return absl::OkStatus();
            });
}

void AddBench(CLI::App& program, Command& chosen) {
  const auto command =
      AddCommand(program, "bench", "Time a program's load and runs; inputs are made up if absent",
                 "  pteron bench model.pte --threads 2 --profile\n"
                 "  pteron bench model.pte --dim batch=8 --dim length=128 --trace trace.json",
                 BenchCommand, chosen);
  AddExecutionFlags(command.app, command.flags);
  WantedSizes& sizes = command.flags.sizes;
  AddParsed(command.app, "--dim", "NAME=N", "The size of a dimension, for inputs that are made up",
            [&sizes](const std::string& text) {
              PTERON_REQUIRE(text.find(':', text.rfind('=')) == std::string::npos,
                             "expected NAME=N, not ", Quoted(text));
              return AddDim(text, sizes.dims);
            })
      ->excludes("--input");
  AddParsed(command.app, "--shape", "INPUT=1,3,224,224", "The shape of an input that is made up",
            [&sizes](const std::string& text) { return AddShape(text, sizes.shapes); })
      ->excludes("--input");
  AddText(command.app, "--trace", "OUT.json", command.flags.trace,
          "Write a timeline of a few more runs, for ui.perfetto.dev");
  AddNumber(command.app, "--runs", "N", 1, 100'000'000,
            "Timed runs after the first (default: about a second's worth)",
            StoreIn(command.flags.runs));
  AddText(command.app, "--simd", "NAME", command.flags.simd,
          "Use this instruction set, such as AVX2, in place of the best");
  command.app.add_flag("--profile", command.flags.profile, "Show where the time goes");
  command.app.add_flag("--json", command.flags.json, "Print JSON");
}

void AddDump(CLI::App& program, Command& chosen) {
  const auto [app, flags] =
      AddCommand(program, "dump", "Show what is in a .pte, .ptd, safetensors or GGUF file",
                 "  pteron dump model.pte --instructions\n"
                 "  pteron dump model.pte --html model.html",
                 DumpCommand, chosen);
  AddText(app, "file", "FILE", flags.file, "The file to show")->required();
  app.add_flag("--json", flags.json, "Print JSON, which leaves nothing out");
  app.add_flag("--instructions", flags.instructions,
               "List the instructions, also inside delegates");
  CLI::Option* html = AddText(app, "--html", "OUT.html", flags.html,
                              "Write a page with the graph, charts and searchable tables");
  AddText(app, "--profile", "FILE.json", flags.profile,
          "Show the times from 'bench --profile --json' in the graph")
      ->needs(html);
}

void AddVerify(CLI::App& program, Command& chosen) {
  const auto command =
      AddCommand(program, "verify", "Check a file, and whether it will load on a runtime",
                 "  pteron verify model.pte --data weights.ptd\n"
                 "  pteron verify model.pte --operators aten::add.out,XnnpackBackend",
                 VerifyCommand, chosen);
  CLI::App& app = command.app;
  VerifyFlags& flags = command.flags;
  AddText(app, "file", "FILE", flags.file, "The file to check")->required();
  AddList(app, "--data", "FILE.ptd", flags.data, "Also check the external tensors in this file");
  CLI::Option* target =
      AddParsed(app, "--target", "NAME", "The runtime: pteron, executorch, plugin or portable",
                [&flags](const std::string& name) {
                  PTERON_ASSIGN_OR_RETURN(flags.target, tools::NamedTarget(name));
                  return absl::OkStatus();
                });
  AddText(app, "--operators", "LIST", flags.operators,
          "A runtime's operators and backends, with commas or in a file")
      ->excludes(target);
  app.add_flag("--json", flags.json, "Print JSON");
}

void AddKernels(CLI::App& program, Command& chosen) {
  const auto [app, flags] =
      AddCommand(program, "kernels", "List the kernels that programs need, for a smaller runtime",
                 "  pteron kernels detector.pte reader.pte -o kernels.txt", KernelsCommand, chosen);
  app.add_option("files", flags.files, "The programs")->type_name("FILE")->required();
  AddText(app, "-o,--output", "OUT", flags.output, "The file to write, for CMake's PTERON_KERNELS");
  AddList(app, "--data", "FILE.ptd", flags.data, "The external tensors of XNNPACK delegates");
}

void AddDiff(CLI::App& program, Command& chosen) {
  const auto [app, flags] =
      AddCommand(program, "diff", "Compare what two files mean, whatever their layout",
                 "  pteron diff old.pte new.pte\n"
                 "  pteron diff model.safetensors weights.ptd",
                 DiffCommand, chosen);
  AddText(app, "first", "A", flags.first, "One file")->required();
  AddText(app, "second", "B", flags.second, "The other")->required();
  app.add_flag("--json", flags.json, "Print JSON");
}

void AddRepack(CLI::App& program, Command& chosen) {
  const auto command =
      AddCommand(program, "repack", "Rewrite a .pte or .ptd file without changing what it computes",
                 "  pteron repack model.pte -o model.pte --threads 4 --align 16384\n"
                 "  pteron repack model.pte -o small.pte --external-weights weights.ptd\n"
                 "  pteron repack model.pte -o model.pte --set get_max_seq_len=2048",
                 RepackCommand, chosen);
  CLI::App& app = command.app;
  RepackFlags& flags = command.flags;
  AddText(app, "file", "FILE", flags.file, "The file to rewrite")->required();
  AddText(app, "-o,--output", "OUT", flags.output, "The file to write, which may be the same")
      ->required();
  AddThreads(app, flags.options.threads, "The thread count to record (0: choose at load)");
  AddAlignment(app, flags.options.alignment, "Segment alignment, a power of two");
  AddText(app, "--external-weights", "FILE.ptd", flags.options.external_weights,
          "Move the weights out to this file");
  AddList(app, "--data", "FILE.ptd", flags.data, "Take the external tensors in from this file");
  AddParsed(app, "--set", "KEY=VALUE", "Set metadata: a number, true, false, text or a [list]",
            [&flags](const std::string& text) { return AddMetadata(text, flags.options.set); });
  AddList(app, "--unset", "KEY", flags.options.unset, "Remove metadata");
  AddAttach(app, flags.options.attachments);
  AddList(app, "--detach", "NAME", flags.options.detach, "Remove an attached file");
}

void AddExtract(CLI::App& program, Command& chosen) {
  const auto [app, flags] = AddCommand(
      program, "extract", "Write out a file's tensors, an attached file, or a delegate's blob",
      "  pteron extract model.pte -o tensors\n"
      "  pteron extract model.pte -o bias.npy --name fc.bias\n"
      "  pteron extract model.pte -o blob.bin --delegate 0",
      ExtractCommand, chosen);
  AddText(app, "file", "FILE", flags.file, "The file to read")->required();
  AddText(app, "-o,--output", "OUT", flags.output,
          "A folder, or one .npy, .safetensors, .ptd or blob file")
      ->required();
  CLI::Option* names = AddList(app, "--name", "NAME", flags.names,
                               "A tensor or an attachment, as dump names it (default: all)");
  AddNumber(app, "--delegate", "INDEX", 0, 1 << 30, "A delegate, counted through all methods",
            StoreIn(flags.delegate))
      ->excludes(names);
}

Command Printing(std::string text) {
  return [text = std::move(text)]() -> Outcome {
    Print(text);
    return Answer::kYes;
  };
}

// The words are the parser's own, so they cannot fall behind it.
void AddCompletion(CLI::App& program, Command& chosen) {
  const auto choose = [&](const std::string& shell) {
    std::vector<CommandWords> commands;
    for (const CLI::App* app : std::as_const(program).get_subcommands({})) {
      CommandWords& words = commands.emplace_back(CommandWords{app->get_name()});
      for (const CLI::Option* option : app->get_options()) {
        for (const std::string& name : option->get_lnames()) words.flags.push_back("--" + name);
      }
    }
    chosen = Printing(CompletionScript(shell, commands));
  };
  program.add_subcommand("completion", "Print a script that makes a shell complete pteron's flags")
      ->footer("Examples:\n  eval \"$(pteron completion bash)\"")
      ->add_option_function<std::string>("shell", choose, "The shell")
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->required();
}

}  // namespace

absl::StatusOr<Command> ParseCommandLine(int argc, const char* const* argv) {
  CLI::App program("Convert, run and inspect ExecuTorch model files.", "pteron");
  program.set_version_flag("--version", Text("pteron ", Version()), "Print the version and exit");
  program.footer(
      "'pteron COMMAND --help' shows a command's flags.\n"
      "Exit status: 0 success, 1 a bad file, a failed check or a difference, 2 wrong usage.");
  program.get_formatter()->column_width(34);
  program.allow_windows_style_options(false);
  program.require_subcommand(0, 1);
  Command chosen;
  for (const auto add : {AddConvert, AddRun, AddBench, AddDump, AddVerify, AddDiff, AddRepack,
                         AddExtract, AddKernels, AddCompletion}) {
    add(program, chosen);
  }
  try {
    program.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Printing(program.help());
  } catch (const CLI::CallForVersion& version) {
    return Printing(Text(version.what(), "\n"));
  } catch (const CLI::Error& error) {
    const std::vector<CLI::App*> used = program.get_subcommands();
    return Invalid(Printable(error.what()), "; see 'pteron ",
                   used.empty() ? "" : used[0]->get_name() + " ", "--help'");
  }
  PTERON_REQUIRE(chosen, "a command is needed\n\n", program.help());
  return chosen;
}

}  // namespace pteron::cli
