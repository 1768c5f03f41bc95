#include "tools/cli/completion.h"

#include "base/text.h"

namespace pteron::cli {
namespace {

std::string NamesOf(const std::vector<CommandWords>& commands) {
  std::string names;
  for (const CommandWords& command : commands)
    names += Text(names.empty() ? "" : " ", command.name);
  return names;
}

// With no words to offer, the shell completes a file's name.
std::string BashScript(const std::vector<CommandWords>& commands) {
  std::string cases;
  for (const CommandWords& command : commands)
    cases += Text("      ", command.name, ") words='", Join(command.flags, " "), "' ;;\n");
  return Text(R"(_pteron() {
  local word=${COMP_WORDS[COMP_CWORD]} words=
  if ((COMP_CWORD == 1)); then
    words=')",
              NamesOf(commands), R"( --help --version'
  elif [[ $word == -* ]]; then
    case ${COMP_WORDS[1]} in
)",
              cases, R"(    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _pteron pteron
)");
}

std::string FishScript(const std::vector<CommandWords>& commands) {
  std::string script =
      Text("complete -c pteron -f -n __fish_use_subcommand -a '", NamesOf(commands), "'\n");
  for (const CommandWords& command : commands) {
    script += Text("complete -c pteron -n '__fish_seen_subcommand_from ", command.name, "'");
    for (const std::string& flag : command.flags) script += Text(" -l ", flag.substr(2));
    script += "\n";
  }
  return script;
}

}  // namespace

std::string CompletionScript(const std::string& shell, const std::vector<CommandWords>& commands) {
  if (shell == "fish") return FishScript(commands);
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
         BashScript(commands);
}

}  // namespace pteron::cli
