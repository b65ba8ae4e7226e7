# Launches every five minutes. To launch it now: steppe job periodic force periodic
job "periodic" {
  type = "batch"

  periodic {
    crons            = ["*/5 * * * *"]
    time_zone        = "UTC"
    prohibit_overlap = true
  }

  group "clock" {
    task "date" {
      driver = "raw_exec"

      config {
        command = "sh"
        args    = ["-c", "echo \"launched at $(date -u)\""]
      }

      resources {
        cpu    = 20
        memory = 16
      }
    }
  }
}
