"""The job specification as one table: each setting's HCL name, JSON key, type and fate."""
