package convd

import (
	"encoding/binary"
	"slices"

	"convd/convdpb"
)

// A Tensor is dense, row-major and little-endian.
type Tensor struct {
	Type  convdpb.DataType
	Shape []int64
	Data  []byte
}

// An Element is a type of a tensor's values.
type Element interface {
	float32 | Float16 | int8 | uint8 | int32 | int16 | uint16 | uint32 | int64 | uint64 | float64 | bool
}

// A Float16 is the bits of an IEEE 754 half-precision number.
type Float16 uint16

var elements = map[convdpb.DataType]any{
	convdpb.DataType_DATA_TYPE_FLOAT32: float32(0),
	convdpb.DataType_DATA_TYPE_FLOAT16: Float16(0),
	convdpb.DataType_DATA_TYPE_INT8:    int8(0),
	convdpb.DataType_DATA_TYPE_UINT8:   uint8(0),
	convdpb.DataType_DATA_TYPE_INT32:   int32(0),
	convdpb.DataType_DATA_TYPE_INT16:   int16(0),
	convdpb.DataType_DATA_TYPE_UINT16:  uint16(0),
	convdpb.DataType_DATA_TYPE_UINT32:  uint32(0),
	convdpb.DataType_DATA_TYPE_INT64:   int64(0),
	convdpb.DataType_DATA_TYPE_UINT64:  uint64(0),
	convdpb.DataType_DATA_TYPE_FLOAT64: float64(0),
	convdpb.DataType_DATA_TYPE_BOOL:    false,
}

// NewTensor returns a tensor with a copy of values.
func NewTensor[T Element](values []T, shape ...int64) Tensor {
	var zero T
	t := Tensor{Shape: shape}
	for kind, element := range elements {
		if element == any(zero) {
			t.Type = kind
		}
	}
	t.Data, _ = binary.Append(nil, binary.LittleEndian, values) // No Element fails.
	return t
}

// Values returns a copy of the values of t, which must be of type T.
func Values[T Element](t Tensor) ([]T, error) {
	var zero T
	if elements[t.Type] != any(zero) {
		return nil, invalid("the tensor is of %v, not %T", t.Type, zero)
	}
	values := make([]T, len(t.Data)/binary.Size(zero))
	_, err := binary.Decode(t.Data, binary.LittleEndian, values)
	return values, err
}

// byteCount returns what the tensor's type and shape need. It is 0 for an unknown type.
func byteCount(tensor *convdpb.Tensor) int64 {
	zero, ok := elements[tensor.Dtype]
	if !ok {
		return 0
	}
	count := int64(binary.Size(zero))
	for _, size := range tensor.Shape {
		count *= size
	}
	return count
}

func tensorOf(message *convdpb.Tensor) Tensor {
	return Tensor{Type: message.GetDtype(), Shape: message.GetShape(), Data: message.GetData()}
}

// Proto returns the message, which shares its data. It is nil for the zero Tensor.
func (t Tensor) Proto() *convdpb.Tensor {
	if t.Type == convdpb.DataType_DATA_TYPE_UNSPECIFIED && t.Shape == nil && t.Data == nil {
		return nil
	}
	return &convdpb.Tensor{Dtype: t.Type, Shape: slices.Clone(t.Shape), Data: t.Data}
}

func protos(tensors Tensors) []*convdpb.Tensor {
	var messages []*convdpb.Tensor
	for name, t := range tensors {
		messages = append(messages, &convdpb.Tensor{Name: name, Dtype: t.Type, Shape: t.Shape, Data: t.Data})
	}
	return messages
}
