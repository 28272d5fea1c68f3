// llmperf: tune USE_LOCAL=0,1
// llmperf: tune UNROLL=1,2,4
#ifndef USE_LOCAL
#define USE_LOCAL 1
#endif
#ifndef UNROLL
#define UNROLL 1
#endif
#define STATES 32
#define CLASSES 16

// Runs a table-driven finite automaton over each packet, counting visits to the accepting state.
__kernel void match_packets(__global const uchar *packets, __global const uchar *transitions,
                            __global uint *matches, const int num_packets, const int packet_bytes)
{
#if USE_LOCAL
    __local uchar table[STATES * CLASSES];
    for (int e = get_local_id(0); e < STATES * CLASSES; e += get_local_size(0))
        table[e] = transitions[e];
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    __global const uchar *table = transitions;
#endif
    int p = get_global_id(0);
    if (p >= num_packets) return;
    uint state = 0, hits = 0;
#pragma unroll UNROLL
    for (int i = 0; i < packet_bytes; i++) {
        uint symbol = packets[p * packet_bytes + i] % CLASSES;
        state = table[state * CLASSES + symbol] % STATES;
        hits += state == STATES - 1;
    }
    matches[p] = hits;
}

// Counts the fields of each line of comma-separated text, minding quotes and escapes.
__kernel void count_fields(__global const uchar *text, __global uint *fields, const int num_lines,
                           const int line_bytes)
{
    enum { PLAIN, QUOTED, ESCAPED } state = PLAIN;
    int line = get_global_id(0);
    if (line >= num_lines) return;
    uint found = 1;
    for (int i = 0; i < line_bytes; i++) {
        uchar c = text[line * line_bytes + i];
        switch (state) {
        case PLAIN:
            if (c == '"') state = QUOTED;
            else if (c == ',') found++;
            break;
        case QUOTED:
            if (c == '\\') state = ESCAPED;
            else if (c == '"') state = PLAIN;
            break;
        default:
            state = QUOTED;
        }
    }
    fields[line] = found;
}
