#include "engine/algorithms/matmul/matmul.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/algorithms/parts/cost.h"

namespace convd {
namespace {

// The sizes and the strides of a problem's last two axes.
struct Matrices {
  explicit Matrices(const MatMulProblem& p)
      : stack(p.shape.size() - 2),
        rows(p.shape[stack]),
        columns(p.shape[stack + 1]),
        a_row(p.from[0].strides[stack]),
        a_step(p.from[0].strides[stack + 1]),
        b_step(p.from[1].strides[stack]),
        b_column(p.from[1].strides[stack + 1]) {}

  size_t stack;  // How many axes come before them.
  int64_t rows;
  int64_t columns;
  int64_t a_row;
  int64_t a_step;
  int64_t b_step;
  int64_t b_column;
};

// What ops/strided.h walks over: tiles along the columns, then along the rows,
// and then the stack. The strides of the first two axes are those of elements.
struct Grid {
  Grid(const MatMulProblem& p, int64_t tile_rows, int64_t tile_columns)
      : views{p.to, p.from[0], p.from[1]} {
    const Matrices m(p);
    const std::array<Shape, 3> strides = {
        Shape{p.to.strides[m.stack + 1], p.to.strides[m.stack]},
        Shape{0, m.a_row}, Shape{m.b_column, 0}};
    sizes = Collapse({p.shape.begin(), p.shape.end() - 2}, views);
    sizes.insert(sizes.begin(), {CeilDiv(m.columns, tile_columns),
                                 CeilDiv(m.rows, tile_rows)});
    for (size_t i = 0; i < views.size(); ++i) {
      views[i].strides.insert(views[i].strides.begin(), strides[i].begin(),
                              strides[i].end());
    }
  }

  int64_t tiles() const { return TensorDesc{.shape = sizes}.elements(); }
  absl::Status AddTo(Dispatch& dispatch, const MatMulProblem& p) {
    const Matrices m(p);
    dispatch.Int("ROWS", m.rows)
        .Int("DEPTH", p.depth)
        .Int("A_STEP", m.a_step)
        .Int("B_STEP", m.b_step);
    return AddGrid(dispatch, sizes, m.columns, views);
  }

  std::array<View, 3> views;
  Shape sizes;
};

double BytesOf(const MatMulProblem& p) {
  return static_cast<double>(p.from[0].buffer_bytes + p.from[1].buffer_bytes +
                             p.to.buffer_bytes);
}

// Whether the rows of an operand, or else its columns, are runs of 16 bytes.
bool IsAligned(const MatMulProblem& p, View view, int64_t rows,
               int64_t columns) {
  Shape shape = p.shape;
  const size_t stack = shape.size() - 2;
  if (view.strides.back() != 1) {
    std::swap(rows, columns);
    std::swap(view.strides[stack], view.strides.back());
  }
  shape[stack] = rows;
  shape.back() = columns;
  return AlignedRun(shape, view) == 8;
}

}  // namespace

// It has the problem's types, and in float16 suits the tensor cores.
Sample MatMulProblem::sample() const {
  const auto type = [&](size_t input) {
    return input < from.size() ? from[input].type : to.type;
  };
  const bool half = to.type == DataType::kFloat16;
  const TensorDesc a{type(0), half ? Shape{2, 150, 104} : Shape{2, 70, 37}};
  const TensorDesc b{type(1), half ? Shape{2, 104, 72} : Shape{2, 37, 67}};
  const TensorDesc y{to.type, {a.shape[0], a.shape[1], b.shape[2]}};
  return {MatMulProblem{
              {DenseView(a), DenseView(b)}, DenseView(y), y.shape, a.shape[2]},
          op::MatMul{},
          {a, b}};
}

void MatMulProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  for (const size_t operand : {0, 1}) {
    std::vector<Range> own = box;
    own[box.size() - 1 - operand] = {0, depth};
    piece.TakeStrided(from[operand], own);
  }
  piece.TakeStrided(to, box);
  shape = ShapeOf(box);
}

Candidates MatMulCandidates(const MatMulProblem& problem,
                            const DeviceInfo& device) {
  Grid grid(problem, 4, 4);
  Dispatch dispatch = StartOperator({"ops/strided.h", "ops/matmul.kernel"},
                                    grid.tiles(), 2 * problem.depth, device);
  dispatch.loop_iterations = problem.depth * (2 * kLaneLoops + 2) + 64;
  RETURN_IF_ERROR(grid.AddTo(dispatch, problem));
  return OnlyCandidate(problem.from, problem.to, std::move(dispatch));
}

Candidates TiledMatMulCandidates(const MatMulProblem& p,
                                 const DeviceInfo& device) {
  // ops/tiled_matmul.kernel has these numbers too.
  constexpr int64_t kSide = 64;
  constexpr int64_t kStepTerms = 16;
  constexpr int kGroupSize = 128;
  Grid grid(p, kSide, kSide);
  Dispatch dispatch =
      StartOperator({"ops/strided.h", "ops/tiled_matmul.kernel"}, 1, 1, device);
  dispatch.group_size = kGroupSize;
  dispatch.groups = grid.tiles();
  dispatch.Define("FIXED_TYPES", 1)
      .Local("rows", kStepTerms * (kSide / 4 + 1), 4)
      .Local("columns", kStepTerms * (kSide / 4 + 1), 4);
  RETURN_IF_ERROR(grid.AddTo(dispatch, p));
  for (Parameter& parameter : dispatch.parameters)
    parameter.fixed = parameter.fixed || parameter.name.ends_with("_TYPE");
  const int64_t steps = CeilDiv(p.depth, kStepTerms);
  dispatch.loop_iterations = steps * (kStepTerms + 4 * kLaneLoops + 16) + 128;
  dispatch.estimated_us =
      EstimateUs(dispatch,
                 {.instructions = 300 + 800 * static_cast<double>(steps),
                  .round_trips = 2 + static_cast<double>(steps),
                  .registers = 128,
                  .bytes = BytesOf(p)},
                 device);
  Plan plan = StartPlan(p.from, p.to);
  plan.variant = "tiled";
  plan.universal = false;
  plan.steps.emplace_back(std::move(dispatch));
  return std::vector{std::move(plan)};
}

Candidates TensorCoreMatMulCandidates(const MatMulProblem& p,
                                      const DeviceInfo& device) {
  // tensor_core/matmul.kernel has these numbers too.
  constexpr int64_t kColumns = 64;
  constexpr int64_t kStepTerms = 32;
  constexpr int64_t kStages = 3;
  const Matrices m(p);
  if (device.ptx_target < 80)
    return absl::FailedPreconditionError("the device has no tensor cores");
  for (const View* view : {&p.from[0], &p.from[1], &p.to}) {
    if (view->type != DataType::kFloat16)
      return absl::FailedPreconditionError("it takes only float16");
  }
  if (!IsAligned(p, p.from[0], m.rows, p.depth) ||
      !IsAligned(p, p.from[1], p.depth, m.columns)) {
    return absl::FailedPreconditionError(
        "each operand's rows or columns must be aligned runs of 8 elements");
  }
  std::vector<Plan> plans;
  for (const int rows : {128, 64}) {
    Grid grid(p, rows, kColumns);
    Dispatch dispatch =
        StartOperator({"ops/strided.h", "tensor_core/ptx.h",
                       "tensor_core/matrices.h", "tensor_core/matmul.kernel"},
                      1, 1, device);
    dispatch.group_size = rows;  // A warp has 32.
    dispatch.groups = grid.tiles();
    dispatch.ptx_target = 80;
    dispatch.Define("TYPE", TypeCode(DataType::kFloat16))
        .Define("COPY_RUN", 8)
        .Local("stages", kStages * (rows + kColumns) * (kStepTerms / 8 + 1), 4);
    RETURN_IF_ERROR(grid.AddTo(dispatch, p));
    const auto steps = static_cast<double>(CeilDiv(p.depth, kStepTerms));
    dispatch.estimated_us =
        EstimateUs(dispatch,
                   {.instructions = 300 + steps * (300 + 60 * 128.0 / rows),
                    .round_trips = 3 + steps / 2,
                    .registers = 128,
                    .bytes = BytesOf(p)},
                   device);
    Plan& plan = plans.emplace_back(StartPlan(p.from, p.to));
    plan.variant = absl::StrCat("mma ", rows, "x", kColumns);
    plan.steps.emplace_back(std::move(dispatch));
  }
  return plans;
}

LazyTensor Lower(const op::MatMul& /*product*/, NodeBuilder& build) {
  const LazyTensor a = build.Settled(build.input(0));
  LazyTensor b = build.Settled(build.input(1));
  Shape shape = build.output().shape;
  if (b.shape.size() == 1) {
    b = build.Reshaped(b, {b.shape[0], 1});
    shape.push_back(1);
  }
  if (a.shape.size() == 1) shape.insert(shape.end() - 1, 1);
  const int64_t depth = a.shape.back();
  const auto with_depth_at = [&](const LazyTensor& operand, int from_end) {
    Shape sizes = shape;
    sizes[sizes.size() - from_end] = depth;
    return Expanded(operand, sizes).view();
  };
  const LazyTensor y =
      build.Allocate({build.output().type, shape}, RowMajor(shape.size()));
  build.Add(MatMulProblem{
      {with_depth_at(a, 1), with_depth_at(b, 2)}, y.view(), shape, depth});
  return build.Reshaped(y, build.output().shape);
}

}  // namespace convd
