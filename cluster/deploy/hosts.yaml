# For `ray up hosts.yaml`: machines that you reach by SSH, each with Ablata installed in ~/ablata.
# `ray up` copies your token (~/.ray/auth_token) to them, and makes one if you have none.
cluster_name: ablata
auth_mode: token
provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]
auth:
  ssh_user: USER
head_start_ray_commands:
  - . ~/ablata/bin/activate && ray stop
  - >-
    . ~/ablata/bin/activate && RAY_AUTH_MODE=token RAY_USAGE_STATS_REPORT_URL=disabled
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/ablata/bin/activate && ray stop
  - . ~/ablata/bin/activate && RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
