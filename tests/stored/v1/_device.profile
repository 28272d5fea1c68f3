{
 "format": "llmperf-device",
 "version": 1,
 "device": {
  "name": "pthread-haswell-AMD EPYC",
  "kind": "cpu",
  "platform": "Portable Computing Language",
  "driver": "3.1+debian",
  "compute_units": 2,
  "max_group_items": 4096,
  "max_lsize": [
   4096,
   4096,
   4096
  ],
  "local_mem_bytes": 524288,
  "global_mem_bytes": 23126052864,
  "max_buffer_bytes": 8589934592,
  "max_constant_bytes": 524288
 },
 "queries": {
  "clock_mhz": 2500,
  "cache_bytes": 33554432
 },
 "costs_ns": {
  "launch": 500,
  "group": 4.0,
  "cached_byte": 0.015,
  "memory_byte": 0.04,
  "scattered": 5.0,
  "straight": 0.015,
  "fp32": 0.1,
  "fp64": 0.1,
  "chain": 0.5,
  "barriers": 0.25,
  "global_atomics": 10.0,
  "local_atomics": 3.0,
  "div": 0.5,
  "sqrt": 0.75,
  "exp": 2.5,
  "log": 10.0,
  "pow": 50.0,
  "trig": 10.0,
  "function": 15.0
 }
}
