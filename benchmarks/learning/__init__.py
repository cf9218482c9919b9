"""How well the engine learns, beside baselines and targets: `python -m benchmarks.learning`."""
