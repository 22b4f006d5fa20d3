// Graphs as text, for people.
#ifndef CONVD_GRAPH_PRINTER_H_
#define CONVD_GRAPH_PRINTER_H_

#include <string>

#include "graph/graph.h"

namespace convd {

// What a node does, with what was merged into it: "convolution + add + relu".
std::string Describe(const Node& node);

// A line for each input, node and output, such as
//
//   "y": float32 [in0.0, 8] = reduction("x") axes=[2, 3] kind="mean"
//
// in0.0 is axis 0 of input 0. Names are quoted, so a log can take the text.
std::string ToString(const Graph& graph);

}  // namespace convd

#endif  // CONVD_GRAPH_PRINTER_H_
