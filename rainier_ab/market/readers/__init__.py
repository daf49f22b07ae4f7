"""Reading market data, and the ingest that stores it.

`formats` turns a source into cells, `files` picks the reader for their headings, and the reader
gives a `Batch`. `diff` finds what the batches change, and `ingest` stores that in one transaction.
"""
