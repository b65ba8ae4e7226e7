name     = "server1"
data_dir = "data/server1"

ports {
  http = 4646
  rpc  = 4647
}
