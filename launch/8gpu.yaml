# accelerate launch --config_file launch/8gpu.yaml train.py ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8
mixed_precision: "no"  # the run chooses its own: see precision=
