// For a kernel that is launched once for each block of BLOCK things. A float is
// never compiled in, so all the blocks share one specialized kernel.
#define FIRST (TO_INT(BLOCK_NUMBER) * BLOCK)
