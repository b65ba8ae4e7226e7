name     = "node2"
data_dir = "data/node2"

ports {
  http = 4686
}
