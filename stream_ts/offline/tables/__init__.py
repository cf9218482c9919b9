"""Other people's logs: CSV, TSV and Parquet tables of impressions, and DSJSON."""
