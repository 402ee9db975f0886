#!/bin/bash
# From the project's root: sbatch launch/train.slurm task=detect lang=bi output=/shared/runs/detect
# Submit the same line again, or let SLURM requeue it, to go on from the last checkpoint.
#SBATCH --job-name=detectors
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Ten minutes before the limit, SIGTERM asks for a checkpoint.
#SBATCH --signal=TERM@600
set -euo pipefail

# Left alone, the launcher kills its processes 30 seconds after SIGTERM.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=540
first_machine=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# SLURM_NODEID differs by machine, so it is read inside the step.
# Slurm 22.05 to 23.11 does not pass --cpus-per-task on, and would give all eight processes one core.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
  --config_file "${LAUNCH_CONFIG:-launch/nodes.yaml}" \
  --num_machines "$SLURM_JOB_NUM_NODES" \
  --num_processes "$((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE))" \
  --main_process_ip "$first_machine" \
  --main_process_port "${MAIN_PORT:-29500}" \
  train.py resume=true "$@"
