# A node that runs containers, keeps room for its own system, and offers a volume.
name       = "10.0.1.1"
datacenter = "dc1"
data_dir   = "/var/lib/steppe"
bind_addr  = "0.0.0.0"

advertise {
  http = "10.0.1.1:4646"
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

client {
  enabled = true
  servers = ["10.0.0.1:4647", "10.0.0.2:4647", "10.0.0.3:4647"]

  reserved {
    cpu            = 200
    memory         = 512
    reserved_ports = "22"
  }

  host_volume "data" {
    path = "/srv/data"
  }
}

plugin "docker" {}
