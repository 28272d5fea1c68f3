// OpenCL's ids in terms of CUDA's, so that one kernel optimises to the same code in both languages.
#define __LLMPERF_ASK(name, reg, beyond)                                                  \
    static inline __attribute__((always_inline, nodebug)) size_t name(uint d) {           \
        return (uint)(d == 0   ? __nvvm_read_ptx_sreg_##reg##_x()                         \
                      : d == 1 ? __nvvm_read_ptx_sreg_##reg##_y()                         \
                      : d == 2 ? __nvvm_read_ptx_sreg_##reg##_z()                         \
                               : beyond);                                                 \
    }
__LLMPERF_ASK(__llmperf_local_id, tid, 0)
__LLMPERF_ASK(__llmperf_local_size, ntid, 1)
__LLMPERF_ASK(__llmperf_group_id, ctaid, 0)
__LLMPERF_ASK(__llmperf_num_groups, nctaid, 1)

static inline __attribute__((always_inline, nodebug)) size_t __llmperf_global_id(uint d) {
    return __llmperf_group_id(d) * __llmperf_local_size(d) + __llmperf_local_id(d);
}
static inline __attribute__((always_inline, nodebug)) size_t __llmperf_global_size(uint d) {
    return __llmperf_num_groups(d) * __llmperf_local_size(d);
}
static inline __attribute__((always_inline, nodebug)) size_t __llmperf_global_offset(uint d) {
    return 0;
}

#define get_local_id __llmperf_local_id
#define get_local_size __llmperf_local_size
#define get_enqueued_local_size __llmperf_local_size
#define get_group_id __llmperf_group_id
#define get_num_groups __llmperf_num_groups
#define get_global_id __llmperf_global_id
#define get_global_size __llmperf_global_size
#define get_global_offset __llmperf_global_offset
