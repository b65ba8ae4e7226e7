name     = "server3"
data_dir = "data/server3"

ports {
  http = 4666
  rpc  = 4667
}
