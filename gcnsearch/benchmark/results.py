"""The schema of what `bench` returns."""

from pydantic import Field

from gcnsearch.utils.schema import StoredModel


class BenchmarkRow(StoredModel):
    """One benchmark case. An optional field is omitted where the case does not measure it."""

    precision: str
    name: str
    ours_s: float  # median seconds
    baseline_s: float
    ratio: float  # baseline_s / ours_s
    ratio_range: list[float]  # the minimum and maximum ratio of a single repeat
    repeats: int
    ours_peak_bytes: int | None = None
    baseline_peak_bytes: int | None = None
    flops: float | None = None  # of the plain network
    scale: str | None = None  # the size of a search, as text
    peak_rate_fraction: float | None = Field(default=None, alias="rate_share")


class BenchmarkResult(StoredModel):
    hardware: str
    threads: int
    torch_version: str = Field(alias="torch")
    matmul_flops_per_s: float = Field(alias="product_flops_per_s")
    rows: list[BenchmarkRow]
