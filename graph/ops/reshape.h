// The same elements in another shape. 0 keeps the input's size on that axis,
// and one -1 takes what is left. A formula that comes to 0 is the size 0.
#ifndef CONVD_GRAPH_OPS_RESHAPE_H_
#define CONVD_GRAPH_OPS_RESHAPE_H_

#include "absl/strings/match.h"
#include "graph/operator.h"

namespace convd::op {

struct Reshape {
  static constexpr std::string_view kType = "reshape";

  Scalars shape;
  bool allow_zero = false;  // Any 0 is the size 0.

  void Attributes(AttributeCodec& a) {
    a("shape", shape);
    a("allow_zero", allow_zero);
  }

  absl::Status Validate() const {
    return ValidateTensor({.shape = Shape(shape.size(), 1)}, "output");
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    ASSIGN_OR_RETURN(const SymbolicShape asked, in.Integers(shape));
    const auto mismatch = [&] {
      return Invalid("the shape ", ToString(in[0].shape), " cannot become ",
                     ToString(asked));
    };
    SymbolicShape sizes = asked;
    const Dim total = Product(in[0].shape);
    Dim* open = nullptr;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      Dim& size = sizes[axis];
      // Only an empty tensor can have an axis of size 0.
      const bool keeps = !allow_zero && (shape[axis].known() || !total.Is(0));
      if (size.Is(0) && keeps && axis < in[0].shape.size())
        size = in[0].shape[axis];
      if (size.Is(-1) && open == nullptr) {
        open = &(size = 1);
      } else if (AlwaysBelow(size, 0)) {
        return mismatch();
      }
      size = size.AsAxis();
    }
    if (open != nullptr && Product(sizes).Is(0)) {
      // What is left of the axes that are not empty, as in ONNX Runtime.
      const auto filled = [](SymbolicShape axes) {
        std::erase(axes, Dim(0));
        return Product(axes);
      };
      *open = FloorDiv(filled(in[0].shape), filled(sizes));
    } else if (open != nullptr) {
      *open = FloorDiv(total, Product(sizes));
    }
    if (AlwaysDiffer(Product(sizes), total)) return mismatch();
    // If the input and the output each have one free size, and the rest match,
    // those two are equal. Exporters hide that by casting the size to a float
    // and back. A size that comes from another input is left to be checked.
    if (const int own = OnlyFreeAxis(sizes), old = OnlyFreeAxis(in[0].shape);
        own >= 0 && old >= 0 && !total.Is(0) &&
        absl::StrContains(sizes[own].ToString(), in[0].shape[old].ToString())) {
      SymbolicShape kept = sizes;
      kept[own] = in[0].shape[old];
      if (Product(kept) == total) sizes = std::move(kept);
    }
    return in[0].WithShape(std::move(sizes));
  }

  std::vector<AxisMap> Maps(const Operands& /*in*/) const { return {}; }

  // A reshape keeps the order of the elements, and so the number of runs into
  // which the samples are cut.
  BatchAnswer Batch(const BatchQuery& query) const {
    const auto elements_before = [](const Shape& sizes, int axis) {
      return TensorDesc{.shape = {sizes.begin(), sizes.begin() + axis}}
          .elements();
    };
    const int axis = query.growing_axis;
    const int64_t runs =
        elements_before(query.in.shape(0), query.from.axis) * query.from.outer;
    const int64_t before = elements_before(query.output, axis);
    if (runs % before != 0 ||
        query.output[axis] % (runs / before * query.batch) != 0) {
      return std::nullopt;
    }
    return BatchAxis{axis, runs / before};
  }

  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    y.data = x[0]->data;
    y.formulas = x[0]->formulas;
  }

 private:
  // -1 if none is free, or several are.
  static int OnlyFreeAxis(const SymbolicShape& sizes) {
    if (std::ranges::count(sizes, false, &Dim::fixed) != 1) return -1;
    return static_cast<int>(std::ranges::find(sizes, false, &Dim::fixed) -
                            sizes.begin());
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_RESHAPE_H_
