package convd_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"convd"
)

// Only so that a broken client fails a test in place of hanging it.
const patience = time.Minute

// camera yields count frames, each only when the one before has been seen, and
// then blocks.
func camera(t *testing.T, count int, seen <-chan struct{}) func(func(convd.Tensor) bool) {
	return func(yield func(convd.Tensor) bool) {
		for i := range count {
			if !yield(convd.NewTensor([]float32{float32(i)}, 1, 1, 1, 1)) {
				return
			}
			select {
			case <-seen:
			case <-t.Context().Done():
			case <-time.After(patience):
				t.Errorf("result %d is held back until the next input", i)
			}
		}
	}
}

func TestMap(t *testing.T) {
	model := scale(t, connect(t, address), 2, "")

	t.Run("a result does not wait for the next input", func(t *testing.T) {
		seen := make(chan struct{}, 1)
		var got []float32
		for y, err := range model.Map(t.Context(), camera(t, 3, seen), 32) {
			got = append(got, must(convd.Values[float32](must(y, err)(t)))(t)...)
			seen <- struct{}{}
		}
		if !slices.Equal(got, []float32{0, 2, 4}) {
			t.Errorf("got %v", got)
		}
	})

	t.Run("the context ends it while the source blocks", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var failures []error
		for _, err := range model.Map(ctx, camera(t, 3, nil), 32) {
			failures = append(failures, err)
			cancel()
		}
		if len(failures) != 2 || failures[0] != nil {
			t.Fatalf("got %v, want a result and a cancellation", failures)
		}
		expectError(t, failures[1], context.Canceled, "canceled")
	})

	t.Run("a bad input costs only its own result", func(t *testing.T) {
		inputs := slices.Repeat([]convd.Tensor{pair}, 20)
		inputs[10].Shape = []int64{2}
		var failed []bool
		for _, err := range model.Map(t.Context(), slices.Values(inputs), 32) {
			failed = append(failed, err != nil)
		}
		if len(failed) != 20 || slices.Index(failed, true) != 10 || slices.Contains(failed[11:], true) {
			t.Errorf("the failures are %v", failed)
		}
	})

	t.Run("break stops the source within the window", func(t *testing.T) {
		for _, window := range []int{1, 3} {
			read, returned := 0, make(chan struct{})
			endless := func(yield func(convd.Tensor) bool) {
				defer close(returned)
				for read++; yield(pair); read++ {
				}
			}
			for range model.Map(t.Context(), endless, window) {
				break
			}
			if <-returned; read > window {
				t.Errorf("it read %d inputs with a window of %d", read, window)
			}
		}
	})

	t.Run("the source's panic reaches the caller after the results", func(t *testing.T) {
		results := 0
		defer func() {
			if value := recover(); value != "no frame" || results != 1 {
				t.Errorf("recovered %v after %d results", value, results)
			}
		}()
		for range model.Map(t.Context(), func(yield func(convd.Tensor) bool) { yield(pair); panic("no frame") }, 32) {
			results++
		}
	})
}
