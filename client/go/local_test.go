package convd_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"

	"convd"
)

// runCounts has the number of runs that a client has sent by gRPC.
type runCounts struct{ whole, chunked atomic.Int64 }

func (c *runCounts) option() convd.Option {
	unary := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if strings.HasSuffix(method, "/Run") {
			c.whole.Add(1)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	stream := func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		if strings.HasSuffix(method, "/RunChunked") {
			c.chunked.Add(1)
		}
		return open(ctx, desc, conn, method, options...)
	}
	return convd.WithDialOptions(grpc.WithChainUnaryInterceptor(unary), grpc.WithChainStreamInterceptor(stream))
}

// row returns width values, which start at first.
func row(first, width int) convd.Tensor {
	values := make([]float32, width)
	for i := range values {
		values[i] = float32(first + i)
	}
	return convd.NewTensor(values, 1, 1, 1, int64(width))
}

// expectMapped maps rows of these widths with a gain of 1, from one reused buffer.
func expectMapped(t *testing.T, model *convd.Model, widths []int) {
	buffer := make([]byte, 4*slices.Max(widths))
	source := func(yield func(convd.Tensor) bool) {
		for i, width := range widths {
			x := row(i, width)
			x.Data = buffer[:copy(buffer, x.Data)]
			if !yield(x) {
				return
			}
		}
	}
	var outputs []convd.Tensor
	for y, err := range model.Map(t.Context(), source, 8) {
		if err != nil {
			t.Error(err)
		}
		outputs = append(outputs, y)
	}
	for i, width := range widths {
		if !slices.Equal(outputs[i].Data, row(i, width).Data) {
			t.Errorf("output %d, of width %d, is wrong", i, width)
		}
	}
}

func TestTensorsOfAnySizeTakeTheRightWay(t *testing.T) {
	widths := slices.Repeat([]int{3, 5001, 300_001, 5001, 1_100_001}, 3)
	for shares, want := range map[bool][2]int64{true: {0, 0}, false: {24, 6}} {
		t.Run(fmt.Sprint("shared memory: ", shares), func(t *testing.T) {
			var counts runCounts
			model := scale(t, connect(t, address, convd.WithSharedMemory(shares), counts.option()), 1, "")
			var callers sync.WaitGroup
			for range 2 {
				callers.Go(func() { expectMapped(t, model, widths) })
			}
			callers.Wait()
			if got := [2]int64{counts.whole.Load(), counts.chunked.Load()}; got != want {
				t.Errorf("%v runs went by gRPC, whole and in chunks; want %v", got, want)
			}
			for _, width := range []int{5001, 1_100_001} {
				short := row(0, width)
				short.Data = short.Data[4:]
				_, err := model.Run(t.Context(), short)
				expectError(t, err, convd.ErrInvalid, fmt.Sprint(len(short.Data), " bytes"))
			}
		})
	}
}

func TestALargeBatchRunsInHalves(t *testing.T) {
	const width, step = 1_100_000, 1000
	client := connect(t, start(t, "127.0.0.1:0").address)
	options := convd.ConvOptions{Stride: []int64{1, step}, Algorithm: "direct"}
	model := must(client.Conv(t.Context(), convd.NewTensor([]float32{1}, 1, 1, 1, 1), options))(t)
	x := row(0, 2*width)
	x.Shape = []int64{2, 1, 1, width}
	want := make([]float32, 2*width/step)
	for i := range want {
		want[i] = float32(i * step)
	}
	y := must(model.Run(t.Context(), x))(t)
	if !slices.Equal(y.Data, convd.NewTensor(want, int64(len(want))).Data) {
		t.Error("the output is wrong")
	}
	if runs := must(client.Devices(t.Context()))(t)[0].Counters.Runs; runs != 2 {
		t.Errorf("the engine made %d runs; want 2", runs)
	}
}

func TestRunsInSharedMemoryAreSentAgainFromTheirCopies(t *testing.T) {
	client := connect(t, address)
	model := scale(t, client, 1, "")
	scale(t, client, 3, "") // Evicts it.
	expectMapped(t, model, slices.Repeat([]int{3, 5001}, 8))
}

func TestCloseEndsLocalRunsAndUnmapsTheirMemory(t *testing.T) {
	mappings := func() int { return strings.Count(string(must(os.ReadFile("/proc/self/maps"))(t)), "/memfd:convd") }
	client := connect(t, start(t, "127.0.0.1:0").address)
	model := scale(t, client, 1, "")
	expectMapped(t, model, []int{5001})
	if mappings() == 0 {
		t.Fatal("the client shares no memory")
	}
	engine := int(must(client.Devices(t.Context()))(t)[0].EnginePid)
	if err := syscall.Kill(engine, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer syscall.Kill(engine, syscall.SIGCONT)
	closeAfterOne := func(yield func(convd.Tensor) bool) {
		yield(row(0, 5001))
		client.Close()
	}
	for _, err := range model.Map(t.Context(), closeAfterOne, 8) {
		expectError(t, err, context.Canceled, "the client is closed")
	}
	for deadline := time.Now().Add(patience); mappings() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the memory is still mapped")
		}
	}
}

func TestErrorsWrapTheirCauses(t *testing.T) {
	_, err := connect(t, address).LoadONNX(t.Context(), os.DirFS(t.TempDir()), "absent.onnx", convd.ONNXOptions{})
	if !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, convd.ErrInvalid) {
		t.Errorf("a missing model gives %v", err)
	}
	readToken := func() (string, error) {
		text, err := os.ReadFile(t.TempDir() + "/absent")
		return string(text), err
	}
	_, err = connect(t, address, convd.WithTokenFunc(readToken)).Devices(t.Context())
	if !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, convd.ErrDenied) {
		t.Errorf("a missing token gives %v", err)
	}
}
