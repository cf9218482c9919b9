"""Other people's logs: CSV, TSV and Parquet tables of impressions, and DSJSON."""

from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.files import format_of
from stream_ts.offline.tables.table import Impressions, Table, open_table

__all__ = ["Columns", "Impressions", "Table", "format_of", "open_table"]
