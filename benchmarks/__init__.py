"""Speed, learning and fault benchmarks. Run them with `python -m benchmarks`."""
