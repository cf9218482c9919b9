"""The contextual learner beside Vowpal Wabbit: `python -m benchmarks.contextual --help`."""
