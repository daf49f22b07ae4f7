"""Looking for a better candidate on train days: backtests, tuning, stress tests and research."""
