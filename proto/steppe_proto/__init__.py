"""Steppe's gRPC contract: the .proto files and their generated stubs."""
