"""Every use of the product. The command line, Python and Dagster all call these functions."""
