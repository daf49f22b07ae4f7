"""The workspace's data folder: append-only Parquet tables, changed in transactions."""
