"""The operations that a cluster offers, one module per gRPC service."""
