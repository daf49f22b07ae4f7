"""The research loop: propose, tune, stress and record, on train days alone."""
