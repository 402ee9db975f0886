# accelerate launch --config_file launch/fsdp.yaml train.py phases=full ...
# Phases with `train: all` are sharded block by block, and the others use DDP. Offloading and the like are refused.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8
mixed_precision: "no"  # the run chooses its own: see precision=
fsdp_config:
  fsdp_version: 2
