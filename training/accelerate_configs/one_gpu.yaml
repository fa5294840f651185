# Precision is left to the scripts, which take bf16 where the GPU has it.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
