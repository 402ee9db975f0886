# On each machine, with its own number from 0:
# accelerate launch --config_file launch/nodes.yaml --machine_rank N --main_process_ip FIRST_MACHINE train.py ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16  # on all machines together
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: "no"  # the run chooses its own: see precision=
