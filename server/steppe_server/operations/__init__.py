"""Each operation, written once. gRPC and HTTP only translate."""
