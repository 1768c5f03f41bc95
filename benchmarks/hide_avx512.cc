// Preloaded into a peer, this makes the CPU look like one with AVX2 and no more. A peer's own
// settings reach only some of its kernels. It needs a kernel and a CPU with `cpuid_fault`.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

// Of leaf 7: AVX-512's parts, and AMX.
constexpr unsigned kHiddenInEbx = 0xdc230000;
constexpr unsigned kHiddenInEcx = 0x00005842;
constexpr unsigned kHiddenInEdx = 0x03c0010c;
constexpr unsigned char kCpuid[] = {0x0f, 0xa2};

bool AllowCpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed) == 0; }

void Answer(int /*signal*/, siginfo_t* info, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const instruction = reinterpret_cast<const void*>(registers[REG_RIP]);
  if (info->si_code != SI_KERNEL || std::memcmp(instruction, kCpuid, sizeof(kCpuid)) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  AllowCpuid(true);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  AllowCpuid(false);
  if (leaf == 7 && subleaf == 0) {
    ebx &= ~kHiddenInEbx;
    ecx &= ~kHiddenInEcx;
    edx &= ~kHiddenInEdx;
  } else if (leaf == 7) {
    eax = edx = 0;  // AVX-VNNI, bfloat16 and AVX10
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += sizeof(kCpuid);
}

__attribute__((constructor)) void Start() {
  struct sigaction action {};
  action.sa_sigaction = Answer;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0 && AllowCpuid(false)) return;
  std::perror("cannot hide AVX-512, since CPUID cannot be trapped here");
  _exit(1);
}

}  // namespace
