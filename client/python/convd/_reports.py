"""What the server reports, as plain data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from google.protobuf.message import Message

from convd.v1 import service_pb2 as api

T = TypeVar("T")


def from_message(cls: type[T], message: Message, **given: Any) -> T:
    """Fills each field that is not `given` from the message's field of that name."""
    names = (field.name for field in fields(cls))  # type: ignore[arg-type]
    return cls(**{name: given[name] if name in given else getattr(message, name) for name in names})


def _size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} GiB"


@dataclass(frozen=True)
class Candidate:
    """One algorithm's best plan for a region."""

    algorithm: str
    variant: str  # Empty if the algorithm declined.
    estimated_us: float
    measured_us: float  # 0 until tuned.
    memory_bytes: int
    reason: str  # Why it declined or lost. Empty for the chosen one.

    def __str__(self) -> str:
        if not self.variant and self.reason:
            return f"{self.algorithm:<10} declined: {self.reason}"
        time = (
            f"{self.measured_us:.1f} us measured"
            if self.measured_us
            else f"{self.estimated_us:.1f} us estimated"
        )
        verdict = self.reason or "chosen"
        return f"{self.algorithm:<10} {verdict}: {self.variant}, {time}, {_size(self.memory_bytes)}"


@dataclass(frozen=True)
class Region:
    """Nodes that run together, as one piece of work that was planned on its own."""

    nodes: list[str]  # Each by the name of its first output.
    work: str  # Such as "convolution + add + relu".
    launches: int
    candidates: list[Candidate]  # The chosen one first.
    shape: tuple[int, ...] = ()  # Of the last node's first output.


@dataclass(frozen=True)
class Explanation:
    """How a model would run. Print it."""

    device: str
    output_shapes: dict[str, tuple[int, ...]]
    nodes: list[list[Candidate]]  # For each node, the chosen candidate first.
    prepared_bytes: int
    scratch_bytes: int
    io_bytes: int
    plan: str  # Buffers and steps.
    not_batched_reason: str = ""  # Empty if such requests can share a batch.
    regions: Sequence[Region] = ()  # In the order in which they run.

    @property
    def candidates(self) -> list[Candidate]:
        """Those of the first node, which is the only one of a single layer."""
        return self.nodes[0]

    @property
    def algorithm(self) -> str:
        """What runs the first node."""
        return self.candidates[0].algorithm

    @property
    def output_shape(self) -> tuple[int, ...]:
        """That of the first output."""
        return next(iter(self.output_shapes.values()))

    @property
    def launches(self) -> int:
        """How many kernels and copies one run queues."""
        return sum(region.launches for region in self.regions)

    def __str__(self) -> str:
        shapes = ", ".join(f"{name} {shape}" for name, shape in self.output_shapes.items())
        lines = [f"{shapes} on {self.device}"]
        for region in self.regions:
            if len(self.regions) > 1:
                lines.append(f"{region.nodes[-1]!r}: {region.work}, {region.shape}")
            lines += [f"  {candidate}" for candidate in region.candidates]
        lines.append(f"launches: {self.launches}")
        lines.append(
            f"memory: {_size(self.prepared_bytes)} prepared weights, "
            f"{_size(self.scratch_bytes)} scratch, {_size(self.io_bytes)} input and output"
        )
        if self.not_batched_reason:
            lines.append(f"not batched: {self.not_batched_reason}")
        return "\n".join(lines)


def _candidates(messages: Iterable[api.Candidate]) -> list[Candidate]:
    return [from_message(Candidate, message) for message in messages]


def explanation(response: api.ExplainResponse) -> Explanation:
    return from_message(
        Explanation,
        response,
        output_shapes={output.name: tuple(output.shape) for output in response.outputs},
        nodes=[_candidates(node.candidates) for node in response.nodes],
        regions=[
            from_message(
                Region,
                r,
                nodes=list(r.nodes),
                candidates=_candidates(r.candidates),
                shape=tuple(r.output.shape),
            )
            for r in response.regions
        ],
    )


@dataclass(frozen=True)
class Profile:
    """Time on the device for one run, without the wire and the copies."""

    device: str
    algorithms: list[str]  # For each node, its algorithm or operator.
    device_us: float
    floor_us: float  # What the device's peak rates would allow.
    kernels: list[tuple[str, float]]  # Names and microseconds.


def profile(report: api.RunReport) -> Profile:
    return from_message(
        Profile,
        report.profile,
        device=report.device,
        algorithms=list(report.algorithms),
        kernels=[(kernel.name, kernel.device_us) for kernel in report.profile.kernels],
    )


@dataclass(frozen=True)
class Counters:
    """Totals since an engine started, but for the `_bytes`, which are current."""

    runs: int
    compiles: int
    allocations: int
    preparations: int
    weight_cache_hits: int
    weight_cache_evictions: int
    weight_cache_bytes: int
    device_bytes: int
    tunings: int


@dataclass(frozen=True)
class Device:
    """A device that the server uses."""

    id: str
    backend: str
    name: str
    vendor: str
    driver: str
    is_gpu: bool
    keeps_nan: bool
    memory_bytes: int
    ready: bool
    engine_pid: int
    engine_restarts: int
    counters: Counters


def device(message: api.Device) -> Device:
    return from_message(Device, message, counters=from_message(Counters, message.counters))


@dataclass(frozen=True)
class ModelInfo:
    """A named model."""

    name: str
    id: str
    constant_bytes: int
