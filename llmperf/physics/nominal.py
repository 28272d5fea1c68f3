"""The GPU model's constants before any fit: where it starts, and what it is held near.

Times are in cycles unless a name has a unit. The rest are factors on a count, or shares.
"""

NOMINAL = {
    # Whole parts of a GPU, against its table entry. Retail cards boost further, and ECC costs.
    "clock": 1, "all_memory": 1, "all_l2": 1, "all_l1": 1, "all_local": 1, "all_issue": 1,
    "all_latency": 1,
    # The fixed cost. Nsight Compute flushes the caches, so each line of code is fetched anew.
    "launch": 2500, "launch_ns": 600, "flushed_line_ns": 10, "event_ns": 2000, "host_ns": 20_000,
    # Registers.
    "registers": 1, "spill": 0.5,
    # Issue slots for each counted instruction, and the pipes' slack.
    "issue": 1.1, "issue_int": 0.8, "issue_memory": 1, "issue_control": 0.7, "unrolled": 0.7,
    "issue_product": 0.1, "fp32": 1.1, "int": 0.7, "int_product": 0.3, "fp64": 1.1,
    "fp64_conversion": 1, "special": 1, "tensor": 1.2,
    # The load-store pipe: global accesses, then local ones.
    "line": 0.9, "wide_line": 0.8, "sector": 0.05, "request": 0.4, "private": 1, "constant": 0.1,
    "local_pass": 0.9, "wide_pass": 0.9, "conflict": 1, "local_request": 0.2, "shuffle": 1,
    "barrier": 2,
    # What L1 keeps: the share that is of use, and what happens to loads not meant for it.
    "l1_share": 1, "l1_sparse": 0.4, "second_pass": 1, "shared_by_groups": 0.5, "l1_bypass": 0.8,
    "read_only": 10, "near_requests": 12,
    # What L2 keeps.
    "l2_share": 0.8, "l2_sparse": 0.4, "l2_reuse": 1, "across_waves": 1.5, "in_step": 0.4,
    "write_back": 1,
    # L2's time for a byte.
    "l2_read": 1.1, "l2_again": 0.8, "l2_write": 1, "l2_partial": 0.2, "l2_colliding": 0.3,
    "l2_line": 0.8, "l2_request": 0.2, "l2_port": 0.6,
    # Memory's, against its peak rate.
    "read": 1.1, "write": 1.1, "refetch": 0.4, "refetch_sparse": 0.5, "scatter": 0.3,
    "turnaround": 0.05, "gather": 0.05,
    # Atomics, and plain stores that all go to one line.
    "atomic": 1, "atomic_gather": 1, "contended": 2.5, "contended_float": 1, "local_atomic": 1,
    "locked_atomic": 10, "hot_line": 2,
    # Latency: the waits of a dependent chain, then what a lone warp pays for its own work.
    "operation": 1.5, "fp64_wait": 0.5, "local_load": 25, "l1_load": 40, "l2_load": 230,
    "memory_load_ns": 250, "barrier_wait": 10, "loop_wait": 5, "divergent": 2, "group": 100,
    "lone_issue": 1.3, "lone_line": 1, "lone_miss": 1, "lone_store": 1, "lone_pass": 1,
    "store_wait": 20, "shared_store": 5, "independent": 8, "free_issue": 0.7,
    # Handing groups out.
    "dispatch": 100, "dispatch_warp": 4, "imbalance": 1, "last_wave": 0.7,
    # How well resources overlap: each is the order of a norm, less one.
    "core_norm": 5, "cache_norm": 3, "norm": 2, "latency_norm": 1.2,
}  # fmt: skip
