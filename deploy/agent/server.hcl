# A server, as `steppe cluster init` writes it, with logs for a collector.
name       = "10.0.0.1"
datacenter = "dc1"
data_dir   = "/var/lib/steppe"
bind_addr  = "0.0.0.0"
log_json   = true

advertise {
  http = "10.0.0.1:4646"
  rpc  = "10.0.0.1:4647"
}

tls {
  http      = true
  rpc       = true
  ca_file   = "/etc/steppe/ca.pem"
  cert_file = "/etc/steppe/cert.pem"
  key_file  = "/etc/steppe/key.pem"
}

acl {
  enabled = true
}

server {
  enabled             = true
  bootstrap_expect    = 3
  encryption_key_file = "/etc/steppe/variables.key"

  server_join {
    retry_join = ["10.0.0.1:4647", "10.0.0.2:4647", "10.0.0.3:4647"]
  }
}
