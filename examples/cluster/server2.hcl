name     = "server2"
data_dir = "data/server2"

ports {
  http = 4656
  rpc  = 4657
}
