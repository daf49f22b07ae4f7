"""A skill's theses outside an experiment, and how they compare with what followed."""
