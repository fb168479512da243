# Ray's VM launcher: an on-demand head, and spot GPU workers that come with the work.
#
#   mkdir -p ~/.ray && (umask 077; openssl rand -hex 32 > ~/.ray/auth_token)   # unless you have one
#   ray up cluster/aws-spot.yaml
#   ray dashboard cluster/aws-spot.yaml     # a tunnel to http://127.0.0.1:8265; open no port for it
#
# Fill in the image and the AMI (one with Docker, NVIDIA's driver and its container runtime).
cluster_name: rsweep
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/rsweep:0.1.0
  container_name: rsweep
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536", "--env RAY_AUTH_MODE=token"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it runs the driver and no shards
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &ami ami-FILL-IN
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *ami
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

# The image has everything; left out, these would install another Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address="$RAY_HEAD_IP:6379"
