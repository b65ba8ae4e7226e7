"""The HCL2 language: syntax, values, evaluation and functions. Nothing here knows jobs."""
