typedef struct {
    float4 position;
    float4 velocity;
    float mass;
    float age;
} Particle;

typedef struct {
    float dt;
    float gravity;
    float drag;
    float restitution;
} Physics;

// Moves particles one time step under a constant force.
__kernel void advance_particles(__global Particle *particles, const float4 force, const float dt,
                                const int count)
{
    int i = get_global_id(0);
    if (i >= count) return;
    Particle p = particles[i];
    p.velocity += force * (dt / p.mass);
    p.position += p.velocity * dt;
    p.age += dt;
    particles[i] = p;
}

// Moves particles under gravity and drag, bouncing them off the plane y = 0.
__kernel void bounce_particles(__global float4 *positions, __global float4 *velocities,
                               const Physics physics, const int count)
{
    int i = get_global_id(0);
    if (i >= count) return;
    float4 v = velocities[i];
    v.y -= physics.gravity * physics.dt;
    v /= 1.0f + physics.drag * length(v.xyz) * physics.dt;
    float4 p = positions[i] + v * physics.dt;
    if (p.y < 0.0f) {
        p.y = -p.y;
        v.y *= -physics.restitution;
    }
    positions[i] = p;
    velocities[i] = v;
}
