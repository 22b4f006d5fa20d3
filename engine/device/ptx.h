// NVIDIA's OpenCL compiler cannot target sm_90a, which wgmma needs. So kernels
// emit such instructions behind a comment mark, and the program's binary, which
// is PTX text, is edited and loaded again.
#ifndef CONVD_ENGINE_DEVICE_PTX_H_
#define CONVD_ENGINE_DEVICE_PTX_H_

#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"

namespace convd {

inline constexpr std::string_view kHopperMark = "//sm_90a ";

// The rest of its line is a directive for the kernel's head, where inline PTX
// cannot reach.
inline constexpr std::string_view kEntryMark = "//entry ";

inline std::string EnableHopper(std::string_view ptx) {
  std::string text = absl::StrReplaceAll(
      ptx, {{kHopperMark, ""}, {".target sm_90", ".target sm_90a"}});
  const size_t mark = text.find(kEntryMark);
  const size_t body = text.find('{', text.rfind(".entry ", mark));
  if (mark != std::string::npos && body < mark) {
    const size_t first = mark + kEntryMark.size();
    text.insert(body, text.substr(first, text.find('\n', first) + 1 - first));
  }
  return text;
}

}  // namespace convd

#endif  // CONVD_ENGINE_DEVICE_PTX_H_
