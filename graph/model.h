// A model as it runs: an immutable graph that has been through the passes, and
// its constants in memory.
#ifndef CONVD_GRAPH_MODEL_H_
#define CONVD_GRAPH_MODEL_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/layer.h"
#include "graph/graph.h"

namespace convd {

struct MappedConstant {
  std::span<const std::byte> bytes;
  std::string digest;  // Cryptographic, of `bytes`.
};

struct Model {
  std::string id;  // Equal ids mean equal models.
  Graph graph;     // Its operators describe their constants, but hold no data.
  // By Node::id. A constant operator has its data in Slot::kWeights.
  std::vector<BySlot<MappedConstant>> constants;
  std::shared_ptr<const void> storage;  // Keeps the constants' bytes alive.
};

// What the values of a layer's constants must keep to: scales, zero points, and
// that no int32 sum can overflow.
absl::Status ValidateConstants(const Model& model);

}  // namespace convd

#endif  // CONVD_GRAPH_MODEL_H_
