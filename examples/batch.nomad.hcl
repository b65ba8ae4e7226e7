# Runs once. Read its answer with: steppe alloc logs -job batch
variable "limit" {
  type    = number
  default = 100
}

job "batch" {
  type = "batch"

  group "sum" {
    task "sum" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-c", "print('sum =', sum(range(${var.limit} + 1)))"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
