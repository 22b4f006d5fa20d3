// A ring of buffers in local memory, which producers fill and consumers read in
// the same order. Each slot has two mbarriers: a phase of the first ends when the
// slot is full, and one of the second when every consumer warp has released it.

#define SLOT_BARRIER_BYTES 16

// One side's place in a ring.
STRUCT(Ring) {
  uint barriers;  // The address of slot 0's.
  int slots;
  int slot;
  uint lap;  // Its parity.
};

FUNCTION Ring RingAt(uint barriers, int slots) {
  Ring ring = {barriers, slots, 0, 0};
  return ring;
}

FUNCTION uint FullBarrier(Ring ring) {
  return ring.barriers + ring.slot * SLOT_BARRIER_BYTES;
}

FUNCTION uint EmptyBarrier(Ring ring) { return FullBarrier(ring) + 8; }

// For `warps` warps, since each sets up one barrier at a time. A slot is full
// after `producers` arrivals.
FUNCTION void InitRing(Ring ring, int producers, int warp, int warps) {
  NO_UNROLL for (ring.slot = warp; ring.slot < ring.slots; ring.slot += warps) {
    if (LANE == 0) {
      InitBarrier(FullBarrier(ring), producers);
      InitBarrier(EmptyBarrier(ring), MULTIPLIERS / 32);
    }
  }
}

// For one warp, once all have finished with the ring. The next step of a megakernel
// may then use its memory.
FUNCTION void DropRing(Ring ring) {
  NO_UNROLL for (int i = LANE; i < 2 * ring.slots; i += 32) DropBarrier(ring.barriers + 8 * i);
}

FUNCTION void AwaitFull(Ring ring) { AwaitPhase(FullBarrier(ring), ring.lap); }

FUNCTION void AwaitEmpty(Ring ring) {
  AwaitPhase(EmptyBarrier(ring), ring.lap ^ 1);
}

FUNCTION void Advance(Ring* ring) {
  bool last = ring->slot + 1 == ring->slots;
  ring->slot = last ? 0 : ring->slot + 1;
  ring->lap ^= last;
}
