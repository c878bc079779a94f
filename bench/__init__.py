"""The measurements behind docs/performance.md. `make bench` runs those of speed."""
