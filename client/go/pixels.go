package convd

import (
	"cmp"
	"slices"
	"unsafe"
)

// An addressRange is the memory of one row.
type addressRange struct {
	start, end uintptr
	written    bool
}

func addressRanges[T any](rows [][]T, written bool) []addressRange {
	ranges := make([]addressRange, 0, len(rows))
	for _, row := range rows {
		if len(row) > 0 {
			start := uintptr(unsafe.Pointer(&row[0]))
			ranges = append(ranges, addressRange{start, start + uintptr(len(row))*unsafe.Sizeof(row[0]), written})
		}
	}
	return ranges
}

// checkApart refuses a row of out that shares memory with any other row.
func checkApart[T Pixel](image [][]T, out [][]float32) error {
	if out == nil {
		return nil
	}
	ranges := append(addressRanges(image, false), addressRanges(out, true)...)
	slices.SortFunc(ranges, func(a, b addressRange) int { return cmp.Compare(a.start, b.start) })
	var anyEnd, writtenEnd uintptr // The furthest that the rows so far reach.
	for _, r := range ranges {
		if r.start < writtenEnd || (r.written && r.start < anyEnd) {
			return invalid("a row of Out overlaps the image, which later slabs still read, or another row of Out")
		}
		anyEnd = max(anyEnd, r.end)
		if r.written {
			writtenEnd = r.end
		}
	}
	return nil
}
