# A small HTTP service on a port that the node picks. It needs only python3.
job "web" {
  group "web" {
    count = 1

    network {
      port "http" {}
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
    }

    update {
      min_healthy_time = "1s"
      auto_revert      = true
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "python3"
        args = [
          "-m", "http.server", "${NOMAD_PORT_http}",
          "--bind", "${NOMAD_IP_http}",
          "--directory", "${NOMAD_TASK_DIR}",
        ]
      }

      template {
        destination = "local/index.html"
        data        = <<-EOT
          Hello from {{ env "NOMAD_ALLOC_NAME" }} on Steppe
        EOT
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
