"""The measurements behind docs/performance.md. Run each from the checkout, as `python -m bench.NAME`."""
