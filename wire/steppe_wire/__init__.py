"""Records over gRPC: the protobuf bridge and the callers. Private."""
