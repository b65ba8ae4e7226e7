# Three servers with TLS and ACLs. In this folder:
#   steppe cluster init -servers server1,server2,server3
#   docker compose up --build --detach
#   . steppe-cluster/operator/env
#   export STEPPE_ADDR=127.0.0.1:4647,127.0.0.1:4657,127.0.0.1:4667
#   steppe acl bootstrap
x-server: &server
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  cap_add: [DAC_OVERRIDE] # the keys are readable only by the user who made them

services:
  server1:
    <<: *server
    ports: ["127.0.0.1:4646:4646", "127.0.0.1:4647:4647"]
    volumes: ["./steppe-cluster/hosts/server1:/etc/steppe:ro", "server1:/var/lib/steppe"]
  server2:
    <<: *server
    ports: ["127.0.0.1:4656:4646", "127.0.0.1:4657:4647"]
    volumes: ["./steppe-cluster/hosts/server2:/etc/steppe:ro", "server2:/var/lib/steppe"]
  server3:
    <<: *server
    ports: ["127.0.0.1:4666:4646", "127.0.0.1:4667:4647"]
    volumes: ["./steppe-cluster/hosts/server3:/etc/steppe:ro", "server3:/var/lib/steppe"]

volumes:
  server1:
  server2:
  server3:
