// Turns a dispatch into the text that a driver compiles.
#ifndef CONVD_ENGINE_SOURCE_SOURCE_H_
#define CONVD_ENGINE_SOURCE_SOURCE_H_

#include <string>
#include <string_view>

#include "engine/device/device_info.h"
#include "engine/plan/dispatch.h"

namespace convd {

// The dialect's prelude, the printed signature, the files and an entry point.
// The entry takes the bindings in order, then Dispatch::Arguments().
std::string KernelSource(const Dispatch& dispatch, Backend backend);

// Short, and equal exactly when the sources are.
std::string KernelKey(const Dispatch& dispatch);

// `path` is under shaders/.
std::string_view ShaderText(std::string_view path);

// The text of all embedded files: it changes when any kernel does.
std::string AllKernelText();

}  // namespace convd

#endif  // CONVD_ENGINE_SOURCE_SOURCE_H_
