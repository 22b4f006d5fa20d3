package convd

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"convd/convdpb"
)

const (
	plansKept     = 16
	slabsInFlight = 6
	slabBytes     = 32 << 20
	busyPatience  = time.Minute
)

// A slabJob moves an image through the server in the slabs that the server
// lists. Rows lie along the last axis, and `row` is a place on the others.
type slabJob struct {
	request *convdpb.ConvolveRequest
	// read appends count cells of a row of the image.
	read func(to []byte, row []int64, start, count int64) []byte
	// begin is given the result's type and shape, before any write.
	begin    func(output *convdpb.Tensor) error
	write    func(row []int64, start int64, cells []byte)
	progress func(done, total int64)
}

func (j *slabJob) run(ctx context.Context, c *Client) error {
	plan, err := c.plans.find(ctx, c, j.request)
	if err != nil {
		return err
	}
	if err := j.begin(plan.Output); err != nil {
		return err
	}
	for {
		failure := j.stream(ctx, plan)
		if !errors.Is(failure, ErrTooLarge) {
			return failure
		}
		// The server or its device may have room for smaller slabs.
		j.request.Slabs.MaxBytes = max(plan.SlabBytes/2, 1)
		if plan, err = c.plans.find(ctx, c, j.request); errors.Is(err, ErrTooLarge) {
			return failure
		} else if err != nil {
			return err
		}
	}
}

func (j *slabJob) stream(ctx context.Context, plan *slabPlan) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		workers sync.WaitGroup
		mutex   sync.Mutex
		done    int64
		counts  []int64
	)
	for _, axis := range plan.Axes {
		counts = append(counts, int64(len(axis.Cuts)))
	}
	slots := make(chan struct{}, slabsInFlight)
	for place := range places(counts) {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		var cuts []*convdpb.Cut
		for axis, index := range place {
			cuts = append(cuts, plan.Axes[axis].Cuts[index])
		}
		workers.Go(func() {
			defer func() { <-slots }()
			result, err := runPatiently(ctx, plan.model, j.gather(cuts))
			if err != nil {
				fail(err)
				return
			}
			written := j.paste(result, cuts)
			mutex.Lock()
			defer mutex.Unlock()
			if done += written; j.progress != nil {
				j.progress(done, cellCount(plan.Output.Shape))
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

func (j *slabJob) gather(cuts []*convdpb.Cut) Tensor {
	slab := Tensor{Type: j.request.Image.Dtype}
	last := len(cuts) - 1
	cells := make([][]int64, last)
	for axis, cut := range cuts {
		var length int64
		for _, span := range cut.Reads {
			length += span.Count
			for i := int64(0); axis < last && i < span.Count; i++ {
				cells[axis] = append(cells[axis], span.Start+i)
			}
		}
		slab.Shape = append(slab.Shape, length)
	}
	slab.Data = make([]byte, 0, byteCount(slab.Proto()))
	row := make([]int64, last)
	for place := range places(slab.Shape[:last]) {
		for axis, index := range place {
			row[axis] = cells[axis][index]
		}
		for _, span := range cuts[last].Reads {
			slab.Data = j.read(slab.Data, row, span.Start, span.Count)
		}
	}
	return slab
}

// paste returns how many of the slab's outputs it kept.
func (j *slabJob) paste(result Tensor, cuts []*convdpb.Cut) int64 {
	// A bank of kernels may give the result more axes than the image.
	for axis := len(result.Shape) - len(cuts) - 1; axis >= 0; axis-- {
		cuts = slices.Insert(cuts, 0, &convdpb.Cut{Writes: &convdpb.Span{Count: result.Shape[axis]}})
	}
	var kept []int64
	for _, cut := range cuts {
		kept = append(kept, cut.Writes.Count)
	}
	last := len(cuts) - 1
	size := int64(len(result.Data)) / cellCount(result.Shape)
	from, to := make([]int64, last), make([]int64, last)
	for place := range places(kept[:last]) {
		for axis, index := range place {
			from[axis], to[axis] = cuts[axis].Skip+index, cuts[axis].Writes.Start+index
		}
		first := offsetOf(result.Shape, from, cuts[last].Skip)
		j.write(to, cuts[last].Writes.Start, result.Data[first*size:][:kept[last]*size])
	}
	return cellCount(kept)
}

// places yields each index of an array of this shape, in one slice that it reuses.
func places(shape []int64) func(yield func([]int64) bool) {
	return func(yield func([]int64) bool) {
		place := make([]int64, len(shape))
		for left := cellCount(shape); left > 0 && yield(place); left-- {
			for axis := len(shape) - 1; axis >= 0; axis-- {
				if place[axis] = (place[axis] + 1) % shape[axis]; place[axis] != 0 {
					break
				}
			}
		}
	}
}

func cellCount(shape []int64) int64 {
	count := int64(1)
	for _, size := range shape {
		count *= size
	}
	return count
}

// offsetOf counts the cells that come before one of a dense array.
func offsetOf(shape, row []int64, column int64) int64 {
	var rows int64
	for axis, index := range row {
		rows = rows*shape[axis] + index
	}
	return rows*shape[len(row)] + column
}

// One refusal by a busy server should not undo a whole mosaic.
func runPatiently(ctx context.Context, model *Model, slab Tensor) (Tensor, error) {
	for deadline := time.Now().Add(busyPatience); ; {
		y, err := model.Run(ctx, slab)
		var failure *Error
		if !errors.As(err, &failure) || failure.RetryAfter == 0 || time.Now().After(deadline) {
			return y, err
		}
		select {
		case <-time.After(failure.RetryAfter):
		case <-ctx.Done():
			return y, err
		}
	}
}

// A slabPlan is the server's answer to a request whose image has no data.
type slabPlan struct {
	*convdpb.ConvolveResponse
	key   [sha256.Size]byte
	model *Model
}

// A planCache has the last plans, the newest last.
type planCache struct {
	mutex sync.Mutex
	kept  []*slabPlan
}

func (p *planCache) find(ctx context.Context, c *Client, request *convdpb.ConvolveRequest) (*slabPlan, error) {
	message, err := proto.Marshal(request)
	if err != nil {
		return nil, invalid("%w", err)
	}
	plan := &slabPlan{key: sha256.Sum256(message)}
	same := func(other *slabPlan) bool { return other.key == plan.key }
	p.mutex.Lock()
	if i := slices.IndexFunc(p.kept, same); i >= 0 {
		plan = p.kept[i]
	}
	p.mutex.Unlock()
	if plan.model == nil {
		if plan.ConvolveResponse, err = c.api.Convolve(ctx, request); err != nil {
			return nil, err
		}
		source := &upload{convolution: proto.CloneOf(request)}
		plan.model = c.newModel(&convdpb.Model{Id: plan.ModelId}, byID(plan.ModelId), source)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.kept = append(slices.DeleteFunc(p.kept, same), plan)
	p.kept = p.kept[max(len(p.kept)-plansKept, 0):]
	return plan, nil
}
