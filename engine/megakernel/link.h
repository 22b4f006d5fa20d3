// Links the compiled kernels of a megakernel's steps into one module of PTX.
#ifndef CONVD_ENGINE_MEGAKERNEL_LINK_H_
#define CONVD_ENGINE_MEGAKERNEL_LINK_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/megakernel/megakernel.h"

namespace convd {

// `ptx` has the kernel of each member. The entry takes Megakernel::buffers, and
// then one word that it ignores. UNIMPLEMENTED if a kernel cannot be joined.
absl::StatusOr<std::string> LinkMegakernel(
    const Megakernel& kernel, const Program& program,
    std::span<const std::string_view> ptx);

}  // namespace convd

#endif  // CONVD_ENGINE_MEGAKERNEL_LINK_H_
