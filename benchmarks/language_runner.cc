// Pteron's side of the language benchmark. It speaks as language_peer.py does.
//
// Usage: pteron_language_runner INSTRUCTION_SET MODEL THREADS TOKENS.npy HEADS DEPTH LOGITS
// The model takes tokens, a mask and, unless it keeps them as state, caches of that many heads of
// that depth, which it returns in the same order.
#include <fstream>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/os/memory.h"
#include "base/status.h"
#include "base/stopwatch.h"
#include "converter/import/arrays/npy.h"
#include "kernels/simd/simd.h"
#include "pteron/session.h"

namespace pteron {
namespace {

class Decoder {
 public:
  Decoder(Session& session, std::span<const int64_t> text, int64_t heads, int64_t depth)
      : session_(session),
        text_(text),
        mask_(text.size(), 1),
        empty_shape_{1, heads, 0, depth},
        inputs_(session.signature().inputs.size()) {}

  absl::Status Forget() {
    length_ = 0;
    for (TensorView& cache : std::span(inputs_).subspan(2))
      cache = {DType::kFloat32, empty_shape_, nullptr};
    return inputs_.size() == 2 ? session_.state()->Truncate(0) : absl::OkStatus();
  }

  // Reads on in the text, and gives the logits of the last token.
  absl::StatusOr<std::span<const float>> Read(int64_t count) {
    PTERON_REQUIRE(count > 0 && count <= std::ssize(text_) - length_, "the text is too short");
    const int64_t tokens[] = {1, count};
    const int64_t mask[] = {1, length_ + count};
    inputs_[0] = {DType::kInt64, tokens, &text_[length_]};
    inputs_[1] = {DType::kInt64, mask, mask_.data()};
    PTERON_ASSIGN_OR_RETURN(const std::span<const TensorView> outputs, session_.Run(inputs_));
    std::ranges::copy(outputs.subspan(1), inputs_.begin() + 2);
    length_ += count;
    return outputs[0].elements<float>().last(outputs[0].shape.back());
  }

 private:
  Session& session_;
  std::span<const int64_t> text_;
  std::vector<int64_t> mask_;
  int64_t empty_shape_[4];
  std::vector<TensorView> inputs_;
  int64_t length_ = 0;
};

absl::Status Serve(std::span<const std::string> arguments) {
  int threads = 0;
  int64_t heads = 0;
  int64_t depth = 0;
  PTERON_REQUIRE(arguments.size() == 7 && absl::SimpleAtoi(arguments[2], &threads) &&
                     absl::SimpleAtoi(arguments[4], &heads) &&
                     absl::SimpleAtoi(arguments[5], &depth),
                 "the arguments are an instruction set, a model, threads, tokens, heads, a depth "
                 "and a file for logits");
  PTERON_REQUIRE(kernels::simd::ForceTarget(arguments[0]), "there is no instruction set ",
                 Quoted(arguments[0]), " here");
  PTERON_ASSIGN_OR_RETURN(const converter::Array text, converter::ReadNpy(arguments[3]));
  std::ofstream log(arguments[6], std::ios::binary);

  const int64_t bytes_before = os::AnonymousBytes().value_or(0);
  Stopwatch watch;
  PTERON_ASSIGN_OR_RETURN(const Program program, Program::Open(arguments[1]));
  PTERON_ASSIGN_OR_RETURN(Session session, Session::Create(program, {.threads = threads}));
  const double load_ms = watch.Lap();
  const Signature& signature = session.signature();
  PTERON_REQUIRE(
      signature.inputs.size() >= 2 && signature.inputs.size() == signature.outputs.size() + 1,
      "the model must take tokens, a mask and caches, and give logits and the caches");
  std::cout << R"({"load_ms": )" << load_ms << "}\n" << std::flush;

  Decoder decoder(session, text.view().elements<int64_t>(), heads, depth);
  for (int64_t prompt = 0, singles = 0; std::cin >> prompt >> singles;) {
    PTERON_RETURN_IF_ERROR(decoder.Forget());
    std::vector<double> times;
    for (int64_t i = 0; i <= singles; ++i) {
      watch.Lap();
      PTERON_ASSIGN_OR_RETURN(const std::span<const float> logits,
                              decoder.Read(i == 0 ? prompt : 1));
      times.push_back(watch.Lap());
      log.write(reinterpret_cast<const char*>(logits.data()),
                static_cast<std::streamsize>(logits.size_bytes()));
    }
    PTERON_REQUIRE(log.flush(), "cannot write ", arguments[6]);
    std::cout << R"({"ms": [)" << absl::StrJoin(times, ",") << R"(], "private_bytes": )"
              << os::AnonymousBytes().value_or(0) - bytes_before << R"(, "arena_bytes": )"
              << session.reserved_bytes() << "}\n"
              << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace pteron

int main(int argc, char** argv) {
  const absl::Status status = pteron::Serve(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
