// A model as its owner gave it, before any pass. This is what is hashed and
// stored, so a new pass changes neither ids nor files.
#ifndef CONVD_SERVER_MODELS_MODEL_SOURCE_H_
#define CONVD_SERVER_MODELS_MODEL_SOURCE_H_

#include <string>
#include <vector>

#include "absl/strings/cord.h"
#include "convd/v1/model.pb.h"

namespace convd {

// Copies share the constants' data.
struct ModelSource {
  // Takes a valid graph with all its data.
  explicit ModelSource(v1::Graph whole);

  v1::Graph graph;                    // Without its tensors' data.
  std::vector<absl::Cord> constants;  // In the order of ConstantsOf.
  std::vector<std::string> digests;   // Of each constant.
  std::string id;
};

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_SOURCE_H_
