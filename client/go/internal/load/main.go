// Load calls replicas through the Go client and verifies every reply, for
// tests/api/test_rollouts.py.
//
//	load ADDRESS...
//
// For each line on stdin, it waits until every caller has had a few more
// replies, and then prints how many there have been. It ends with stdin, or
// with status 1 at the first error.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"convd"
)

const (
	gain           = 5
	window         = 4
	repliesPerLine = 2 * window
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// row returns input number i, or what the gain makes of it.
func row(i int, factor float32) []float32 {
	return []float32{factor * float32(i%1000), factor, 2 * factor, 3 * factor}
}

func input(i int) convd.Tensor { return convd.NewTensor(row(i, 1), 1, 1, 1, 4) }

func connect(addresses []string) *convd.Client {
	var state resolver.State
	for _, address := range addresses {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address})
	}
	replicas := manual.NewBuilderWithScheme("replicas")
	replicas.InitialState(state)
	return must(convd.NewClient("replicas:///", convd.WithDialOptions(grpc.WithResolvers(replicas))))
}

// A caller gives verify its outputs for inputs 0, 1, 2 and so on, for ever.
type caller func(verify func([]float32))

func callers(ctx context.Context, client *convd.Client) []caller {
	weights := convd.NewTensor([]float32{gain}, 1, 1, 1, 1)
	model := must(client.Conv(ctx, weights, convd.ConvOptions{Algorithm: "direct"}))
	run := func(verify func([]float32)) {
		for i := 0; ; i++ {
			verify(must(convd.Values[float32](must(model.Run(ctx, input(i))))))
		}
	}
	stream := func(verify func([]float32)) {
		inputs := func(yield func(convd.Tensor) bool) {
			for i := 0; yield(input(i)); i++ {
			}
		}
		for y, err := range model.Map(ctx, inputs, window) {
			verify(must(convd.Values[float32](must(y, err))))
		}
	}
	convolve := func(verify func([]float32)) {
		options := convd.ConvolveOptions{Method: convd.Direct, Tile: 2}
		for i := 0; ; i++ {
			verify(must(convd.Convolve(ctx, client, [][]float32{row(i, 1)}, [][]float32{{gain}}, options))[0])
		}
	}
	return []caller{run, stream, convolve}
}

func main() {
	all := callers(context.Background(), connect(os.Args[1:]))
	counts := make([]atomic.Int64, len(all))
	for index, call := range all {
		go call(func(got []float32) {
			if want := row(int(counts[index].Add(1)-1), gain); !slices.Equal(got, want) {
				log.Fatalf("caller %d got %v, want %v", index, got, want)
			}
		})
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var total int64
		for index := range counts {
			goal := counts[index].Load() + repliesPerLine
			for counts[index].Load() < goal {
				time.Sleep(10 * time.Millisecond)
			}
			total += goal
		}
		fmt.Println(total)
	}
}
