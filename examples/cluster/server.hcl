# What the three servers share. Start each with this file and its own:
#   steppe agent -config server.hcl -config server1.hcl
server {
  enabled          = true
  bootstrap_expect = 3

  server_join {
    retry_join = ["127.0.0.1:4647", "127.0.0.1:4657", "127.0.0.1:4667"]
  }
}
