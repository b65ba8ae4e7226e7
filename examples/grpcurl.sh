#!/bin/sh
# Runs a batch job and waits for it, with grpcurl and the .proto files alone.
# It needs a cluster without TLS, such as `steppe agent -dev`.
set -eu

address=${STEPPE_ADDR:-127.0.0.1:4647}
protos=$(dirname "$0")/../proto

# Calls one method of the Jobs service with the JSON on standard input.
jobs_call() {
  grpcurl -plaintext -import-path "$protos" -proto steppe_proto/v1/jobs_service.proto \
    -d @ "${address%%,*}" "steppe.v1.Jobs/$1"
}

jobs_call Register >/dev/null <<'JSON'
{
  "job": {
    "id": "from-grpcurl",
    "type": "batch",
    "groups": [{
      "name": "main",
      "tasks": [{"name": "echo", "driver": "raw_exec", "config": {"command": "echo", "args": ["hello"]}}]
    }]
  }
}
JSON

# A read with an index blocks until the job changes after that index.
index=0
while true; do
  reply=$(echo "{\"id\": \"from-grpcurl\", \"read\": {\"index\": $index}}" | jobs_call Get)
  case $reply in *'"status": "dead"'*) break ;; esac
  index=$(echo "$reply" | sed -n 's/^  "index": "\([0-9]*\)".*/\1/p')
done

echo '{"id": "from-grpcurl"}' | jobs_call Summary
