package convd

import (
	"context"
	"encoding/binary"
	"slices"

	"convd/convdpb"
)

// A Pixel is a type of an image's values. Each travels as it is.
type Pixel interface {
	float32 | float64 | Float16 | int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

// A Mode gives the size of a convolution's result, as in scipy.signal.
type Mode int

const (
	Full  Mode = iota // Wherever the kernel touches the image.
	Same              // The image's size, from the middle of Full.
	Valid             // Where one covers the other.
)

// A Boundary says what lies outside an image, as in scipy.ndimage.
type Boundary int

const (
	Constant Boundary = iota // 0 0 | a b c | 0 0, with Fill for 0.
	Reflect                  // b a | a b c | c b
	Mirror                   // c b | a b c | b a
	Nearest                  // a a | a b c | c c
	Wrap                     // b c | a b c | a b
)

// A Method says how a convolution is computed, as in scipy.signal.
type Method int

const (
	Auto   Method = iota // The fastest that keeps each output as accurate as its own window.
	Direct               // A sum over each window, and never a transform.
	FFT                  // A very bright pixel can spoil outputs whose window does not hold it.
)

// ConvolveOptions has SciPy's defaults as its zero value.
type ConvolveOptions struct {
	Mode     Mode
	Boundary Boundary
	Method   Method
	// Fill is what lies outside the image if Boundary is Constant.
	Fill float64
	// Axes are those of a tensor that the kernel runs along. By default, all.
	Axes []int64
	// Origin shifts the kernel in mode Same: one number, or one for each axis.
	Origin []int64
	// InterpolateNaN leaves NaN out of each window, and scales up the other weights.
	InterpolateNaN bool
	// AllowRounding computes in float32 even for float64, and for integers wider
	// than 16 bits. Otherwise those are computed in float64.
	AllowRounding bool
	// Out, if set, takes the result of [Convolve] or [Correlate]. One that
	// overlaps the image is refused.
	Out [][]float32
	// Tile, if set, is the most outputs along each axis in one request.
	Tile int
	// Progress, if set, is told how many outputs are written, one call at a time.
	Progress func(done, total int64)
}

func (o ConvolveOptions) request(image, kernel Tensor, correlate bool) (*convdpb.ConvolveRequest, error) {
	if o.Mode < Full || o.Mode > Valid || o.Boundary < Constant || o.Boundary > Wrap || o.Method < Auto || o.Method > FFT || o.Tile < 0 {
		return nil, invalid("Mode is %d, Boundary is %d, Method is %d and Tile is %d, but one of them is out of range", o.Mode, o.Boundary, o.Method, o.Tile)
	}
	// The API's enums have the same values, after one for "unspecified".
	return &convdpb.ConvolveRequest{
		Image: &convdpb.Tensor{Dtype: image.Type, Shape: image.Shape},
		Filters: []*convdpb.Filter{{
			Kernel: kernel.Proto(), Correlate: correlate, Axes: o.Axes, Origin: o.Origin, Cval: o.Fill,
			Mode: convdpb.ConvolveMode(o.Mode + 1), Boundary: convdpb.Boundary(o.Boundary + 1),
		}},
		Method:         convdpb.ConvolveMethod(o.Method + 1),
		InterpolateNan: o.InterpolateNaN,
		AllowRounding:  o.AllowRounding,
		Slabs: &convdpb.SlabLimits{
			PreferredBytes: slabBytes,
			MaxOutputs:     slices.Repeat([]int64{int64(o.Tile)}, len(image.Shape)),
		},
	}, nil
}

// ConvolveTensor is scipy.signal.convolve for a tensor of any size, which is
// streamed in slabs. The kernel runs along 1 to 3 of its axes. The result is of
// float32, or of float64 if float32 would round the image's type.
func ConvolveTensor(ctx context.Context, c *Client, image, kernel Tensor, options ConvolveOptions) (Tensor, error) {
	return filterTensor(ctx, c, image, kernel, options, false)
}

// CorrelateTensor is scipy.signal.correlate, and otherwise as [ConvolveTensor].
func CorrelateTensor(ctx context.Context, c *Client, image, kernel Tensor, options ConvolveOptions) (Tensor, error) {
	return filterTensor(ctx, c, image, kernel, options, true)
}

func filterTensor(ctx context.Context, c *Client, image, kernel Tensor, options ConvolveOptions, correlate bool) (Tensor, error) {
	if len(image.Shape) == 0 || options.Out != nil {
		return Tensor{}, invalid("the image must have an axis, and Out must not be set")
	}
	if err := checkConstant("image", image.Proto()); err != nil {
		return Tensor{}, err
	}
	request, err := options.request(image, kernel, correlate)
	if err != nil {
		return Tensor{}, err
	}
	var result Tensor
	cells := func(t Tensor, row []int64, start int64) ([]byte, int64) {
		size := int64(len(t.Data)) / cellCount(t.Shape)
		return t.Data[offsetOf(t.Shape, row, start)*size:], size
	}
	job := slabJob{
		request: request,
		read: func(to []byte, row []int64, start, count int64) []byte {
			from, size := cells(image, row, start)
			return append(to, from[:count*size]...)
		},
		begin: func(output *convdpb.Tensor) error {
			result = Tensor{output.Dtype, slices.Clone(output.Shape), make([]byte, byteCount(output))}
			return nil
		},
		write: func(row []int64, start int64, from []byte) {
			to, _ := cells(result, row, start)
			copy(to, from)
		},
		progress: options.Progress,
	}
	if err := job.run(ctx, c); err != nil {
		return Tensor{}, err
	}
	return result, nil
}

// Convolve is [ConvolveTensor] for rows of values. The server keeps the kernel
// for the next call.
func Convolve[T Pixel, K float32 | float64](ctx context.Context, c *Client, image [][]T, kernel [][]K, options ConvolveOptions) ([][]float32, error) {
	return filterRows(ctx, c, image, kernel, options, false)
}

// Correlate is [CorrelateTensor] for rows of values.
func Correlate[T Pixel, K float32 | float64](ctx context.Context, c *Client, image [][]T, kernel [][]K, options ConvolveOptions) ([][]float32, error) {
	return filterRows(ctx, c, image, kernel, options, true)
}

func filterRows[T Pixel, K float32 | float64](ctx context.Context, c *Client, image [][]T, kernel [][]K, options ConvolveOptions, correlate bool) ([][]float32, error) {
	size, err := sizeOf("image", image)
	if err != nil {
		return nil, err
	}
	if err := checkApart(image, options.Out); err != nil {
		return nil, err
	}
	rows := plane[T]{size, func(y, x, count int) []T { return image[y][x:][:count] }}
	return filterPlane(ctx, c, rows, kernel, options, correlate)
}

// A plane is one channel of an image.
type plane[T Pixel] struct {
	size [2]int64 // Rows, then columns.
	run  func(y, x, count int) []T
}

func sizeOf[T any](field string, rows [][]T) ([2]int64, error) {
	if len(rows) == 0 || len(rows[0]) == 0 {
		return [2]int64{}, invalid("%s is empty", field)
	}
	for y, row := range rows {
		if len(row) != len(rows[0]) {
			return [2]int64{}, invalid("row %d of %s has %d values, but row 0 has %d", y, field, len(row), len(rows[0]))
		}
	}
	return [2]int64{int64(len(rows)), int64(len(rows[0]))}, nil
}

func filterPlane[T Pixel, K float32 | float64](ctx context.Context, c *Client, image plane[T], kernel [][]K, options ConvolveOptions, correlate bool) ([][]float32, error) {
	taps, err := sizeOf("kernel", kernel)
	if err != nil {
		return nil, err
	}
	request, err := options.request(NewTensor[T](nil, image.size[:]...), NewTensor(slices.Concat(kernel...), taps[:]...), correlate)
	if err != nil {
		return nil, err
	}
	request.Dtype = convdpb.DataType_DATA_TYPE_FLOAT32
	out := options.Out
	job := slabJob{
		request: request,
		read: func(to []byte, row []int64, start, count int64) []byte {
			to, _ = binary.Append(to, binary.LittleEndian, image.run(int(row[0]), int(start), int(count))) // No Pixel fails.
			return to
		},
		begin: func(output *convdpb.Tensor) error {
			if out == nil {
				out = slices.Collect(slices.Chunk(make([]float32, cellCount(output.Shape)), int(output.Shape[1])))
			} else if size, err := sizeOf("Out", out); err != nil || !slices.Equal(size[:], output.Shape) {
				return invalid("Out must have %d rows of %d values", output.Shape[0], output.Shape[1])
			}
			return nil
		},
		write: func(row []int64, start int64, cells []byte) {
			_, _ = binary.Decode(cells, binary.LittleEndian, out[row[0]][start:][:len(cells)/4]) // They fit exactly.
		},
		progress: options.Progress,
	}
	if err := job.run(ctx, c); err != nil {
		return nil, err
	}
	return out, nil
}
