#include "engine/runtime/crash_note.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <mutex>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace convd {
namespace {

// A signal handler can reach only globals, and may neither lock nor allocate.
std::array<char, PATH_MAX> note_file;
std::array<struct sigaction, NSIG> earlier_handlers;
std::atomic<const std::string*> process_note;
thread_local const std::string* thread_note;

void OnCrash(int signal, siginfo_t* info, void* /*context*/) {
  const bool is_fault = info->si_code > 0;
  const std::string* note =
      thread_note != nullptr ? thread_note : process_note.load();
  // A signal from another process says nothing about a kernel.
  if (note != nullptr && (is_fault || info->si_pid == getpid())) {
    const int file =
        open(note_file.data(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    [[maybe_unused]] const ssize_t written =
        write(file, note->data(), note->size());
  }
  sigaction(signal, &earlier_handlers[signal], nullptr);
  if (!is_fault)
    static_cast<void>(raise(signal));  // A fault repeats by itself.
}

}  // namespace

std::string DropRecord(const std::string& reason,
                       const std::set<std::string>& kernels) {
  std::string line = absl::CEscape(reason);
  for (const std::string& kernel : kernels)
    absl::StrAppend(&line, "\t", absl::CEscape(kernel));
  return line + "\n";
}

void CrashNote::WriteTo(const std::filesystem::path& file) {
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  note_file[file.string().copy(note_file.data(), note_file.size() - 1)] = '\0';
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action = {};
    action.sa_sigaction = OnCrash;
    action.sa_flags = SA_SIGINFO;
    for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
      sigaction(signal, &action, &earlier_handlers[signal]);
    }
  });
}

CrashNote::CrashNote(std::string text, Scope scope)
    : text_(std::move(text)), scope_(scope) {
  scope_ == Scope::kThisThread ? thread_note = &text_ : process_note = &text_;
}

CrashNote::~CrashNote() {
  scope_ == Scope::kThisThread ? thread_note = nullptr : process_note = nullptr;
}

}  // namespace convd
