// llmperf: tune UNROLL=1,2,4
#ifndef UNROLL
#define UNROLL 1
#endif
#define SMOOTHING 0.1f

// Label-smoothed cross entropy of each sample, keeping the log-sum-exp for the backward pass.
__kernel void cross_entropy_forward(__global const float *logits, __global const uint *labels,
                                    __global float *loss, __global float *log_sums,
                                    const int num_samples, const int num_classes)
{
    int sample = get_global_id(0);
    if (sample >= num_samples) return;
    int label = labels[sample] % num_classes;
    float peak = -FLT_MAX, total = 0.0f, mean = 0.0f, chosen = 0.0f;
#pragma unroll UNROLL
    for (int c = 0; c < num_classes; c++) {
        float z = logits[sample * num_classes + c];
        if (z > peak) {
            total = total * exp(peak - z) + 1.0f;
            peak = z;
        } else {
            total += exp(z - peak);
        }
        mean += z;
        chosen = c == label ? z : chosen;
    }
    log_sums[sample] = peak + log(total);
    loss[sample] = log_sums[sample] - mix(chosen, mean / num_classes, SMOOTHING);
}

// Gradient of that loss with respect to every logit.
__kernel void cross_entropy_backward(__global const float *logits, __global const uint *labels,
                                     __global const float *log_sums, __global float *gradient,
                                     const float scale, const int num_samples,
                                     const int num_classes)
{
    int c = get_global_id(0);
    int sample = get_global_id(1);
    if (c >= num_classes || sample >= num_samples) return;
    float target = SMOOTHING / num_classes;
    if (c == labels[sample] % num_classes)
        target += 1.0f - SMOOTHING;
    int at = sample * num_classes + c;
    gradient[at] = scale * (exp(logits[at] - log_sums[sample]) - target);
}

// llmperf: test-only
