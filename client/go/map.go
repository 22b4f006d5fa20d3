package convd

import (
	"context"
	"iter"
	"time"
)

const (
	// How long a Map that stops waits for its source to return. The caller may
	// go on to use what the source uses.
	sourceGrace = 500 * time.Millisecond
	// Far more requests than a server queues.
	largestWindow = 1 << 16
)

// Map yields the result of [Model.Run] for each input, in order. Up to window
// requests are in flight, for the server to batch. It copies each input, and
// reads no further ahead than that.
//
// Another goroutine ranges over inputs, so that a slow source delays no result.
// Leaving the loop cancels the requests in flight. If ctx ends first, its error
// is the last that Map yields.
func (m *Model) Map(ctx context.Context, inputs iter.Seq[Tensor], window int) iter.Seq2[Tensor, error] {
	window = min(max(window, 1), largestWindow)
	return func(yield func(Tensor, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		source := &mapSource{
			results:  make(chan chan mapResult, window),
			ahead:    make(chan struct{}, window-1),
			returned: make(chan struct{}),
		}
		go source.read(ctx, m, inputs)
		defer func() {
			cancel()
			select {
			case <-source.returned:
			case <-time.After(sourceGrace):
			}
		}()
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case next, more := <-source.results:
				if !more {
					return
				}
				result := <-next
				if result.panicked != nil {
					panic(result.panicked)
				}
				if result.err != nil && ctx.Err() != nil {
					break
				}
				if !yield(result.y, result.err) {
					return
				}
				select {
				case <-source.ahead:
				case <-ctx.Done():
				}
			}
		}
		yield(Tensor{}, fromContext(ctx, ctx.Err().Error()))
	}
}

type mapResult struct {
	y        Tensor
	err      error
	panicked any // What the source panicked with, in place of this input.
}

// A mapSource links the goroutine that reads the inputs to the one that yields.
type mapSource struct {
	results  chan chan mapResult // In the inputs' order. Closed only if the inputs end.
	ahead    chan struct{}       // An entry for each input whose result is still to be yielded.
	returned chan struct{}       // Closed when read returns.
}

func (s *mapSource) read(ctx context.Context, m *Model, inputs iter.Seq[Tensor]) {
	defer close(s.returned)
	reserve := func() chan<- mapResult {
		result := make(chan mapResult, 1)
		s.results <- result
		return result
	}
	defer func() {
		if value := recover(); value != nil {
			reserve() <- mapResult{panicked: value}
		}
	}()
	for x := range inputs {
		wait := m.start(ctx, protos(Tensors{"": x}), true)
		result := reserve()
		go func() {
			y, err := onlyOutput(wait())
			result <- mapResult{y: y, err: err}
		}()
		select {
		case s.ahead <- struct{}{}:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
	}
	close(s.results)
}
