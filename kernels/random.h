#ifndef RANDOM_H
#define RANDOM_H

// Scrambles the bits of x with two multiply-xorshift rounds.
uint hash_uint(uint x)
{
    x = (x ^ (x >> 16)) * 0x9E3779B1u;
    x = (x ^ (x >> 15)) * 0x85EBCA77u;
    return x ^ (x >> 14);
}

// Advances the state and returns a uniform number in (0, 1].
float random_uniform(uint *state)
{
    *state += 0x61C88647u;
    return (float)((hash_uint(*state) >> 8) + 1u) * (1.0f / 16777216.0f);
}

// Returns a standard normal number (Box-Muller).
float random_normal(uint *state)
{
    float magnitude = sqrt(-2.0f * log(random_uniform(state)));
    return magnitude * cospi(2.0f * random_uniform(state));
}

#endif
