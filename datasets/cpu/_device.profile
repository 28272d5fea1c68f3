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
  "global_mem_bytes": 23126048768,
  "max_buffer_bytes": 8589934592,
  "max_constant_bytes": 524288
 },
 "queries": {
  "clock_mhz": 2445.0,
  "cache_bytes": 33554432.0
 },
 "costs_ns": {
  "launch": 5650.5,
  "group": 5.100574493408203,
  "cached_byte": 0.014179706573486328,
  "memory_byte": 0.04340289905667305,
  "scattered": 8.613578796386719,
  "straight": 0.0139390230178833,
  "fp32": 0.10923741658528646,
  "fp64": 0.08834528368572857,
  "chain": 0.44918988202069254,
  "barriers": 0.2434293958875868,
  "global_atomics": 6.121425628662109,
  "local_atomics": 1.7338985866970487,
  "div": 0.5354468451605903,
  "sqrt": 0.8881719252642464,
  "exp": 4.023123604910714,
  "log": 11.804023742675781,
  "pow": 89.63990783691406,
  "trig": 14.329879760742188,
  "function": 21.54425048828125
 }
}
