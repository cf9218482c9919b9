"""Ids, users, windows, repeats and sums. It emits trials, and knows no posteriors."""
