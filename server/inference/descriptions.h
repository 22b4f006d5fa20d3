// What the protocol's calls say about one version of a model.
#ifndef CONVD_SERVER_INFERENCE_DESCRIPTIONS_H_
#define CONVD_SERVER_INFERENCE_DESCRIPTIONS_H_

#include <vector>

#include "inference/inference.pb.h"
#include "server/models/model_store.h"

namespace convd {

// `versions` are all that serve under the name of `named`.
inference::ModelMetadataResponse MetadataOf(
    const NamedModel& named, const std::vector<NamedModel>& versions);
inference::ModelConfig ConfigOf(const NamedModel& named,
                                const std::vector<NamedModel>& versions);

inference::ModelStatistics StatisticsOf(const NamedModel& named);

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_DESCRIPTIONS_H_
