// Float16 matrices on their way from global memory to `mma`, for kernels whose
// operands are both computed.
//
//   COPY_RUN  How many elements one copy moves: 8, 4 or 2. The rows of each matrix
//             start on a multiple of it, and are as long as one.

// As LoadMatrices, but each matrix is transposed.
FUNCTION uvec4 LoadTransposed(uint row) {
  uint a, b, c, d;
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
      : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
      : "r"(row)
      : "memory");
  return UVEC4(a, b, c, d);
}

// Starts to copy a run if `real`, and otherwise to write zeros.
FUNCTION void CopyRun(uint to, global const ushort* from, bool real) {
#if COPY_RUN == 8
  CopyOrPadAsync(to, (global const uchar*)from, real, 0u);
#else
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
               :
               : "r"(to), "l"(from), "n"(2 * COPY_RUN), "r"(real ? 2 * COPY_RUN : 0)
               : "memory");
#endif
}

// A pitch that stands for the layout of wgmma. The matrix is cut into panels of 64
// columns, one after another. A panel's rows are swizzled as in tile.h.
#define IN_PANELS 0

// The offset of an element, in a matrix whose `rows` rows are `pitch` bytes apart.
FUNCTION uint OffsetOf(int pitch, int rows, int row, int column) {
  if (pitch != IN_PANELS) return row * pitch + column * 2;
  return (Over(column, 64) * rows + row) * 128 + (Rest(column, 64) * 2 ^ (row & 7) * 16);
}

// Starts to copy a matrix of `rows` x `columns` to `to`, where its rows are `pitch`
// bytes apart. `from` has `real_rows` x `real_columns` of it, `stride` elements
// apart, and the rest is zeros.
FUNCTION void CopyMatrix(uint to, int pitch, int rows, int columns,
                         global const ushort* from, int stride, int real_rows,
                         int real_columns) {
  int runs = rows * columns / COPY_RUN;
  UNROLL for (int first = 0; first < runs; first += GROUP_SIZE) {
    int row = Over(first + LOCAL_ID, columns / COPY_RUN);
    int column = Rest(first + LOCAL_ID, columns / COPY_RUN) * COPY_RUN;
    bool real = row < real_rows && column < real_columns;
    if (first + GROUP_SIZE <= runs || row < rows) {
      CopyRun(to + OffsetOf(pitch, rows, row, column),
              from + (real ? row * stride + column : 0), real);
    }
  }
}
