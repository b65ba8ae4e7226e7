# One copy on every Linux node, including those that join later.
job "system" {
  type = "system"

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  group "monitor" {
    update {
      min_healthy_time = "1s"
    }

    task "load" {
      driver = "raw_exec"

      env {
        NODE = "${node.unique.name}"
      }

      config {
        command = "sh"
        args    = ["-c", "while true; do echo \"$NODE: $(cat /proc/loadavg)\"; sleep 10; done"]
      }

      resources {
        cpu    = 20
        memory = 16
      }
    }
  }
}
