#define MODULUS 1000000007ul

// Raises each base to a power modulo a prime by repeated squaring.
__kernel void modular_power(__global const uint *bases, __global uint *powers, const uint exponent,
                            const uint n)
{
    uint i = get_global_id(0);
    if (i >= n) return;
    ulong square = bases[i] % MODULUS;
    ulong result = 1;
    for (uint bits = exponent; bits != 0; bits >>= 1) {
        if (bits & 1)
            result = result * square % MODULUS;
        square = square * square % MODULUS;
    }
    powers[i] = (uint)result;
}
