#include "server/run/convolution.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "graph/ops/constant.h"
#include "graph/ops/convolve.h"
#include "graph/proto/tensors.h"
#include "graph/proto/writer.h"

namespace convd {
namespace {

constexpr int kMostFilters = 64;
constexpr double kMostCells = 0x1p50;

// The API's enums have the operator's values in order, after UNSPECIFIED.
template <typename Enum>
absl::StatusOr<Enum> ReadEnum(int number, Enum last, std::string_view field) {
  if (number < 0 || number > static_cast<int>(last) + 1) {
    return UnknownValue(field, number);
  }
  return static_cast<Enum>(std::max(number - 1, 0));
}

absl::StatusOr<DataType> ReadType(v1::DataType dtype, std::string_view field) {
  v1::Tensor scalar;
  scalar.set_dtype(dtype);
  ASSIGN_OR_RETURN(const TensorDesc desc, FromProto(scalar, field));
  return desc.type;
}

// Unlike a tensor, an image that is to be cut may have any number of cells.
absl::StatusOr<TensorDesc> ReadImage(const v1::Tensor& image) {
  TensorDesc desc{.shape = {image.shape().begin(), image.shape().end()}};
  ASSIGN_OR_RETURN(desc.type, ReadType(image.dtype(), "image"));
  double cells = 1;
  for (const int64_t size : desc.shape) {
    if (size < 1) {
      return Invalid("image has shape ", ToString(desc.shape),
                     ", but must not be empty");
    }
    cells *= static_cast<double>(size);
  }
  if (desc.shape.size() > kMaxRank || cells > kMostCells) {
    return Invalid("image has shape ", ToString(desc.shape), ", but may have ",
                   kMaxRank, " axes and ", kMostCells, " cells at most");
  }
  return desc;
}

class ConvolutionReader {
 public:
  ConvolutionReader(const v1::ConvolveRequest& request, TensorDesc image)
      : request_(request), image_(std::move(image)) {}

  absl::StatusOr<ImageConvolution> Read() && {
    RETURN_IF_ERROR(ReadKernels());
    TensorDesc any_size = image_;
    const size_t rank =
        image_.shape.size() -
        (request_.complex_image() && !image_.shape.empty() ? 1 : 0);
    std::fill_n(any_size.shape.begin(), rank, -1);
    for (size_t axis = 0; axis < rank; ++axis) {
      result_.axes.push_back({.size = image_.shape[axis]});
    }
    Value* input = graph_.AddInput("image", any_size);
    Value* last = input;
    Value* earlier_chains = nullptr;
    for (int i = 0; i < request_.filters_size(); ++i) {
      if (i == 0 || request_.filters(i).starts_chain()) {
        if (i > 0) earlier_chains = last;
        last = input;
        result_.output = image_;
        result_.complex_output = request_.complex_image();
      }
      const bool ends_chain = i + 1 == request_.filters_size() ||
                              request_.filters(i + 1).starts_chain();
      ASSIGN_OR_RETURN(
          last, AddFilter(i, last, ends_chain ? earlier_chains : nullptr));
    }
    last->name = "output";
    graph_.AddOutput(last);
    result_.graph = WriteGraph(graph_);
    FinishAxes();
    return std::move(result_);
  }

 private:
  absl::Status ReadKernels() {
    if (request_.filters().empty() || request_.filters_size() > kMostFilters ||
        (request_.filters_size() > 1 && request_.iterations() != 0)) {
      return Invalid("filters has ", request_.filters_size(),
                     " values, but needs 1 to ", kMostFilters,
                     ", and only 1 with iterations");
    }
    for (const v1::Filter& filter : request_.filters()) {
      if (std::ranges::count(filter.kernel().shape(), 0) > 0) {
        return Invalid("kernel must not be empty");
      }
      ASSIGN_OR_RETURN(const TensorDesc desc,
                       FromProto(filter.kernel(), "kernel"));
      RETURN_IF_ERROR(CheckDataLength(filter.kernel().data(), desc, "kernel"));
      kernels_.push_back({{desc, filter.kernel().data()}});
    }
    if (request_.dtype() != v1::DATA_TYPE_UNSPECIFIED) {
      ASSIGN_OR_RETURN(dtype_, ReadType(request_.dtype(), "the result"));
    } else if (!request_.allow_rounding()) {
      for (const op::Constant& kernel : kernels_) {
        if (!op::FitsFloat32(image_.type, kernel)) dtype_ = DataType::kFloat64;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<op::Convolve> OperatorOf(const v1::Filter& filter) const {
    op::Convolve op{{.cval = filter.cval(),
                     .cval_imaginary = filter.cval_imaginary(),
                     .complex_image = result_.complex_output,
                     .complex_kernel = filter.complex_kernel(),
                     .interpolate_nan = request_.interpolate_nan(),
                     .iterations = request_.iterations(),
                     .dtype = dtype_},
                    {filter.axes().begin(), filter.axes().end()},
                    {filter.origin().begin(), filter.origin().end()},
                    filter.correlate(),
                    request_.allow_rounding()};
    ASSIGN_OR_RETURN(op.mode,
                     ReadEnum(filter.mode(), op::ConvolveMode::kValid, "mode"));
    ASSIGN_OR_RETURN(op.boundary, ReadEnum(filter.boundary(),
                                           op::Boundary::kWrap, "boundary"));
    ASSIGN_OR_RETURN(op.method, ReadEnum(request_.method(),
                                         op::ConvolveMethod::kFft, "method"));
    RETURN_IF_ERROR(op.Validate());
    return op;
  }

  absl::StatusOr<Value*> AddFilter(int index, Value* x, Value* addend) {
    ASSIGN_OR_RETURN(op::Convolve op, OperatorOf(request_.filters(index)));
    op.adds = addend != nullptr;
    const op::Constant& kernel = kernels_[index];
    ASSIGN_OR_RETURN(const op::KernelPlacement placed,
                     op.Place(result_.output.shape, kernel.tensor.desc.shape));
    const op::Filter& filter = placed.filter;
    if (kernels_.size() > 1 &&
        (op.mode != op::ConvolveMode::kSame || !filter.group_axes.empty() ||
         filter.rank > std::ssize(result_.axes))) {
      return Invalid(
          "each of several filters needs mode \"same\", and a single kernel");
    }
    ASSIGN_OR_RETURN(const TensorType output,
                     filter.ResultOf(TypeOf(result_.output), placed.taps));
    result_.output = output.desc();
    result_.complex_output = op.complex_result();
    result_.weights += filter.groups() * (op.iterations > 0 ? 2 : 1) *
                       TensorDesc{.shape = placed.taps}.elements();
    AddReach(placed);
    std::vector inputs = {x, graph_.Add(kernel, {}).output()};
    if (op.adds) inputs.push_back(addend);
    return graph_.Add(op, std::move(inputs)).output();
  }

  void AddReach(const op::KernelPlacement& placed) {
    const op::Filter& filter = placed.filter;
    for (size_t i = 0; i < filter.axes.size(); ++i) {
      SlabAxis& axis = result_.axes.end()[filter.axes[i]];
      int64_t before = filter.Overhang(i, axis.size, placed.taps[i]);
      int64_t halo = placed.taps[i] - 1;
      // A later step may reflect, at the image's edge, what an earlier one gave
      // on either side.
      if (kernels_.size() > 1 || filter.iterations > 0) {
        before = std::max(before, halo - before) *
                 std::max<int64_t>(2 * filter.iterations, 1);
        halo = 2 * before;
      }
      const bool wraps = filter.boundary == op::Boundary::kWrap;
      if (axis.halo > 0 && axis.wraps != wraps) axis.may_cut = false;
      axis.wraps = wraps;
      axis.before += before;
      axis.halo += halo;
    }
    for (const int64_t axis : filter.group_axes) {
      if (-axis <= std::ssize(result_.axes)) {
        result_.axes.end()[axis].may_cut = false;
      }
    }
  }

  void FinishAxes() {
    Shape outputs = result_.output.shape;
    result_.cell_bytes = {
        int64_t{SizeOf(image_.type)} * (request_.complex_image() ? 2 : 1),
        int64_t{SizeOf(dtype_)} * (result_.complex_output ? 2 : 1)};
    if (result_.complex_output) outputs.pop_back();
    for (size_t axis = result_.axes.size(); axis-- > 0; outputs.pop_back()) {
      result_.axes[axis].outputs = outputs.back();
    }
    result_.cell_bytes.output *= TensorDesc{.shape = outputs}.elements();
  }

  const v1::ConvolveRequest& request_;
  const TensorDesc image_;
  std::vector<op::Constant> kernels_;
  DataType dtype_ = DataType::kFloat32;
  Graph graph_;
  // Its output is that of the last filter so far.
  ImageConvolution result_;
};

}  // namespace

absl::StatusOr<ImageConvolution> ReadConvolution(
    const v1::ConvolveRequest& request) {
  ASSIGN_OR_RETURN(TensorDesc image, ReadImage(request.image()));
  return ConvolutionReader(request, std::move(image)).Read();
}

}  // namespace convd
