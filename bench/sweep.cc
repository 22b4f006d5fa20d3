// Times every candidate plan for a table of layers, beside its estimate: the
// data that the cost model and the lists of tiles are fitted to.
#include <fstream>
#include <iostream>
#include <random>
#include <regex>

#include "CLI/CLI.hpp"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "engine/device/discovery.h"
#include "engine/planner/planner.h"
#include "engine/runtime/tuner.h"

namespace convd {
namespace {

struct Options {
  std::string device = "auto";
  std::string layers;
  std::vector<int64_t> batches = {1, 32};
  std::vector<std::string> types = {"float32", "float16"};
  std::string layout = "NHWC";
  std::string rows = ".";
  std::string variants = ".";
  double ratio = 3;
  bool specialize = false;
  bool steps = false;
  bool check = true;
  bool compile_only = false;
  std::string cache_dir;
};

struct Row {
  std::string label;
  Tuner::Subject subject;
  std::vector<Plan> plans;
  std::vector<Plan> references;
};

// Random bits, masked so that floats have sizes between 1/16 and 1/8.
std::shared_ptr<const Model> ModelOf(const Layer& layer,
                                     const std::string& id) {
  const TensorDesc& weights = *layer.constants[Slot::kWeights];
  auto words = std::make_shared<std::vector<uint32_t>>(weights.bytes() / 4 + 2);
  std::mt19937 random(weights.elements());
  for (uint32_t& word : *words) {
    word = random();
    if (weights.type == DataType::kFloat32)
      word = (word & 0x807fffff) | 0x3d800000;
    if (weights.type == DataType::kFloat16)
      word = (word & 0x83ff83ff) | 0x2c002c00;
  }
  words->back() = std::bit_cast<uint32_t>(1e-5F);
  const auto bytes = std::as_bytes(std::span(*words));
  auto model = std::make_shared<Model>(id);
  BySlot<MappedConstant>& constants = model->constants.emplace_back();
  constants[Slot::kWeights] = {bytes.first(weights.bytes()), id};
  constants[Slot::kWeightScales] = {bytes.last(4), id};
  model->storage = words;
  return model;
}

// `fields` are those of layers.csv.
Tuner::Subject SubjectOf(const std::vector<std::string>& fields, int64_t batch,
                         DataType type, Layout layout) {
  const auto number = [&](int index) { return std::stol(fields[index]); };
  Convolution conv{.strides = Shape(2, number(8)),
                   .dilations = Shape(2, number(10)),
                   .groups = number(11)};
  if (fields[9] == "same") {
    conv.padding_mode = PaddingMode::kSame;
  } else {
    conv.pads_before = conv.pads_after = Shape(2, number(9));
  }
  Layer layer{.operation = conv,
              .layout = layout,
              .activation = {ActivationKind::kRelu}};
  layer.constants[Slot::kWeights] = {
      type, {number(5), number(2) / conv.groups, number(6), number(7)}};
  if (IsQuantized(type)) {
    layer.quantization = {.input_zero_point = 3, .output_scale = 0.03F};
    layer.constants[Slot::kWeightScales] = {DataType::kFloat32, {1}};
  }
  Shape shape = {batch, number(3), number(4)};
  shape.insert(layout == Layout::kNchw ? shape.begin() + 1 : shape.end(),
               number(2));
  const absl::StatusOr<Resolved> resolved = Resolve(layer, {type, shape});
  CHECK_OK(resolved.status());
  return {ModelOf(layer, absl::StrCat(fields[0], Name(type))), 0,
          resolved->problem};
}

std::vector<Row> ReadRows(const Options& options, const Planner& planner) {
  const std::regex rows_wanted(options.rows);
  const std::regex variants_wanted(options.variants);
  std::vector<Row> rows;
  std::ifstream file(options.layers);
  std::string line;
  CHECK(std::getline(file, line)) << "cannot read " << options.layers;
  while (std::getline(file, line)) {
    if (!std::regex_search(line, rows_wanted)) continue;
    const std::vector<std::string> fields = absl::StrSplit(line, ',');
    for (const DataType type :
         {DataType::kFloat32, DataType::kFloat16, DataType::kInt8}) {
      if (std::ranges::count(options.types, Name(type)) == 0) continue;
      for (const int64_t batch : options.batches) {
        Row& row = rows.emplace_back(
            absl::StrCat(fields[0], "\t", Name(type), "\t", batch),
            SubjectOf(
                fields, batch, type,
                options.layout == "NCHW" ? Layout::kNchw : Layout::kNhwc));
        row.references = planner.Rank(row.subject.workload, "").value().plans;
        for (const Plan& plan : row.references) {
          if (!std::regex_search(plan.algorithm + " " + plan.variant,
                                 variants_wanted)) {
            continue;
          }
          if (row.plans.empty() ||
              plan.estimated_us() <
                  options.ratio * row.plans[0].estimated_us()) {
            row.plans.push_back(plan);
            if (options.specialize) row.plans.back().Specialize();
          }
        }
      }
    }
  }
  return rows;
}

// `us` has the plan's time, and then any steps'.
void PrintLine(const Row& row, const Plan& plan, const std::vector<double>& us,
               const std::string& agrees) {
  std::cout << absl::StrFormat("%s\t%s\t%s\t%.2f\t%.2f\t%s", row.label,
                               plan.algorithm, plan.variant,
                               plan.estimated_us(), us[0], agrees);
  for (size_t i = 1; i < us.size(); ++i) {
    const Step& step = plan.steps[i - 1];
    std::cout << absl::StrFormat("\t%s %.2f %.2f", NameOf(step),
                                 EstimatedUs(step), us[i]);
  }
  std::cout << '\n' << std::flush;
}

void Sweep(const Options& options) {
  const std::shared_ptr<Device> device = OpenDevice(options.device).value();
  const DeviceInfo& info = device->info();
  std::cerr << info.id << ": " << info.name << '\n';
  const std::vector<Row> rows =
      ReadRows(options, Planner(AllAlgorithms(), info));
  KernelCache kernels(*device, options.cache_dir);
  const int64_t budget = info.memory_bytes / 8;
  Executor executor(*device, {budget, budget, budget});
  Checker checker(info, kernels, executor, {});
  for (const Row& row : rows) {
    for (const Plan& plan : row.plans) StartCompiling(plan, kernels);
  }
  for (const Row& row : rows) {
    for (const Plan& plan : row.plans) {
      CHECK_OK(Compile(plan, row.subject.model.get(), kernels).status());
    }
  }
  if (options.compile_only) return;

  // All timing comes before any check, since checks wait for the compiler, and
  // a graphics driver lowers the clock of a GPU that idles.
  std::vector<absl::StatusOr<std::vector<double>>> times;
  for (const Row& row : rows) {
    Tuner tuner(row.subject, info, kernels, executor, checker, absl::OkStatus);
    for (const Plan& plan : row.plans)
      times.push_back(tuner.Time(plan, options.steps));
  }
  std::cout << "name\ttype\tbatch\talgorithm\tvariant\testimate\tus\tagrees\n";
  auto time = times.begin();
  for (const Row& row : rows) {
    Tuner tuner(row.subject, info, kernels, executor, checker, absl::OkStatus);
    for (const Plan& plan : row.plans) {
      const auto& us = *time++;
      std::string agrees = us.ok() ? "" : us.status().ToString();
      if (us.ok() && options.check) {
        const auto same = tuner.Agrees(plan, row.references);
        agrees = same.ok() ? absl::StrCat(*same) : same.status().ToString();
      }
      PrintLine(row, plan, us.value_or(std::vector{0.0}), agrees);
    }
  }
  std::cerr << kernels.compiles() << " kernels compiled\n";
}

}  // namespace
}  // namespace convd

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  convd::Options options;
  CLI::App app("Times every candidate plan, and prints a tab-separated table.");
  app.add_option("layers", options.layers, "A table like layers.csv")
      ->required();
  app.add_option("--device", options.device);
  app.add_option("--batch", options.batches)->delimiter(',');
  app.add_option("--dtype", options.types)->delimiter(',');
  app.add_option("--layout", options.layout)
      ->check(CLI::IsMember({"NCHW", "NHWC"}));
  app.add_option("--rows", options.rows, "Only rows that match this pattern");
  app.add_option("--variants", options.variants, "The same, for plans");
  app.add_option("--ratio", options.ratio,
                 "Skip plans estimated this much slower");
  app.add_flag("--specialize", options.specialize, "Compile for each shape");
  app.add_flag("--steps", options.steps, "Add each step's estimate and time");
  app.add_flag("!--no-check", options.check, "Do not compare results");
  app.add_flag(
      "--compile-only", options.compile_only,
      "Only fill --cache-dir: several processes compile faster than one");
  app.add_option("--cache-dir", options.cache_dir,
                 "Keep compiled kernels here");
  CLI11_PARSE(app, argc, argv);
  convd::Sweep(options);
}
