# An all-reduce over two nodes that have PyTorch: steppe job run -wait examples/gang.nomad.hcl
variable "program" {
  description = "A Python that has torch, or its torchrun."
  default     = "python3"
}

variable "steps" {
  type    = number
  default = 5
}

job "gang" {
  type = "batch"

  group "workers" {
    count = 2
    gang  = true

    constraint {
      operator = "distinct_hosts"
      value    = "true"
    }

    # If one member fails, both start again.
    restart {
      attempts = 2
      delay    = "1s"
    }

    task "train" {
      driver = "raw_exec"

      config {
        command = var.program
        args    = ["local/allreduce.py", var.steps]
      }

      template {
        destination = "local/allreduce.py"
        data        = <<-EOT
          import sys
          import time

          import torch
          import torch.distributed as dist

          dist.init_process_group("gloo")
          rank, size = dist.get_rank(), dist.get_world_size()
          for step in range(int(sys.argv[1])):
              total = torch.tensor(rank + 1)
              dist.all_reduce(total)
              print(f"step {step}: rank {rank} of {size} has the sum {total.item()}", flush=True)
              time.sleep(0.2)
          dist.destroy_process_group()
        EOT
      }

      resources {
        cpu    = 500
        memory = 1024
      }
    }
  }
}
