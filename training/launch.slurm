#!/bin/bash
# Trains on several nodes. The output folder must be on a file system that they share. Submit it again to resume.
#
#   sbatch --nodes 4 training/launch.slurm gen_ft training/accelerate_configs/fsdp.yaml --config llama-3.1-70b
#
#SBATCH --job-name=made
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --requeue
set -euo pipefail

script=${1:?Name the script: disc_ft or gen_ft}
hardware=${2:?Name an Accelerate config}
shift 2
hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST")

# The inner shell fills in the rank, which differs on each node.
# shellcheck disable=SC2016
srun --kill-on-bad-exit=1 bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' made \
  --config_file "$hardware" \
  --num_machines "$SLURM_NNODES" \
  --num_processes "$((SLURM_NNODES * SLURM_GPUS_ON_NODE))" \
  --main_process_ip "${hosts%%$'\n'*}" \
  --main_process_port "$((20000 + SLURM_JOB_ID % 10000))" \
  --module "made_training.$script" "$@"
