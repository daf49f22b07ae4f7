"""The calendar, the market's tables, the readers that fill them and the as-of corpus."""
