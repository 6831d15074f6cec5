"""Timings beside peers. Run `make benchmarks` on a quiet machine."""
