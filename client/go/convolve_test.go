package convd_test

import (
	"image"
	"image/color"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"convd"
)

// What scipy.signal.convolve gives for the row 1 2 3 4 and the kernel 1 10 100
// 1000, which shows each output's window as its digits. Outside the row, the
// cells are those of scipy.ndimage.
var windows = map[convd.Boundary][]float32{
	convd.Constant: {1, 12, 123, 1234, 2340, 3400, 4000},
	convd.Reflect:  {3211, 2112, 1123, 1234, 2344, 3443, 4432},
	convd.Mirror:   {4321, 3212, 2123, 1234, 2343, 3432, 4321},
	convd.Nearest:  {1111, 1112, 1123, 1234, 2344, 3444, 4444},
	convd.Wrap:     {2341, 3412, 4123, 1234, 2341, 3412, 4123},
}

func expectRows(t *testing.T, got, want [][]float32) {
	t.Helper()
	near := func(a, b float32) bool { return max(a-b, b-a) < 0.05 }
	if !slices.EqualFunc(got, want, func(a, b []float32) bool { return slices.EqualFunc(a, b, near) }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func column[T any](values []T) [][]T { return slices.Collect(slices.Chunk(values, 1)) }

func rows(height, width int, seed uint64) [][]float32 {
	return slices.Collect(slices.Chunk(integers(height*width, seed), width))
}

func TestConvolve(t *testing.T) {
	client := connect(t, address)

	t.Run("modes and boundaries are SciPy's", func(t *testing.T) {
		x, kernel := []uint16{1, 2, 3, 4}, []float64{1, 10, 100, 1000}
		for boundary, full := range windows {
			for mode, want := range map[convd.Mode][]float32{convd.Full: full, convd.Same: full[1:5], convd.Valid: full[3:4]} {
				options := convd.ConvolveOptions{Mode: mode, Boundary: boundary, Tile: 3}
				expectRows(t, must(convd.Convolve(t.Context(), client, [][]uint16{x}, [][]float64{kernel}, options))(t), [][]float32{want})
				expectRows(t, must(convd.Convolve(t.Context(), client, column(x), column(kernel), options))(t), column(want))
			}
		}
	})

	t.Run("random tiles match the definition", func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		for seed := range uint64(10) {
			x, kernel := rows(1+random.IntN(20), 1+random.IntN(20), seed), rows(1+random.IntN(5), 1+random.IntN(5), seed+10)
			want := make([][]float32, len(x)+len(kernel)-1)
			for i := range want {
				want[i] = make([]float32, len(x[0])+len(kernel[0])-1)
			}
			for i := range len(x) * len(x[0]) {
				for j := range len(kernel) * len(kernel[0]) {
					y, z, v, u := i/len(x[0]), i%len(x[0]), j/len(kernel[0]), j%len(kernel[0])
					want[y+len(kernel)-1-v][z+len(kernel[0])-1-u] += x[y][z] * kernel[v][u]
				}
			}
			var left int64
			options := convd.ConvolveOptions{
				Tile: 2 + random.IntN(9), Out: rows(len(want), len(want[0]), 0),
				Progress: func(done, total int64) { left = total - done + 1 },
			}
			must(convd.Correlate(t.Context(), client, x, kernel, options))(t)
			expectRows(t, options.Out, want)
			if left != 1 {
				t.Errorf("progress ended %d from the total", left-1)
			}
		}
	})

	t.Run("tiles shrink to fit the server", func(t *testing.T) {
		small := connect(t, start(t, "127.0.0.1:0", "--max-message-bytes=4KiB", "--max-queue-requests=2").address)
		x := rows(70, 50, 1)
		expectRows(t, must(convd.Convolve(t.Context(), small, x, [][]float32{{1}}, convd.ConvolveOptions{}))(t), x)
	})

	t.Run("images keep their range until they are drawn", func(t *testing.T) {
		grey := image.NewGray16(image.Rect(5, 5, 7, 6))
		grey.SetGray16(6, 5, color.Gray16{Y: 60000})
		result := must(convd.ConvolveImage(t.Context(), client, grey, [][]float32{{2, -1}}, convd.ConvolveOptions{}))(t)
		expectRows(t, result.Planes[0], [][]float32{{0, 120000, -60000}})
		if got := []color.Color{result.At(1, 0), result.At(2, 0)}; !reflect.DeepEqual(got, []color.Color{color.White, color.Black}) {
			t.Errorf("drawn as %v, want white and black", got)
		}
		colour := image.NewRGBA(image.Rect(0, 0, 1, 1))
		colour.SetRGBA(0, 0, color.RGBA{R: 10, G: 20, B: 200, A: 255})
		result = must(convd.CorrelateImage(t.Context(), client, colour, [][]float32{{2, 1}}, convd.ConvolveOptions{}))(t)
		expectRows(t, slices.Concat(result.Planes...), [][]float32{{10, 20}, {20, 40}, {200, 400}})
	})

	t.Run("the identity keeps translucent colours", func(t *testing.T) {
		shallow, deep := image.NewNRGBA(image.Rect(0, 0, 255, 1)), image.NewNRGBA64(image.Rect(0, 0, 255, 1))
		for x := range 255 {
			shallow.SetNRGBA(x, 0, color.NRGBA{R: 200, G: 100, B: 50, A: uint8(x + 1)})
			deep.SetNRGBA64(x, 0, color.NRGBA64{R: 51234, G: 25601, B: 7, A: uint16(x*x + 1)})
		}
		gotShallow := must(convd.ConvolveImage(t.Context(), client, shallow, [][]float32{{1}}, convd.ConvolveOptions{}))(t)
		gotDeep := must(convd.ConvolveImage(t.Context(), client, deep, [][]float32{{1}}, convd.ConvolveOptions{}))(t)
		for x := range 255 {
			if got, want := gotShallow.At(x, 0), (color.NRGBA64{200 * 257, 100 * 257, 50 * 257, uint16(x+1) * 257}); got != want {
				t.Fatalf("%v became %v", want, got)
			}
			if got, want := gotDeep.At(x, 0), deep.At(x, 0); got != want {
				t.Fatalf("%v became %v", want, got)
			}
		}
	})

	t.Run("a translucent pixel changes only its own windows", func(t *testing.T) {
		source := image.NewNRGBA(image.Rect(0, 0, 12, 1))
		for x := range 12 {
			source.SetNRGBA(x, 0, color.NRGBA{R: uint8(x * x), G: uint8(200 - x), B: 50, A: 255})
		}
		edges := func() image.Image {
			return must(convd.CorrelateImage(t.Context(), client, source, [][]float32{{-1, 1}}, convd.ConvolveOptions{}))(t)
		}
		opaque := edges()
		source.Pix[source.PixOffset(5, 0)+3] = 254
		translucent := edges()
		for x := range 13 {
			got, want := color.RGBA64Model.Convert(translucent.At(x, 0)), opaque.At(x, 0)
			if inWindow := x == 5 || x == 6; (got != want) != inWindow {
				t.Errorf("output %d is %v, and %v for the opaque image", x, got, want)
			}
		}
	})

	t.Run("a blurred cut-out keeps its colour and its clear surround", func(t *testing.T) {
		source := image.NewNRGBA(image.Rect(0, 0, 5, 1))
		source.SetNRGBA(1, 0, color.NRGBA{G: 255})
		source.SetNRGBA(2, 0, color.NRGBA{R: 255, A: 255})
		blur := [][]float32{{0.25, 0.5, 0.25}}
		result := must(convd.ConvolveImage(t.Context(), client, source, blur, convd.ConvolveOptions{Mode: convd.Same}))(t)
		for x, want := range []color.NRGBA64{{}, {R: 65535, A: 16384}, {R: 65535, A: 32768}, {R: 65535, A: 16384}, {}} {
			if got := result.At(x, 0); got != want {
				t.Errorf("pixel %d is %v, want %v", x, got, want)
			}
		}
	})

	t.Run("integers are never rounded in silence", func(t *testing.T) {
		kernel, options := [][]float32{{1, -1}}, convd.ConvolveOptions{Mode: convd.Valid}
		expectRows(t, must(convd.Convolve(t.Context(), client, [][]uint32{{16777217, 16777216}}, kernel, options))(t), [][]float32{{-1}})
		expectRows(t, must(convd.Convolve(t.Context(), client, [][]int64{{-1<<40 - 3, -1 << 40}}, kernel, options))(t), [][]float32{{3}})
		options.AllowRounding = true
		expectRows(t, must(convd.Convolve(t.Context(), client, [][]uint32{{16777217, 16777216}}, kernel, options))(t), [][]float32{{0}})
	})

	t.Run("a volume of float64 in slabs, under a bank of kernels", func(t *testing.T) {
		x := make([]float64, 5*6*7)
		for i := range x {
			x[i] = 1 + float64(i)/(1<<40)
		}
		// The first kernel keeps each cell, and the second takes the next one on every axis.
		bank := make([]float64, 2*27)
		bank[13], bank[27+26] = 1, 1
		options := convd.ConvolveOptions{Mode: convd.Same, Boundary: convd.Wrap, Tile: 2}
		y := must(convd.CorrelateTensor(t.Context(), client, convd.NewTensor(x, 5, 6, 7), convd.NewTensor(bank, 2, 3, 3, 3), options))(t)
		want := slices.Clone(x)
		for i := range x {
			want = append(want, x[(i/42+1)%5*42+(i/7+1)%6*7+(i+1)%7])
		}
		if got := must(convd.Values[float64](y))(t); !slices.Equal(got, want) || !slices.Equal(y.Shape, []int64{2, 5, 6, 7}) {
			t.Errorf("got %v of shape %v, want %v", got, y.Shape, want)
		}
	})

	t.Run("Out must be apart from the image", func(t *testing.T) {
		x, kernel := rows(8, 6, 0), [][]float32{{1}}
		for _, out := range [][][]float32{x[:4], x[3:7], {x[4], x[5], x[6], x[5]}} {
			_, err := convd.Convolve(t.Context(), client, x[:4], kernel, convd.ConvolveOptions{Out: out})
			expectError(t, err, convd.ErrInvalid, "overlaps")
		}
		expectRows(t, x, rows(8, 6, 0))
		even, odd := [][]float32{x[0], x[2], x[0]}, [][]float32{x[1], x[3], x[5]}
		expectRows(t, must(convd.Convolve(t.Context(), client, even, kernel, convd.ConvolveOptions{Out: odd}))(t), even)
	})

	t.Run("Method chooses the algorithm", func(t *testing.T) {
		x, kernel := rows(90, 90, 1), rows(33, 31, 2)
		direct := must(convd.Convolve(t.Context(), client, x, kernel, convd.ConvolveOptions{Method: convd.Direct}))(t)
		fft := must(convd.Convolve(t.Context(), client, x, kernel, convd.ConvolveOptions{Method: convd.FFT}))(t)
		expectRows(t, fft, direct)
		// Sums of small integers are exact, and a transform's are not.
		inexact := func(value float32) bool { return value != float32(int(value)) }
		if slices.ContainsFunc(slices.Concat(direct...), inexact) || !slices.ContainsFunc(slices.Concat(fft...), inexact) {
			t.Error("Direct took a transform, or FFT took none")
		}
	})

	t.Run("bad arguments", func(t *testing.T) {
		_, err := convd.Convolve(t.Context(), client, [][]uint8{{1, 2}, {3}}, rows(1, 1, 0), convd.ConvolveOptions{})
		expectError(t, err, convd.ErrInvalid, "row 1 of image")
		_, err = convd.Convolve(t.Context(), client, rows(2, 5, 0), rows(3, 3, 0), convd.ConvolveOptions{Mode: convd.Valid})
		expectError(t, err, convd.ErrInvalid, "at least as large")
		_, err = convd.Convolve(t.Context(), client, rows(2, 5, 0), rows(3, 3, 0), convd.ConvolveOptions{Out: rows(2, 5, 0)})
		expectError(t, err, convd.ErrInvalid, "4 rows of 7")
		_, err = convd.Convolve(t.Context(), client, rows(2, 5, 0), rows(1, 1, 0), convd.ConvolveOptions{Method: 3})
		expectError(t, err, convd.ErrInvalid, "Method is 3")
		_, err = convd.Convolve(t.Context(), client, rows(2, 5, 0), [][]float64{{1e300}}, convd.ConvolveOptions{})
		expectError(t, err, convd.ErrInvalid, "not finite")
	})
}
