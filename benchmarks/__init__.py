"""Speed and learning: `python -m benchmarks`. Faults: `python -m benchmarks.faults`."""
