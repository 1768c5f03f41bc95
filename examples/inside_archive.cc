// A model inside a larger file, such as an uncompressed entry of an APK.
// Usage: inside_archive digits.pte
#include <pteron/program.h>

#include <cstdio>
#include <fstream>
#include <iostream>
#include <sstream>

int main(int argc, char** argv) {
  // A stand-in for the archive. On Android, AAsset_openFileDescriptor64 gives these three values.
  std::ostringstream contents;
  contents << std::ifstream(argc > 1 ? argv[1] : "digits.pte", std::ios::binary).rdbuf();
  const std::string before(1008, '<');
  const std::string bytes = before + contents.str() + "other entries";
  std::FILE* archive = std::tmpfile();
  if (archive == nullptr || std::fwrite(bytes.data(), bytes.size(), 1, archive) != 1) return 1;
  std::fflush(archive);

  // At an offset that is a multiple of 16 the model is mapped in place, and at any other copied.
  const auto program = pteron::Program::Open(
      pteron::Source::Descriptor(fileno(archive), before.size(), contents.str().size()));
  std::fclose(archive);

  const auto signature = program.ok() ? program->signature() : program.status();
  if (!signature.ok()) {
    std::cerr << signature.status().message() << "\n";
    return 1;
  }
  std::cout << signature->method << " takes " << signature->inputs[0].TypeText() << "\n";
}
