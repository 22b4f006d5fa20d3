package convd

import (
	"context"
	"image"
	"image/color"
	"math"
	"slices"
)

// A FloatImage is a result that nothing has rounded or clipped. As an
// [image.Image] it does both, so that it can be encoded.
type FloatImage struct {
	// Planes has grey, or red, green, blue and perhaps alpha, which the colours
	// are then multiplied by. Each is rows of values.
	Planes [][][]float32
	// White is 65535 for a source of 16 bits, and otherwise 255.
	White float32
}

// ConvolveImage is [Convolve] for each channel. The result's bounds start at
// (0, 0).
//
// Colours are weighted by their alpha, so an invisible one does not spread. The
// result's alpha is the mean over each window, weighted by the kernel's absolute
// values, so whatever the kernel, a window of opaque pixels stays opaque.
func ConvolveImage[K float32 | float64](ctx context.Context, c *Client, source image.Image, kernel [][]K, options ConvolveOptions) (*FloatImage, error) {
	return filterImage(ctx, c, source, kernel, options, false)
}

// CorrelateImage is [Correlate] for each channel, and otherwise as [ConvolveImage].
func CorrelateImage[K float32 | float64](ctx context.Context, c *Client, source image.Image, kernel [][]K, options ConvolveOptions) (*FloatImage, error) {
	return filterImage(ctx, c, source, kernel, options, true)
}

func filterImage[K float32 | float64](ctx context.Context, c *Client, source image.Image, kernel [][]K, options ConvolveOptions, correlate bool) (*FloatImage, error) {
	if source.Bounds().Empty() || options.Out != nil {
		return nil, invalid("the image must not be empty, and Out must not be set")
	}
	model := source.ColorModel()
	white := float32(math.MaxUint8)
	switch model {
	case color.Gray16Model, color.RGBA64Model, color.NRGBA64Model, color.Alpha16Model:
		white = math.MaxUint16
	}
	known, ok := source.(interface{ Opaque() bool })
	channels := 3
	if model == color.GrayModel || model == color.Gray16Model {
		channels = 1
	} else if !ok || !known.Opaque() {
		return filterTranslucent(ctx, c, source, white, kernel, options, correlate)
	}
	if white == math.MaxUint16 {
		return filterPlanes(ctx, c, opaquePlanes[uint16](source, channels, 0), white, kernel, options, correlate, channels)
	}
	return filterPlanes(ctx, c, opaquePlanes[uint8](source, channels, 8), white, kernel, options, correlate, channels)
}

// filterPlanes filters the first planes of an image that has this many channels.
func filterPlanes[T Pixel, K float32 | float64](ctx context.Context, c *Client, planes []plane[T], white float32, kernel [][]K, options ConvolveOptions, correlate bool, channels int) (*FloatImage, error) {
	result := &FloatImage{White: white}
	for channel, values := range planes {
		rows, err := filterPlane(ctx, c, values, kernel, options.forChannel(channel, channels), correlate)
		if err != nil {
			return nil, err
		}
		result.Planes = append(result.Planes, rows)
	}
	return result, nil
}

func filterTranslucent[K float32 | float64](ctx context.Context, c *Client, source image.Image, white float32, kernel [][]K, options ConvolveOptions, correlate bool) (*FloatImage, error) {
	planes := translucentPlanes(source, white)
	result, err := filterPlanes(ctx, c, planes[:3], white, kernel, options, correlate, len(planes))
	if err != nil {
		return nil, err
	}
	// Zeros outside would make the edges opaque, even those of a cut-out.
	if options.Boundary == Constant {
		options.Boundary = Nearest
	}
	alpha, err := filterPlane(ctx, c, planes[3], meanWeights(kernel), options.forChannel(3, len(planes)), correlate)
	if err != nil {
		return nil, err
	}
	for _, row := range alpha {
		for x, transparency := range row {
			row[x] = white - transparency
		}
	}
	result.Planes = append(result.Planes, alpha)
	return result, nil
}

// forChannel returns options whose Progress counts the outputs of all channels.
func (o ConvolveOptions) forChannel(channel, channels int) ConvolveOptions {
	if progress := o.Progress; progress != nil {
		o.Progress = func(done, total int64) { progress(int64(channel)*total+done, int64(channels)*total) }
	}
	return o
}

// meanWeights returns the kernel's absolute values, scaled to a sum of 1.
func meanWeights[K float32 | float64](kernel [][]K) [][]float64 {
	var sum float64
	for _, value := range slices.Concat(kernel...) {
		sum += math.Abs(float64(value))
	}
	weights := make([][]float64, len(kernel))
	for y, row := range kernel {
		for _, value := range row {
			weights[y] = append(weights[y], math.Abs(float64(value))/max(sum, math.SmallestNonzeroFloat64))
		}
	}
	return weights
}

func planesOf[T Pixel](bounds image.Rectangle, channels int, pixel func(x, y int) [4]T) []plane[T] {
	planes := make([]plane[T], channels)
	for channel := range planes {
		run := func(y, x, count int) []T {
			values := make([]T, count)
			for i := range values {
				values[i] = pixel(bounds.Min.X+x+i, bounds.Min.Y+y)[channel]
			}
			return values
		}
		planes[channel] = plane[T]{[2]int64{int64(bounds.Dy()), int64(bounds.Dx())}, run}
	}
	return planes
}

// The image package gives 16 bits, of which the lowest `dropped` only repeat.
func opaquePlanes[T uint8 | uint16](source image.Image, channels, dropped int) []plane[T] {
	colorAt := func(x, y int) color.RGBA64 { return color.RGBA64Model.Convert(source.At(x, y)).(color.RGBA64) }
	if fast, ok := source.(image.RGBA64Image); ok {
		colorAt = fast.RGBA64At
	}
	return planesOf(source.Bounds(), channels, func(x, y int) [4]T {
		pixel := colorAt(x, y)
		return [4]T{T(pixel.R >> dropped), T(pixel.G >> dropped), T(pixel.B >> dropped)}
	})
}

// translucentPlanes returns the colours multiplied by alpha, and then white
// minus alpha, which is exactly 0 where the image is opaque. They are floats,
// because integers would lose most of a faint pixel's colour.
func translucentPlanes(source image.Image, white float32) []plane[float32] {
	unit := math.MaxUint16 / float64(white)
	return planesOf(source.Bounds(), 4, func(x, y int) [4]float32 {
		pixel, weight := source.At(x, y), 1.0
		r, g, b, a := pixel.RGBA()
		if opaque, ok := withoutAlpha(pixel); ok {
			r, g, b, _ = opaque.RGBA()
			weight = float64(a) / math.MaxUint16
		}
		level := func(value uint32) float32 { return float32(float64(value) * weight / unit) }
		return [4]float32{level(r), level(g), level(b), float32(float64(math.MaxUint16-a) / unit)}
	})
}

// withoutAlpha makes a colour opaque, if it is not stored multiplied by alpha.
func withoutAlpha(pixel color.Color) (color.Color, bool) {
	switch p := pixel.(type) {
	case color.NRGBA:
		p.A = math.MaxUint8
		return p, true
	case color.NRGBA64:
		p.A = math.MaxUint16
		return p, true
	case color.NYCbCrA:
		return p.YCbCr, true
	}
	return nil, false
}

// Bounds is part of [image.Image].
func (f *FloatImage) Bounds() image.Rectangle {
	return image.Rect(0, 0, len(f.Planes[0][0]), len(f.Planes[0]))
}

// ColorModel is part of [image.Image].
func (f *FloatImage) ColorModel() color.Model {
	switch len(f.Planes) {
	case 1:
		return color.Gray16Model
	case 4:
		return color.NRGBA64Model
	}
	return color.RGBA64Model
}

// At is part of [image.Image]. A NaN is black.
func (f *FloatImage) At(x, y int) color.Color {
	level := func(channel int, white float32) uint16 {
		if !image.Pt(x, y).In(f.Bounds()) || !(f.Planes[channel][y][x] > 0) {
			return 0
		}
		return uint16(min(float64(f.Planes[channel][y][x])/float64(white), 1)*math.MaxUint16 + 0.5)
	}
	switch len(f.Planes) {
	case 1:
		return color.Gray16{Y: level(0, f.White)}
	case 4:
		opacity := level(3, f.White)
		if opacity == 0 {
			return color.NRGBA64{}
		}
		alpha := f.Planes[3][y][x]
		return color.NRGBA64{R: level(0, alpha), G: level(1, alpha), B: level(2, alpha), A: opacity}
	}
	return color.RGBA64{R: level(0, f.White), G: level(1, f.White), B: level(2, f.White), A: math.MaxUint16}
}
