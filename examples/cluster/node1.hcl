name     = "node1"
data_dir = "data/node1"

ports {
  http = 4676
}
