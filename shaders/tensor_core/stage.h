// How gemm.kernel keeps its operands. A stage of local memory holds one step:
// TILE_M rows of the input, swizzled as the weights are, and then the weights.

#define STAGE_BYTES (TILE_M * 128 + WEIGHT_BYTES)

// Where a step's rows of the input are: the address of its stage.
typedef uint Rows;

// A block's 16 rows, for multiplication k of a step's four.
FUNCTION uvec4 LoadRows(Rows rows, int block, int k) {
  return LoadMatrices(rows + block * BLOCK_ROWS * 128 +
                      Swizzled(OWN_ROW + LANE % 16, 2 * k + LANE / 16));
}
