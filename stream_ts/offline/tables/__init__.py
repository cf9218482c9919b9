"""Other people's logs: tables of tries or of sums, in text, JSON or Parquet, and DSJSON.

`table.open_table` runs the steps: a file becomes a `sheet` of text, `roles` says which column is
what, `rows` checks and converts them, and `suspects` looks at the columns that were left over.
"""
