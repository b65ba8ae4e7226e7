"""HCL and JSON text to records. Private."""
