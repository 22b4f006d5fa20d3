// A call in progress, as a handler sees it.
#ifndef CONVD_SERVER_RUN_CALL_H_
#define CONVD_SERVER_RUN_CALL_H_

#include <memory>

#include "server/base/event.h"
#include "server/engines/engine_call.h"

namespace convd {

// `done` is called if, and only if, the handler returns OK.
template <typename Response>
struct Call {
  std::shared_ptr<Event> cancelled;
  Done<Response> done;
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_CALL_H_
