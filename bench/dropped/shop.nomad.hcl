variable "python" {}
variable "app" {}
variable "version" {}
variable "canary" { default = 0 }

job "shop" {
  group "app" {
    count = 2
    update {
      auto_revert  = true
      canary       = var.canary
      auto_promote = var.canary > 0
      # The defaults would take ten minutes to give up on the bad release.
      healthy_deadline  = var.version == "bad" ? "15s" : "5m"
      progress_deadline = var.version == "bad" ? "25s" : "10m"
    }
    network {
      port "http" {}
    }
    service {
      name     = "shop"
      provider = "nomad"
      port     = "http"
      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "5s"
      }
    }
    task "server" {
      driver = "raw_exec"
      config {
        command = var.python
        args    = [var.app, var.version]
      }
      template {
        data        = "PASSWORD={{ with nomadVar \"nomad/jobs/shop\" }}{{ .password }}{{ end }}"
        destination = "secrets/env"
        env         = true
      }
      resources { memory = 64 }
    }
  }
}
