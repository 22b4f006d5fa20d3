package convd

import (
	"context"
	"crypto/sha256"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"convd/convdpb"
)

const (
	kernelsKept   = 16
	tilesInFlight = 6
	busyPatience  = time.Minute
)

// A Pixel is a type of an image's values. Each travels as it is.
type Pixel interface {
	float32 | Float16 | int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

// A Method says how a convolution is computed, as in scipy.signal.
type Method int

const (
	Auto   Method = iota // The fastest that keeps each output as accurate as its own window.
	Direct               // A sum over each window, and never a transform.
	FFT                  // A very bright pixel can spoil outputs whose window does not hold it.
)

// The server's algorithm for each Method. "depthwise" sums each window directly,
// and is the form of that which suits a single channel.
var algorithms = map[Method]string{Auto: "auto", Direct: "depthwise", FFT: "fft"}

// ConvolveOptions has SciPy's defaults as its zero value.
type ConvolveOptions struct {
	Mode     Mode
	Boundary Boundary
	Method   Method
	// AllowRounding accepts an image with integers that float32 cannot hold.
	AllowRounding bool
	// Out, if set, takes the result of [Convolve] or [Correlate]. One that
	// overlaps the image is refused.
	Out [][]float32
	// Tile, if set, is the most outputs along each axis in one request.
	Tile int
	// Progress, if set, is told how many outputs are written, one call at a time.
	Progress func(done, total int64)
}

// Convolve is scipy.signal.convolve in float32, for rows of any number and
// length: they are streamed in tiles. The server keeps the kernel for the next
// call.
func Convolve[T Pixel, K float32 | float64](ctx context.Context, c *Client, image [][]T, kernel [][]K, options ConvolveOptions) ([][]float32, error) {
	return Correlate(ctx, c, image, flipped(kernel), options)
}

// Correlate is scipy.signal.correlate, and otherwise as [Convolve].
func Correlate[T Pixel, K float32 | float64](ctx context.Context, c *Client, image [][]T, kernel [][]K, options ConvolveOptions) ([][]float32, error) {
	size, err := sizeOf("image", image)
	if err != nil {
		return nil, err
	}
	if err := checkApart(image, options.Out); err != nil {
		return nil, err
	}
	if !options.AllowRounding {
		if err := checkExact(image); err != nil {
			return nil, err
		}
	}
	return correlate(ctx, c, plane[T]{size, func(y, x int) T { return image[y][x] }}, kernel, options)
}

func flipped[K any](kernel [][]K) [][]K {
	rows := slices.Clone(kernel)
	slices.Reverse(rows)
	for i, row := range rows {
		rows[i] = slices.Clone(row)
		slices.Reverse(rows[i])
	}
	return rows
}

func correlate[T Pixel, K float32 | float64](ctx context.Context, c *Client, image plane[T], kernel [][]K, options ConvolveOptions) ([][]float32, error) {
	taps, err := sizeOf("kernel", kernel)
	if err != nil {
		return nil, err
	}
	algorithm, ok := algorithms[options.Method]
	if !ok {
		return nil, invalid("Method is %d, but must be Auto, Direct or FFT", options.Method)
	}
	grid, err := newTiling(image.size, taps, options)
	if err != nil {
		return nil, err
	}
	out := options.Out
	if out == nil {
		out = slices.Collect(slices.Chunk(make([]float32, grid.size[0]*grid.size[1]), grid.size[1]))
	} else if size, err := sizeOf("Out", out); err != nil || size != grid.size {
		return nil, invalid("Out must have %d rows of %d values", grid.size[0], grid.size[1])
	}
	var weights []float32
	for _, value := range slices.Concat(kernel...) {
		if !(math.Abs(float64(value)) <= math.MaxFloat32) {
			return nil, invalid("kernel has the value %v, which is not finite in float32 and would spoil every output", value)
		}
		weights = append(weights, float32(value))
	}
	model, err := c.kernels.model(ctx, c, NewTensor(weights, 1, 1, int64(taps[0]), int64(taps[1])), algorithm)
	if err != nil {
		return nil, err
	}
	for {
		err := stream(ctx, model, image, grid, out, options.Progress)
		if err == nil {
			return out, nil
		}
		// The server or its device may have room for smaller tiles.
		if !errors.Is(err, ErrTooLarge) || !grid.shrink() {
			return nil, err
		}
	}
}

func stream[T Pixel](ctx context.Context, model *Model, image plane[T], grid tiling, out [][]float32, progress func(done, total int64)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		workers sync.WaitGroup
		mutex   sync.Mutex
		done    int64
	)
	slots := make(chan struct{}, tilesInFlight)
	for origin := range grid.origins() {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		workers.Go(func() {
			defer func() { <-slots }()
			values, err := runPatiently(ctx, model, cut(image, grid, origin))
			if err != nil {
				fail(err)
				return
			}
			written := grid.paste(values, origin, out)
			mutex.Lock()
			defer mutex.Unlock()
			if done += written; progress != nil {
				progress(done, int64(grid.size[0])*int64(grid.size[1]))
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

// One refusal by a busy server should not undo a whole mosaic.
func runPatiently(ctx context.Context, model *Model, tile Tensor) ([]float32, error) {
	for deadline := time.Now().Add(busyPatience); ; {
		y, err := model.Run(ctx, tile)
		if err == nil {
			return Values[float32](y)
		}
		var failure *Error
		if !errors.As(err, &failure) || failure.RetryAfter == 0 || time.Now().After(deadline) {
			return nil, err
		}
		select {
		case <-time.After(failure.RetryAfter):
		case <-ctx.Done():
			return nil, err
		}
	}
}

type kernelKey struct {
	digest    [sha256.Size]byte
	width     int64
	algorithm string
}

type keptKernel struct {
	key   kernelKey
	model *Model
}

// A kernelCache has the models of the last kernels, the newest last.
type kernelCache struct {
	mutex sync.Mutex
	kept  []keptKernel
}

func (k *kernelCache) model(ctx context.Context, c *Client, weights Tensor, algorithm string) (*Model, error) {
	entry := keptKernel{key: kernelKey{sha256.Sum256(weights.Data), weights.Shape[3], algorithm}}
	same := func(other keptKernel) bool { return other.key == entry.key }
	k.mutex.Lock()
	if i := slices.IndexFunc(k.kept, same); i >= 0 {
		entry = k.kept[i]
	}
	k.mutex.Unlock()
	if entry.model == nil {
		var err error
		if entry.model, err = c.create(ctx, "", filterUpload(weights, algorithm)); err != nil {
			return nil, err
		}
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.kept = append(slices.DeleteFunc(k.kept, same), entry)
	k.kept = k.kept[max(len(k.kept)-kernelsKept, 0):]
	return entry.model, nil
}

// The transposition moves nothing. It keeps the server from joining tiles to
// batches, each size of which would have a plan of its own.
func filterUpload(weights Tensor, algorithm string) *upload {
	transpose := &convdpb.Operator_Transpose{Transpose: &convdpb.Transpose{Axes: []int64{1, 0, 2, 3}}}
	cast := &convdpb.Operator_Cast{Cast: &convdpb.Cast{Dtype: convdpb.DataType_DATA_TYPE_FLOAT32}}
	layer := ConvOptions{Algorithm: algorithm}.layer(Tensor{Type: weights.Type, Shape: weights.Shape})
	graph := &convdpb.Graph{
		Inputs: []string{"input"},
		Nodes: []*convdpb.Node{
			{Op: &convdpb.Operator{Kind: transpose}, Inputs: []string{"input"}, Output: "tile"},
			{Op: &convdpb.Operator{Kind: cast}, Inputs: []string{"tile"}, Output: "floats"},
			{Layer: layer, Inputs: []string{"floats"}, Output: "output"},
		},
		Outputs: []string{"output"},
	}
	return &upload{&convdpb.CreateModelRequest{Source: &convdpb.CreateModelRequest_Graph{Graph: graph}}, weights.Data}
}
