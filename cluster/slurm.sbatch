#!/usr/bin/env bash
# One sweep on the nodes of a Slurm allocation, from an environment in which rsweep is installed:
#
#   sbatch cluster/slurm.sbatch sweep.yaml --out /shared/runs/release-check [OVERRIDE...]
#
# The spec, the data and the output must be on a file system that all nodes mount. A requeued job resumes.
#SBATCH --job-name=rsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=08:00:00
#SBATCH --requeue
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head_ip=$(getent ahostsv4 "${nodes[0]}" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))

# Others share this network. The token reaches the nodes in the environment, never on a command line.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
export RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID

steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true' EXIT

start_node() {
    local node=$1
    shift
    srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" \
        --min-worker-port=0 --max-worker-port=0 "$@" &
    steps+=("$!")
}

start_node "${nodes[0]}" --head --node-ip-address="$head_ip" --port="$port" --include-dashboard=false
for _ in $(seq 60); do
    ray status --address="$head_ip:$port" >/dev/null 2>&1 && break
    sleep 2
done
for node in "${nodes[@]:1}"; do
    start_node "$node" --address="$head_ip:$port"
done

# The sweep starts on the head, and takes up the other nodes as they join.
rsweep run "$@" --address "$head_ip:$port"
