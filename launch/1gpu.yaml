# accelerate launch --config_file launch/1gpu.yaml train.py ...
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_machines: 1
num_processes: 1
mixed_precision: "no"  # the run chooses its own: see precision=
