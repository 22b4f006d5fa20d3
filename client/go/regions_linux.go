package convd

import (
	"runtime"
	"slices"
	"sync"
	"syscall"
)

const (
	smallestRegion = 8 << 20
	inputAlignment = 64
	// The server may start on half of such inputs while the rest is copied.
	halvedBytes = 8 << 20
	// Copies are split into pieces of at least this size.
	bytesForAGoroutine = 1 << 20
	mostCopiers        = 8
)

// A region is memory that the server shares, for inputs.
type region struct {
	id     uint64
	memory []byte
	used   int
	runs   int // Those that are open.
}

// inputRegions places inputs one after another in a region, so that a batch of
// them is uploaded in few pieces. A region starts afresh when none of its runs
// is open. It is safe for concurrent use.
type inputRegions struct {
	mutex   sync.Mutex
	regions []*region // The one that is being filled comes first.
}

func roomFor(data []byte) int {
	return (len(data) + inputAlignment - 1) / inputAlignment * inputAlignment
}

func (r *inputRegions) add(id uint64, memfd int, size int) error {
	memory, err := syscall.Mmap(memfd, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED|syscall.MAP_POPULATE)
	if err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.regions = append(r.regions, &region{id: id, memory: memory})
	return nil
}

// reserve returns a region and an offset in it, or nil if it has no room.
func (r *inputRegions) reserve(size int) (*region, int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for i, found := range r.regions {
		if found.runs == 0 {
			found.used = 0
		}
		// A much larger region is left for the inputs that it was made for.
		suits := len(found.memory) <= 2*max(size, smallestRegion)
		if suits && (i == 0 || found.runs == 0) && found.used+size <= len(found.memory) {
			r.regions[0], r.regions[i] = found, r.regions[0]
			found.runs++
			found.used += size
			return found, found.used - size
		}
	}
	return nil, 0
}

// hasOneRun reports whether only one run has a reservation.
func (r *inputRegions) hasOneRun() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	runs := 0
	for _, found := range r.regions {
		runs += found.runs
	}
	return runs == 1
}

// finish ends one reservation.
func (r *inputRegions) finish(reserved *region) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	reserved.runs--
}

// dropIdle unmaps the idle regions of less than size bytes, and returns their ids.
func (r *inputRegions) dropIdle(size int) (ids []uint64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.regions = slices.DeleteFunc(r.regions, func(found *region) bool {
		if found.runs > 0 || len(found.memory) >= size {
			return false
		}
		_ = syscall.Munmap(found.memory) // It fails only for memory that is not mapped.
		ids = append(ids, found.id)
		return true
	})
	return ids
}

// inPieces calls work for the pieces of [0, size), at the same time if they are large.
func inPieces(size int, work func(start, end int)) {
	count := max(1, min(size/bytesForAGoroutine, mostCopiers, runtime.GOMAXPROCS(0)))
	var copiers sync.WaitGroup
	for piece := 1; piece < count; piece++ {
		copiers.Go(func() { work(size*piece/count, size*(piece+1)/count) })
	}
	work(0, size/count)
	copiers.Wait()
}
