// What the batcher needs of the server's engines.
#ifndef CONVD_SERVER_ENGINES_CALL_ROUTER_H_
#define CONVD_SERVER_ENGINES_CALL_ROUTER_H_

#include <string_view>

#include "server/engines/engine_call.h"

namespace convd {

// Implementations are thread-safe.
class CallRouter {
 public:
  virtual ~CallRouter() = default;

  virtual int engine_count() const = 0;
  // Gives `call` to the engine of `device`, or to the least loaded engine if
  // `device` is empty. `call.done` may run before this returns.
  virtual void Submit(std::string_view device, EngineCall call) = 0;
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_CALL_ROUTER_H_
