// Tells the next engine which kernels this one was trying out when a driver
// crashed it, so that the next one does not try them again.
#ifndef CONVD_ENGINE_RUNTIME_CRASH_NOTE_H_
#define CONVD_ENGINE_RUNTIME_CRASH_NOTE_H_

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>

namespace convd {

// A line of text: the reason why a plan was dropped and then its kernels' keys,
// escaped, with tabs between them.
std::string DropRecord(const std::string& reason,
                       const std::set<std::string>& kernels);

// While a note exists, a crash of the process writes its text to a file.
class CrashNote {
 public:
  enum class Scope : uint8_t {
    kThisThread,  // For a crash on the thread that made it.
    kAnyThread,   // For any other crash. Only one may exist at a time.
  };

  // Names the file, for the whole process. Until then notes do nothing.
  static void WriteTo(const std::filesystem::path& file);

  CrashNote(std::string text, Scope scope);
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote();

 private:
  const std::string text_;
  const Scope scope_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_CRASH_NOTE_H_
