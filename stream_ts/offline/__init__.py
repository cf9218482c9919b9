"""Work on history and on made-up traffic, away from the workers.

`export/`, `replay/`, `evaluation/` and `simulation/` each do one command's job. `logs/` reads this
product's own logs, and `tables/` other people's. The loose modules serve several of them.
"""
