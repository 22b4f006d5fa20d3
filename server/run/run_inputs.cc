#include "server/run/run_inputs.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/proto/constants.h"
#include "graph/proto/tensors.h"

namespace convd {
namespace {

// Gives the request's index for each of the graph's inputs.
absl::StatusOr<std::vector<int>> MatchInputs(const v1::Graph& graph,
                                             const Tensors& given) {
  const auto expected = [&] {
    return Quote(absl::StrJoin(graph.inputs(), ", "));
  };
  if (given.size() != graph.inputs_size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "inputs has ", given.size(), " tensors, but the model takes ",
        graph.inputs_size(), ": ", expected()));
  }
  const bool by_name = std::ranges::any_of(
      given, [](const v1::Tensor& tensor) { return !tensor.name().empty(); });
  std::vector<int> matched(given.size(), -1);
  for (int index = 0; index < given.size(); ++index) {
    const v1::Tensor& tensor = given[index];
    const int64_t place =
        by_name ? std::ranges::find(graph.inputs(), tensor.name()) -
                      graph.inputs().begin()
                : index;
    if (place == given.size() || matched[place] >= 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("inputs[", index, "].name is ", Quote(tensor.name()),
                       ", but the model takes one each of ", expected()));
    }
    matched[place] = index;
  }
  return matched;
}

std::string InputField(size_t index, size_t count) {
  return count == 1 ? "input" : absl::StrCat("inputs[", index, "]");
}

}  // namespace

absl::StatusOr<RunInputs> ReadInputs(const v1::Graph& names,
                                     const Tensors& given) {
  ASSIGN_OR_RETURN(const auto matched, MatchInputs(names, given));
  RunInputs inputs{.places = std::vector<size_t>(matched.size())};
  for (size_t index = 0; index < matched.size(); ++index) {
    const v1::Tensor& tensor = given[matched[index]];
    ASSIGN_OR_RETURN(inputs.descs.emplace_back(),
                     FromProto(tensor, InputField(index, matched.size())));
    inputs.data.push_back(tensor.data());
    inputs.places[matched[index]] = index;
  }
  return inputs;
}

absl::Status CheckDataLengths(std::span<const absl::Cord> inputs,
                              const Signature& signature) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    RETURN_IF_ERROR(CheckDataLength(inputs[index], signature.inputs[index],
                                    InputField(index, inputs.size())));
  }
  return absl::OkStatus();
}

absl::StatusOr<SignaturePtr> InferSignature(const Graph& graph,
                                            const v1::Graph& names,
                                            const Tensors& given,
                                            int64_t max_batch_size) {
  ASSIGN_OR_RETURN(RunInputs inputs, ReadInputs(names, given));
  return InferSignature(graph, std::move(inputs.descs), max_batch_size);
}

absl::StatusOr<std::vector<Staged>> LocateInputs(
    const RunInputs& inputs, const Signature& signature,
    const RegionPool::Region& region, std::span<const int64_t> offsets) {
  const size_t count = inputs.places.size();
  if (offsets.size() != count) {
    return Invalid("offsets has ", offsets.size(), " numbers, but inputs has ",
                   count, " tensors");
  }
  std::vector<Staged> located(count, {.region = region});
  for (size_t index = 0; index < count; ++index) {
    const size_t place = inputs.places[index];
    const int64_t offset = offsets[index];
    const int64_t bytes = signature.inputs[place].bytes();
    if (!inputs.data[place].empty()) {
      return Invalid(InputField(index, count), " has both data and an offset");
    }
    if (offset < 0 || offset > region->bytes() - bytes) {
      return Invalid("offsets[", index, "] is ", offset, ", but the input has ",
                     bytes, " bytes and its region ", region->bytes());
    }
    located[place].extent.set_offset(offset);
    located[place].extent.set_length(bytes);
  }
  return located;
}

int64_t CountSamples(const ModelInterface& interface,
                     const Signature& signature) {
  const Shape& shape = signature.inputs[0].shape;
  return interface.has_batch_axis && !shape.empty() ? shape[0] : 1;
}

absl::StatusOr<int64_t> BatchLimit(const ModelInterface& interface,
                                   const Signature& signature) {
  if (!interface.max_batch_size) return INT64_MAX;
  const int64_t most = std::max<int64_t>(*interface.max_batch_size, 1);
  const int64_t samples = CountSamples(interface, signature);
  if (samples > most) {
    return Invalid("the request has ", samples,
                   " samples, but the model's max_batch_size is ", most);
  }
  return most / samples;
}

Tensors NamedOutputs(const Signature& signature, const v1::Graph& names) {
  Tensors outputs;
  for (int index = 0; index < names.outputs_size(); ++index) {
    v1::Tensor& tensor = *outputs.Add() =
        ToProto(signature.output_shapes[index]);
    tensor.set_name(names.outputs(index));
  }
  return outputs;
}

}  // namespace convd
